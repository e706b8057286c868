#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# opensm routes a fat tree of 64 HCAs, and finds a way round a pulled cable.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/fabric.sh
. "${0%/*}/../lib/fabric.sh"

limit=240
# The leaves are switch0 to switch7, with their ports 9 to 12 to the spines, switch8 to switch11.
softib topology fat-tree 64 --leaves 8 --spines 4 >/run/tree
softib topology check /run/tree | sed -En 's/.* guid=(\S+) .*description=spine.*/\1/p' >/run/roots

# With no periodic sweep, opensm learns of a change only from a trap. -d2 flushes its log.
bring_up() {
	softib up /run/tree -- --routing_engine "$1,no_fallback" --root_guid_file /run/roots --sweep 0 -d2
}

routes() {
	softib down
	prints 'HCAs: 64, switches: 12, ports at Active: 192' bring_up "$1"
	grep "$1 tables configured on all switches" /run/softib/softib0:1/opensm.log
	counts softib63 rc_packets_received -ge 126 counts switch11:8 rcv_packets -gt 0 \
		prints 'messages=4032 data=intact' every_pair softib{0..63}
}

finds_noise() {
	bring_up ftree
	softib link set switch5:10 --fec none --ber 1e-5
	ibqueryerrors --clear-errors >/dev/null || true
	start_traffic softib{0..7} softib{40..47}
	wait_for exceeds switch5:10 rcv_errors 0
	wait_for exceeds switch9:6 rcv_errors 0
	softib link set switch5:10 --ber 0
	stop_traffic
	ibqueryerrors --suppress PortXmitWait --report-port >/run/errors && fail 'no errors found'
	cat /run/errors
	diff - <(sed -En 's/^ +GUID (\S+) port ([0-9]+): .*PortRcvErrors.*/\1 \2/p' /run/errors | sort) <<-END
		$(printf '%#x' "$(guid switch5:10)") 10
		$(printf '%#x' "$(guid switch9:6)") 6
	END
	prints ' 2 ports have errors' cat /run/errors
	prints '"switch5" -- "switch9" .*[0-9] errors.*color=red' softib status --dot
	softib link set switch5:10 --fec fire
}

# A round can stall on packets that are lost in one direction only.
cable_discards() {
	echo $(($(counter switch0:11 xmit_discards) + $(counter switch10:1 xmit_discards)))
}

has_lost_more_than() {
	(($(cable_discards) > $1))
}

# opensm is held back until packets have been lost.
reroutes() {
	local sent
	bring_up ftree
	counts switch0:11 xmit_packets -gt 8 start_traffic softib{1..4} softib{8..11}
	signal_opensm STOP
	prints '^cable switch0:11 switch10:1 ' cat $STATUS
	sent=$(cable_discards)
	softib link down switch0:11
	wait_for has_lost_more_than "$sent"
	echo 'packets have been lost'
	signal_opensm CONT
	traffic_flows
	counts switch0:11 xmit_discards -eq 0 traffic_flows
	echo 'opensm has rerouted'
	softib link up switch0:11
	sent=$(counter switch0:11 xmit_packets)
	wait_for exceeds switch0:11 xmit_packets $((sent + 100))
	stop_traffic
}

for engine in minhop updn ftree; do
	test_case "$engine brings the tree up, and all-to-all traffic is intact" routes $engine
done
test_case 'ibqueryerrors finds the one noisy cable' finds_noise
test_case 'a spine cable is pulled under RC traffic, and nothing is lost' reroutes
run_cases
