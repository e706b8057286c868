#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# NVMe over Fabrics, with the kernel's host on softib1 and its target on softib0.
# Lockdep objects to the order of two locks within the target itself, so the debug kernel is out.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/ip.sh
. "${0%/*}/../lib/ip.sh"
# shellcheck source=../lib/storage.sh
. "${0%/*}/../lib/storage.sh"
# shellcheck source=../lib/nvme.sh
. "${0%/*}/../lib/nvme.sh"

readonly MEBIBYTES=8
limit=180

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

connect
test_case 'fio verifies its data on a noisy cable' on_noisy_cable
test_case 'fast registration of scattered pages from mid-page' \
	carries softib0 softib1 rc 256 from_mid_page
test_case 'the host reconnects to a target recreated during I/O' outage
run_cases
