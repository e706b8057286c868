#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# IP over InfiniBand between two network namespaces.
# kernels: stock rt debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/ip.sh
. "${0%/*}/../lib/ip.sh"

limit=120
bytes=$(($(by_kernel 4096 512) * 1024))

set_mode() {
	local interface
	for interface in ib0 ib1; do
		ip -n $interface link set $interface down
		ip -n $interface link set $interface type ipoib mode "$1"
		ip -n $interface link set $interface mtu "$2" up
		wait_for has_carrier $interface inside $interface
	done
}

# tcp MODE MTU TRANSPORT
tcp() {
	local packets=$((bytes / 4096))
	set_mode "$1" "$2"
	noisy_cable
	counts softib0:1 corrected_blocks -gt 0 counts softib1:1 corrected_blocks -gt 0 \
		carries softib0 softib1 "$3" $packets carries softib1 softib0 "$3" $packets echo_over_tcp $bytes
}

rping_between_namespaces() {
	ip netns exec ib0 rping -s -a $SERVER -C 20 -S 5000 -V &
	wait_for cm_listening $!
	inside ib1 rping -c -a $SERVER -C 20 -S 5000 -V
	wait $!
}

isolate ib0 $SERVER
isolate ib1 $CLIENT
test_case 'rping between namespaces crosses the cable' \
	carries softib0 softib1 rc 80 carries softib1 softib0 rc 80 rping_between_namespaces
test_case 'TCP in datagram mode on a noisy cable' tcp datagram 2044 ud
test_case 'TCP in connected mode on a noisy cable' tcp connected 65520 rc
run_cases
