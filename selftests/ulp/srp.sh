#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# SRP, with the kernel's initiator on softib1, which srp_daemon connects to its target on softib0.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/storage.sh
. "${0%/*}/../lib/storage.sh"
# shellcheck source=../lib/scsi.sh
. "${0%/*}/../lib/scsi.sh"

port_guid() {
	cut --delimiter : --fields 5- "/sys/class/infiniband/$1/ports/1/gids/0"
}

GROUP=$LIO/srpt/$(port_guid softib0)/tpgt_1
ACL=$GROUP/acls/$(port_guid softib1)
readonly GROUP ACL

create_target() {
	modprobe ib_srpt
	create_lun "$GROUP"
	mkdir -p "$ACL/lun_0"
	ln -s "$GROUP/lun/lun_0" "$ACL/lun_0/disk"
	echo 1 >"$GROUP/enable"
}

tear_down() {
	modprobe --remove ib_srp
	rm "$ACL/lun_0/disk"
	rmdir "$ACL/lun_0" "$ACL"
	remove_lun "$GROUP"
	modprobe --remove ib_srpt target_core_file
}

# srp_daemon asks the subnet manager for the ports that serve disks, which it learns by a trap.
target_is_listed() {
	[[ $(srp_daemon -o -c -i softib1 -p 1) == *"$(port_guid softib0 | tr -d :)"* ]]
}

found_by_srp_daemon() {
	modprobe ib_srp
	wait_for target_is_listed
	srp_daemon -o -e -i softib1 -p 1
	check_scsi_disk
}

without_registration() {
	modprobe --remove ib_srp
	kernel_logs 'softib.*global R_Key' modprobe ib_srp register_always=N
	[ -z "$(ls /sys/class/infiniband_srp)" ]
}

create_target
trap tear_down EXIT
test_case 'srp_daemon finds the target, and its disk keeps data' found_by_srp_daemon
test_case 'register_always=N is refused, and the log says why' without_registration
run_cases
