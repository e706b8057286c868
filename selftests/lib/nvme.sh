# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# Sourced after ip.sh and storage.sh. It starts an NVMe target on softib0, which `connect` makes $DISK.

readonly SUBSYSTEM=/sys/kernel/config/nvmet/subsystems/disk PORT=/sys/kernel/config/nvmet/ports/1
readonly DISK=/dev/nvme0n1

create_target() {
	mkdir -p $SUBSYSTEM/namespaces/1 $PORT
	echo 1 >$SUBSYSTEM/attr_allow_any_host
	echo "$BACKING" >$SUBSYSTEM/namespaces/1/device_path
	echo 1 >$SUBSYSTEM/namespaces/1/buffered_io
	echo 8c1d6f0e-51b4-4a7e-9d0a-3f2b7c9e4a15 >$SUBSYSTEM/namespaces/1/device_uuid
	echo 1 >$SUBSYSTEM/namespaces/1/enable
	echo rdma >$PORT/addr_trtype
	echo ipv4 >$PORT/addr_adrfam
	echo "$SERVER" >$PORT/addr_traddr
	echo 4420 >$PORT/addr_trsvcid
	ln -s $SUBSYSTEM $PORT/subsystems/
}

remove_target() {
	rm $PORT/subsystems/disk
	rmdir $PORT $SUBSYSTEM/namespaces/1 $SUBSYSTEM
}

connect() {
	nvme connect --transport rdma --nqn disk --traddr "$SERVER" --host-traddr "$CLIENT" \
		--queue-size 16 --reconnect-delay 1 >/dev/null || return
	wait_for test -b $DISK
}

nvme_down() {
	nvme disconnect-all
	remove_target
	modprobe --remove nvme-rdma nvmet-rdma
	rm "$BACKING"
	ip_down
}

modprobe --all nvme-rdma nvmet-rdma
truncate --size 16M "$BACKING"
create_target
trap nvme_down EXIT
