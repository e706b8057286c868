# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# The guests' part of the tests between guests, which tools/rig/src/test/guests.rs directs. Each
# guest has a softib0.
# shellcheck source=../lib.sh
. /rig/selftests/lib.sh

readonly DRIVER=/sys/bus/pci/drivers/softib
# Where the rig puts the cable between guests 0 and 1.
readonly DEVICE=0000:00:10.0

# serve_when CHECK COMMAND...: runs a server, and tells the rig when the client may start.
serve_when() {
	"${@:2}" &
	# shellcheck disable=SC2086 # The check may have arguments.
	wait_for $1 $!
	: >"${0%.sh}.ready"
	wait $!
}

# serve PORT COMMAND...: runs a server that listens on a TCP port.
serve() {
	serve_when "listening $1" "${@:2}"
}

# receives TRANSPORT PACKETS COMMAND...: at least that many of its packets come through the cable.
receives() {
	carries softib0 elsewhere "$@"
}

state_is() {
	grep -qs "^port softib0:1 .* state=$1 " $STATUS
}

# wait_for_traffic TRANSPORT
wait_for_traffic() {
	local before
	before=$(counter softib0 "$1_packets_received")
	until (($(counter softib0 "$1_packets_received") > before + 50)); do sleep 0.05; done
}

# cable_is SETTING...
cable_is() {
	local setting
	for setting; do
		prints "^cable softib0:1 pci0:1 .*\b$setting\b" cat $STATUS
	done
}

# The kernel's list of memory types has the third BAR as ordinary memory.
is_write_back() {
	local start
	read -r start _ < <(sed -n 3p /sys/bus/pci/devices/$DEVICE/resource)
	prints "\[mem $start-.*\] write-back" cat /sys/kernel/debug/x86/pat_memtype_list
}

interrupts() {
	grep "$DEVICE .*softib" /proc/interrupts
}

# IPv6 sends a packet now and then, so not every second is quiet.
has_quiet_second() {
	local before
	before=$(interrupts) && sleep 1 && [ "$(interrupts)" = "$before" ]
}

falls_silent() {
	local opensm
	opensm=$(</run/softib/softib0:1/opensm.pid)
	kill -STOP "$opensm"
	wait_for has_quiet_second
	kill -CONT "$opensm"
	state_is Active
}

# tcp_echo ADDRESS PORT
tcp_echo() {
	head -c 512K /dev/urandom >/run/sent
	socat -t 60 -b 65536 - "TCP:$1:$2" </run/sent >/run/echoed
	cmp /run/sent /run/echoed
}

# put FOLDER FILE=VALUE...
put() {
	local setting
	for setting in "${@:2}"; do
		echo "${setting#*=}" >"$1/${setting%%=*}"
	done
}

# nvme_target ADDRESS: offers a disk until the guest stops.
nvme_target() {
	local disk=/sys/kernel/config/nvmet/subsystems/disk port=/sys/kernel/config/nvmet/ports/1
	[ ! -e $port ] || return 0
	modprobe nvmet-rdma
	truncate --size 4M /run/disk
	mkdir -p $disk/namespaces/1 $port
	put $disk attr_allow_any_host=1
	put $disk/namespaces/1 device_path=/run/disk buffered_io=1 enable=1
	put $port addr_trtype=rdma addr_adrfam=ipv4 addr_traddr="$1" addr_trsvcid=4420
	ln -s $disk $port/subsystems/
}

# nvme_host ADDRESS
nvme_host() {
	modprobe nvme-rdma
	nvme connect -t rdma -n disk -a "$1" --queue-size 16 --nr-io-queues 1
	wait_for test -b /dev/nvme0n1
	head -c 1M /dev/urandom >/run/written
	dd if=/run/written of=/dev/nvme0n1 bs=256K oflag=direct
	dd if=/dev/nvme0n1 bs=256K count=4 iflag=direct | cmp - /run/written
	nvme disconnect-all
}

# mpi_launcher PORT: takes the place of sshd, for one job.
mpi_launcher() {
	serve "$1" socat -t 600 "TCP-LISTEN:$1" EXEC:bash
}

# mpi_job HOSTS PORT
mpi_job() {
	# shellcheck disable=SC2016
	printf '#!/bin/bash\necho "${*:2}" | socat -t 600 - "TCP:$1:%s" >&2\n' "$2" >/share/launch
	chmod +x /share/launch
	cc -shared -fPIC -o /share/libfabric_xrc.so /rig/selftests/mpi/libfabric_xrc.c -lrdmacm
	prints '^4 ranks agree$' mpirun --allow-run-as-root -n 4 --host "$1" \
		--prtemca plm_ssh_agent /share/launch --prtemca plm_ssh_no_tree_spawn 1 \
		--oversubscribe --map-by node --bind-to none --mca mpi_yield_when_idle 1 \
		--mca btl self --mca pml cm --mca mtl ofi \
		env FI_PROVIDER='verbs;ofi_rxm' FI_OFI_RXM_USE_SRX=1 FI_VERBS_PREFER_XRC=1 \
		FI_VERBS_IFACE=ib0 LD_PRELOAD=/share/libfabric_xrc.so /share/mpi-checked
}

unbind() {
	echo $DEVICE >$DRIVER/unbind
	test ! -e $DRIVER/$DEVICE
}

bind_device() {
	echo $DEVICE >$DRIVER/bind
}

refuses_device() {
	if bind_device; then fail 'the driver took the device'; fi
	test ! -e /sys/class/infiniband/softib0
}

names_version() {
	bind_device
	prints "layout version $1, but this softib has .*: the link stays down" dmesg
	state_is Down
	unbind
}

remove_device() {
	echo 1 >/sys/bus/pci/devices/$DEVICE/remove
	test ! -e /sys/class/infiniband/softib0
}

rescan() {
	echo 1 >/sys/bus/pci/rescan
}

# flood ADDRESS: traffic that outlasts any number of outages.
flood() {
	while :; do ping -q -f -l 16 -s 8000 "$1" || sleep 0.1; done
}

# fails_by_completion COMMAND...: perftest ends because a work request did.
fails_by_completion() {
	if "$@" &>/run/perftest; then fail 'perftest succeeded'; fi
	prints 'Completion with error' cat /run/perftest
}
