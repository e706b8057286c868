#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Each allocation of a verb, a node or a cable fails in turn, and nothing breaks or leaks.
# kernels: debug
# shellcheck source=lib.sh
. "${0%/*}/lib.sh"
# shellcheck source=lib/fabric.sh
. "${0%/*}/lib/fabric.sh"

readonly FAILSLAB=/sys/kernel/debug/failslab
echo N >$FAILSLAB/ignore-gfp-wait
echo 0 >$FAILSLAB/verbose
trap 'echo Y >$FAILSLAB/ignore-gfp-wait' EXIT

# exhaust ATTRIBUTE VALUE UNDO_ATTRIBUTE UNDO_VALUE LAST: writes the value with each allocation up
# to the LAST failing in turn. A write that is refused must leave the same nodes and cables.
exhaust() {
	local nth left=0 before refusals=0 refused
	before=$(grep -v '^port' /sys/kernel/debug/softib/status)
	for ((nth = 1; left == 0 && nth <= $5; nth++)); do
		exec 3>"$CONFIG/$1" 4>/proc/self/fail-nth
		exec 5</proc/self/fail-nth
		refused=0
		echo $nth >&4
		echo "$2" >&3 || refused=1
		read -r left <&5
		echo 0 >&4
		((refused)) || echo "$4" >"$CONFIG/$3"
		refusals=$((refusals + refused))
		[ "$(grep -v '^port' /sys/kernel/debug/softib/status)" = "$before" ]
	done
	((refusals > 0))
}

# node KIND
node() {
	mkdir "$CONFIG/new_$1"
	echo "$1" >"$CONFIG/new_$1/kind"
	exhaust "new_$1/power" 1 "new_$1/power" 0 60
	echo 1 >"$CONFIG/new_$1/power"
}

new_cable() {
	exhaust connect 'new_hca:1 new_switch:1' disconnect new_hca:1 1000
}

test_case 'a switch' node switch
test_case 'an HCA' node hca
test_case 'a cable' new_cable
for verb in context pd xrcd ah cq srq rc_qp xrc_initiator _mr window device_memory; do
	test_case "verbs: ${verb#_}" no_memory --case $verb
done
run_cases
