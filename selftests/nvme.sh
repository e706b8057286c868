#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# NVMe over Fabrics, with the kernel's host on softib1 and its target on softib0.
# Lockdep objects to the order of two locks within the target itself, so the debug kernel is out.
# kernels: stock
# shellcheck source=lib.sh
. "${0%/*}/lib.sh"
# shellcheck source=lib/ip.sh
. "${0%/*}/lib/ip.sh"

readonly SUBSYSTEM=/sys/kernel/config/nvmet/subsystems/disk PORT=/sys/kernel/config/nvmet/ports/1
readonly BACKING=/run/disk.img DISK=/dev/nvme0n1
readonly MEBIBYTES=8
limit=180

create_target() {
	mkdir -p $SUBSYSTEM/namespaces/1 $PORT
	echo 1 >$SUBSYSTEM/attr_allow_any_host
	echo $BACKING >$SUBSYSTEM/namespaces/1/device_path
	echo 1 >$SUBSYSTEM/namespaces/1/buffered_io
	echo 8c1d6f0e-51b4-4a7e-9d0a-3f2b7c9e4a15 >$SUBSYSTEM/namespaces/1/device_uuid
	echo 1 >$SUBSYSTEM/namespaces/1/enable
	echo rdma >$PORT/addr_trtype
	echo ipv4 >$PORT/addr_adrfam
	echo $SERVER >$PORT/addr_traddr
	echo 4420 >$PORT/addr_trsvcid
	ln -s $SUBSYSTEM $PORT/subsystems/
}

remove_target() {
	rm $PORT/subsystems/disk
	rmdir $PORT $SUBSYSTEM/namespaces/1 $SUBSYSTEM
}

connect() {
	nvme connect --transport rdma --nqn disk --traddr $SERVER --host-traddr $CLIENT \
		--queue-size 16 --reconnect-delay 1 >/dev/null
	wait_for test -b $DISK
}

tear_down() {
	nvme disconnect-all
	remove_target
	modprobe --remove nvme-rdma nvmet-rdma
	rm $BACKING
	ip_down
}

# verified_fio OFFSET SIZE OPTION...: writes and reads back a part of the disk that is still blank.
verified_fio() {
	fio --name verified --filename "${file:-$DISK}" --direct 1 --ioengine libaio --iodepth 8 --rw randwrite \
		--bsrange 4k-256k --verify crc32c --verify_fatal 1 --verify_state_save 0 \
		--offset "$1" --size "$2" "${@:3}"
}

on_noisy_cable() {
	local packets=$((MEBIBYTES * 256))
	noisy_cable
	counts softib0:1 corrected_blocks -gt 0 counts softib1:1 corrected_blocks -gt 0 \
		carries softib0 softib1 rc $packets carries softib1 softib0 rc $packets \
		verified_fio 0 "${MEBIBYTES}m"
}

# Direct I/O registers fio's own pages. The look at the target's file catches a shift that a write
# and a read would share.
from_mid_page() {
	cable --ber 0
	verified_fio 8m 1m --iomem_align 2052
	file=$BACKING verified_fio 8m 1m --direct 0 --verify_only
}

in_state() {
	[ "$(</sys/class/nvme/nvme0/state)" = "$1" ]
}

has_dropped() {
	(($(counter softib0:1 faults) > 0))
}

# Writes stay in flight while the target's RDMA read requests are lost.
outage() {
	cable --ber 0
	softib fault add softib0:1 drop --opcode 0x0c
	verified_fio 9m 1m &
	wait_for has_dropped
	remove_target
	wait_for in_state connecting
	softib fault clear
	create_target
	wait $!
	in_state live
}

modprobe --all nvme-rdma nvmet-rdma
truncate --size 16M $BACKING
create_target
trap tear_down EXIT
connect
test_case 'fio verifies its data on a noisy cable' on_noisy_cable
test_case 'fast registration of scattered pages from mid-page' \
	carries softib0 softib1 rc 256 from_mid_page
test_case 'the host reconnects to a target recreated during I/O' outage
run_cases
