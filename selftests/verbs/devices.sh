#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The devices as stock tools see them, from a bare insmod to rmmod.
# kernels: stock debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

describes() {
	local line
	ibv_devinfo -v -d "$1" >/run/devinfo
	for line in 'transport:\s+InfiniBand' 'link_layer:\s+InfiniBand' 'state:\s+PORT_ACTIVE' \
		'active_width:\s+4X' 'active_speed:\s+14\.0 Gbps' 'port_lid:\s+[1-9]' '\sXRC$'; do
		prints "$line" cat /run/devinfo
	done
}

identifies() {
	local line
	for line in 'CA type: softib$' 'Firmware version: [1-9][0-9]*\.0\.0$' 'Hardware version: 1$'; do
		prints "$line" ibstat softib0
	done
}

in_state() {
	grep -qs "$2" "/sys/class/infiniband/$1/ports/1/state"
}

needs_opensm() {
	softib down
	[ ! -d /sys/module/softib ] || fail "softib down left the module loaded"
	modprobe --all ib_umad ib_uverbs
	insmod "$(modinfo -n softib)"
	wait_for in_state softib0 INIT
	wait_for in_state softib1 INIT
	prints 'speed=fdr.*fec=fire' grep '^port softib0:1' $STATUS
	opensm --once
	wait_for in_state softib0 ACTIVE
	wait_for in_state softib1 ACTIVE
	rmmod softib
	[ ! -e /sys/class/infiniband/softib0 ] || fail "softib0 outlived the module"
}

modprobe_and_opensm_suffice() {
	softib down
	# The debug kernel has it built in.
	[ "$KERNEL" = debug ] || rmmod ib_umad
	modprobe softib
	opensm -B
	wait_for in_state softib0 ACTIVE
	wait_for in_state softib1 ACTIVE
	prints 'State: Active' ibstat softib1
	carries softib0 softib1 rc 10 pair softib0 softib1 ibv_rc_pingpong -n 10
	pkill opensm
	wait_for eval '! pgrep opensm'
}

unprivileged() {
	carries softib1 softib0 rc 16 runuser -u tester -- transfer --count 16 --size 4096 softib0 softib1
}

test_case 'ibv_devinfo -v describes softib0' describes softib0
test_case 'ibv_devinfo -v describes softib1' describes softib1
test_case 'ibstat shows the rate of 4X FDR' prints 'Rate: 56$' ibstat softib0
test_case 'ibstat shows a type and versions' identifies
test_case 'the other HCA sees opensm as master' prints SMINFO_MASTER sminfo -C softib1
test_case 'a user without privilege moves data' unprivileged
test_case 'a bare insmod trains to Init, and opensm makes it Active' needs_opensm
test_case 'modprobe and opensm are all that the stock tools need' modprobe_and_opensm_suffice
run_cases
