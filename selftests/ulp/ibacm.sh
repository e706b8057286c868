#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# ibacm resolves the other HCA's address by multicast, in place of the subnet administrator.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/ip.sh
. "${0%/*}/../lib/ip.sh"

tear_down() {
	kill $daemon
	wait $daemon || true
	ip_down
}

# With -v, ib_acme compares the path with the subnet administrator's.
resolve() {
	ib_acme -f i -s $CLIENT -d $SERVER -v >/run/path
}

resolves_other_port() {
	local port=/sys/class/infiniband/softib0/ports/1
	carries softib0 softib1 ud 1 carries softib1 softib0 ud 1 wait_for resolve
	prints "dlid: $(($(<$port/lid)))$" cat /run/path
	prints 'SA verification: success' cat /run/path
}

ibacm -P &
daemon=$!
trap tear_down EXIT
test_case 'ib_acme gets the path to the other port' resolves_other_port
run_cases
