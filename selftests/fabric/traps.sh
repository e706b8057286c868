#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# opensm hears of changes to its own HCA. It never sweeps here, so only a trap can tell it.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/fabric.sh
. "${0%/*}/../lib/fabric.sh"

retrains() {
	counts softib0:1 link_downs -eq 1 reset_port
	wait_for is_active softib1:1
	transfer --count 1 softib0 softib1
}

reset_port() {
	echo softib0:1 >$CONFIG/reset
	wait_for is_active softib0:1
}

back_to_back() {
	softib up -- --sweep 0
	retrains
}

sa_knows() {
	[[ $(saquery -C softib1 NR "$(lid softib0:1)") == *"$1"* ]]
}

behind_a_switch() {
	softib topology star 2 >/run/star
	softib up /run/star -- --sweep 0
	echo -n 'a new description' >/sys/class/infiniband/softib0/node_desc
	wait_for sa_knows 'a new description'
	retrains
}

test_case 'its port becomes Active again after retraining' back_to_back
test_case 'behind a switch, the SA learns its new description' behind_a_switch
run_cases
