#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Each allocation of a verb, a node or a cable fails in turn, and nothing breaks or leaks.
# Registering an HCA takes about a thousand more, which fail only with WHOLE_HCA=yes.
# kernels: debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

readonly FAILSLAB=/sys/kernel/debug/failslab SLABS=/sys/kernel/slab ALL=100000
# ib_mad takes its receive buffers from here, a thousand of them in one loop.
readonly MAD_BUFFERS=$SLABS/kmalloc-512

# may_fail 0|1 CACHE...
may_fail() {
	local cache
	for cache in "${@:2}"; do echo "$1" >"$cache/failslab"; done
}

# The leak detector's own allocations would double the count.
choose_every_cache() {
	may_fail 1 $SLABS/*
	may_fail 0 $SLABS/kmemleak_*
}

# exhaust ATTRIBUTE VALUE UNDO_ATTRIBUTE UNDO_VALUE LAST: writes the value with each allocation up
# to the LAST failing in turn. A write that is refused must leave the same nodes and cables.
exhaust() {
	local nth left=0 before refusals=0 refused
	before=$(configuration)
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
		[ "$(configuration)" = "$before" ]
	done
	((refusals > 0))
	note "$1: $((nth - 1 - (left > 0))) allocations failed, and $refusals of them were fatal"
}

# node NAME KIND LAST
node() {
	mkdir "$CONFIG/$1"
	echo "$2" >"$CONFIG/$1/kind"
	exhaust "$1/power" 1 "$1/power" 0 "$3"
	echo 1 >"$CONFIG/$1/power"
}

whole_hca() {
	trap choose_every_cache EXIT
	# ib_uverbs leaks the empty nodes that a failed insertion leaves in its radix tree.
	may_fail 0 $MAD_BUFFERS $SLABS/radix_tree_node
	node but_for_buffers hca $ALL
	may_fail 0 $SLABS/*
	may_fail 1 $MAD_BUFFERS
	node first_buffers hca 120
}

echo N >$FAILSLAB/ignore-gfp-wait
echo Y >$FAILSLAB/cache-filter
echo 0 >$FAILSLAB/verbose
trap 'echo Y >$FAILSLAB/ignore-gfp-wait' EXIT
choose_every_cache

test_case 'a switch' node new_switch switch $ALL
test_case 'an HCA, up to its registration' node new_hca hca 60
test_case 'a cable' exhaust connect 'new_hca:1 new_switch:1' disconnect new_hca:1 $ALL
for verb in context pd xrcd ah cq srq rc_qp xrc_initiator _mr window device_memory; do
	test_case "verbs: ${verb#_}" no_memory --case $verb
done
if [ "${WHOLE_HCA:-}" = yes ]; then
	limit=1800
	test_case 'a whole HCA' whole_hca
fi
run_cases
