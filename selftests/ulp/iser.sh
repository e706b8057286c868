#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# iSER, with the kernel's initiator on softib1 and its target on softib0.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/ip.sh
. "${0%/*}/../lib/ip.sh"
# shellcheck source=../lib/storage.sh
. "${0%/*}/../lib/storage.sh"
# shellcheck source=../lib/scsi.sh
. "${0%/*}/../lib/scsi.sh"

readonly TARGET=iqn.2026-01.test.softib:disk
readonly GROUP=$LIO/iscsi/$TARGET/tpgt_1 NODE=(--mode node --targetname "$TARGET")
readonly PORTAL=$GROUP/np/$SERVER:3260 TABLE=73

create_target() {
	modprobe ib_isert
	create_lun $GROUP
	echo 0 >$GROUP/attrib/authentication
	echo 1 >$GROUP/attrib/generate_node_acls
	echo 0 >$GROUP/attrib/demo_mode_write_protect
	mkdir $PORTAL
	echo 1 >$PORTAL/iser
	echo 1 >$GROUP/enable
}

# The initiator can neither bind an address nor leave the first network namespace. It crosses the
# cable only if a rule comes before the one that finds the server's address to be local.
route_through_cable() {
	ip route add $SERVER dev ib1 table $TABLE
	ip rule add priority 0 iif lo to $SERVER table $TABLE
	ip rule delete priority 0 table local
	ip rule add priority 0 table local
}

tear_down() {
	iscsiadm "${NODE[@]}" --logout >/dev/null || true
	iscsiadm "${NODE[@]}" --op delete || true
	kill $daemon
	wait $daemon || true
	rmdir $PORTAL
	remove_lun $GROUP
	modprobe --remove ib_iser ib_isert target_core_file
	ip rule delete table $TABLE
	ip_down
}

log_in() {
	iscsiadm "${NODE[@]}" --portal $SERVER --interface iser --op new
	iscsiadm "${NODE[@]}" --login
	prints '^iser: ' iscsiadm --mode session
	check_scsi_disk
}

create_target
route_through_cable
modprobe ib_iser
# iscsid ends by signalling its whole process group.
setsid iscsid --foreground &>/dev/null &
daemon=$!
trap tear_down EXIT
test_case 'iscsiadm logs in, and the disk keeps data' log_in
run_cases
