#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# rdma_cm's own examples connect the two HCAs.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/ip.sh
. "${0%/*}/../lib/ip.sh"

readonly GROUP=239.1.2.3

# connects PROGRAM OPTION...: both ends of ucmatose or udaddy.
connects() {
	"$@" -b $SERVER &
	wait_for cm_listening $!
	"$@" -b $CLIENT -s $SERVER
	wait $!
}

ping_pong() {
	rping -s -a $SERVER -C 20 -S 60000 -V &
	wait_for cm_listening $!
	rping -c -I $CLIENT -a $SERVER -C 20 -S 60000 -V
	wait $!
}

multicast() {
	stdbuf -oL mckey -m $GROUP -b $SERVER -C 10 >/run/mckey &
	wait_for grep -qs 'joined dgid' /run/mckey
	mckey -m $GROUP -b $CLIENT -C 10 -s
	wait $!
}

crowd() {
	local port client clients=()
	for port in {7001..7004}; do
		rping -s -P -a $SERVER -p "$port" -V &
		wait_for cm_listening $!
	done
	for port in {7001..7004}{,,,}; do
		rping -c -I $CLIENT -a $SERVER -p "$port" -C 5 -V &
		clients+=($!)
	done
	for client in "${clients[@]}"; do
		wait "$client"
	done
}

# rdma_xclient cannot choose its source address, so a namespace must.
xrc() {
	isolate ib1 $CLIENT
	rdma_xserver -c x &
	wait_for cm_listening $!
	inside ib1 rdma_xclient -c x -s $SERVER
	wait $!
}

test_case 'rping validates its data' carries softib0 softib1 rc 300 ping_pong
test_case 'ucmatose' carries softib0 softib1 rc 40 connects ucmatose -c 4 -C 10
test_case 'udaddy' carries softib0 softib1 ud 40 connects udaddy -c 4 -C 10
test_case 'mckey' counts softib0:1 multicast_rcv_packets -ge 10 carries softib0 softib1 ud 10 multicast
test_case '16 clients connect to 4 servers at once' carries softib0 softib1 rc 240 crowd
test_case 'rdma_xserver and rdma_xclient use XRC' carries softib0 softib1 xrc 1 xrc
run_cases
