#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# perftest on RC and XRC, on a clean cable and on a noisy one.
# kernels: stock rt debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

iterations=$(by_kernel 100 20)

perftest() {
	local server=$1 client=$2 ber=$3 transport=$4 program=$5
	cable --ber "$ber"
	carries "$server" "$client" "$transport" "$iterations" \
		pair "$server" "$client" "$program" -F -c "$transport" -n "$iterations"
}

for ber in 0 1e-6; do
	for transport in RC XRC; do
		for program in ib_{send,write,read,atomic}_{bw,lat}; do
			on_each_route perftest "$program -c $transport, BER $ber" $ber $transport "$program"
		done
	done
done
run_cases
