#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# What XRC is for: processes that all talk to each other need far fewer QPs.
# kernels: stock debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

processes=$(by_kernel 16 4)

# exchange TRANSPORT QPS
exchange() {
	carries softib1 softib0 "$1" $((processes * processes)) \
		all_to_all --processes "$processes" --case "over_$1" >/run/exchange
	grep "for each HCA: processes=$processes qps=$2 " /run/exchange >>/run/all_to_all
}

: >/run/all_to_all
test_case 'RC takes a QP for each pair of processes' exchange rc $((processes * processes))
test_case 'XRC takes two for each process' exchange xrc $((2 * processes))
trap 'cat /run/all_to_all' EXIT
run_cases
