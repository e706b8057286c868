#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# A softib command that fails leaves the running fabric and its opensm as they were.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/command.sh
. "${0%/*}/../lib/command.sh"

limit=120
softib up star -- --lmc 1 >/dev/null
softib fault add softib1:1 drop --qp 99
softib topology star 2 >other

# At the default queue size, IPoIB's buffers alone would fill the guest. The HCAs take a tenth of it.
hcas=$(awk '/^MemTotal/ { print int($2 / 16384) }' /proc/meminfo)
softib topology fat-tree "$hcas" >large

counts_loaded_ipoib() {
	trap 'modprobe --remove ib_ipoib' EXIT
	modprobe ib_ipoib
	refuses 'IPoIB takes [0-9]+ MiB' softib up large
}

# Queues of 8192 buffers would take 512 MiB a port.
counts_configured_queues() {
	trap 'rm /run/modprobe.d/long.conf' EXIT
	mkdir -p /run/modprobe.d
	echo 'options ib_ipoib recv_queue_size=8192' >/run/modprobe.d/long.conf
	softib topology star $((hcas / 32 + 1)) >small
	refuses 'IPoIB takes [0-9]+ MiB' softib up small --ipoib
}

taken_name() {
	trap 'rdma link delete softib3; modprobe --remove rdma_rxe' EXIT
	modprobe rdma_rxe
	rdma link add softib3 type rxe netdev lo
	softib topology star 4 >four
	refuses "another driver's device is called softib3" softib up four
}

# Of 34 HCAs back to back, libibumad does not list the two whose names sort last.
out_of_reach() {
	for pair in {1..17}; do printf 'Ca 1 "a%d"\nCa 1 "b%d"\n[1] "a%d"\n' "$pair"{,,}; done >pairs
	refuses 'opensm can open no port in the subnet of softib8:1' softib up pairs
}

keeps_earlier_results() {
	clean_up
	softib up
	echo earlier >sweep.csv
	refuses 'install perftest' without "$(command -v ib_write_bw)" softib sweep
	refuses 'cannot write missing/plot' softib sweep --svg missing/plot
	test "$(<sweep.csv)" = earlier
	test ! -e sweep.svg
}

# comes_back REGEX COMMAND...: it fails after it has begun, and puts everything back.
comes_back() {
	local before
	rdma dev set softib2 name renamed
	before=$(configuration | sort)
	fails "$@"
	diff <(echo "$before") <(configuration | sort)
	opensm_has '--lmc 1$'
	counts renamed rc_packets_received -gt 0 every_pair softib0 renamed
	rdma dev set renamed name softib2
}

# No port of this fabric can train, so the command waits until it is interrupted.
interrupt_up() {
	printf 'Ca 1 "a"\nCa 1 "b"\n[1] "a" dead=all\n' >dead
	softib up dead &
	wait_for grep -q dead=all $STATUS
	kill -INT $!
	wait $!
}

pair_comes_back() {
	clean_up
	softib up
	fails 'earlier fabric is running again' softib up star -- --guid 0x99
	test "$(<$CONFIG/pair)" = 1
	carries softib1 softib0 rc 1 every_pair softib{0,1}
}

stays_unloaded() {
	softib down
	fails 'needs about' softib up large --ipoib
	test ! -e /sys/module/softib
}

test_case 'up refuses a fabric that IPoIB would not fit on' \
	refuses 'IPoIB takes [0-9]+ MiB' softib up large --ipoib
test_case 'up counts an ib_ipoib that is loaded' counts_loaded_ipoib
test_case "up counts modprobe's options for ib_ipoib" counts_configured_queues
test_case 'up finds that opensm is missing' \
	refuses 'cannot run opensm' without "$(command -v opensm)" softib up other
test_case 'up finds that ib_ipoib is missing' \
	refuses 'ib_ipoib is not installed' without /usr/lib/modules softib up other --ipoib
test_case 'up refuses to make opensm a daemon' refuses 'drop -B' softib up other -- -B
test_case 'up refuses an unknown HCA for IPoIB' \
	refuses 'no HCA "softib2"' softib up other --ipoib-on softib2
test_case 'up refuses addresses beyond the /16' \
	refuses 'no address left for softib1:1' softib up other --ipoib=10.1.255.254
test_case "up finds that another driver has an HCA's name" taken_name
test_case 'up finds a subnet that opensm cannot reach' out_of_reach
test_case 'the earlier opensm comes back if the new one ends' \
	comes_back 'opensm on softib0:1 ended' softib up -- --guid 0x99
test_case 'the earlier opensm comes back if the new one cannot route' \
	comes_back 'has not routed its subnet' softib up --timeout 2 -- -R torus-2QoS,no_fallback
test_case 'the earlier fabric comes back if the new opensm ends' \
	comes_back 'opensm on softib0:1 ended' softib up other -- --guid 0x99
test_case 'the earlier fabric comes back after an interrupt' comes_back 'interrupted' interrupt_up
test_case 'the built-in pair comes back' pair_comes_back
test_case 'a refused sweep keeps the earlier results' keeps_earlier_results
test_case 'a refused up leaves the module unloaded' stays_unloaded
run_cases
