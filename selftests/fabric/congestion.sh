#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# With the usual timeouts, a congested fabric loses and repeats nothing, and a dead peer is found on time.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

limit=400

# lossless CROWD_ARGUMENT...: on a new fabric, so that every count starts at zero.
lossless() {
	crowd "$@"
	if grep -v '^0$' /sys/class/infiniband/*/ports/1/hw_counters/{retransmissions,ack_timeouts} ||
		grep -Eo '^port \S+|xmit_discards=[1-9]\S*' $STATUS | grep -B1 discards; then
		fail 'packets were repeated or discarded'
	fi
}

on_tree() {
	softib topology fat-tree 64 --leaves 8 --spines 4 >/run/tree
	softib down
	softib up /run/tree
	"$@" softib{0..63}
}

on_pair() {
	softib down
	softib up
	"$@" softib0 softib1
}

beside_flood() {
	local line
	exec {line}< <(exec flood write 1 65536 "$@")
	read -r -u "$line"
	dead_peer "$@"
}

test_case '63 HCAs write 4 MiB each to one' on_tree lossless write first 1 4 1048576
test_case 'each of 64 HCAs reads 64 KiB from every other' on_tree lossless read all 1 1 65536
test_case '20,000 QPs on one cable read 64 KiB each' on_pair lossless read first 20000 1 65536
test_case 'a dead peer is reported after the nominal time' on_pair dead_peer
test_case 'so is one beside endless traffic' on_pair beside_flood
run_cases
