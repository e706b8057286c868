#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# rdma-core's pingpongs, on a clean cable and on a noisy one.
# kernels: stock rt debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

iterations=$(by_kernel 200 20)

pingpong() {
	local server=$1 client=$2 ber=$3 transport=$4
	cable --ber "$ber"
	carries "$server" "$client" "$transport" "$iterations" \
		pair "$server" "$client" "${@:5}" -n "$iterations"
}

for ber in 0 1e-6; do
	on_each_route pingpong "ibv_rc_pingpong, BER $ber" $ber rc ibv_rc_pingpong --chk
	on_each_route pingpong "ibv_rc_pingpong --events, BER $ber" $ber rc ibv_rc_pingpong --events
	on_each_route pingpong "ibv_ud_pingpong, BER $ber" $ber ud ibv_ud_pingpong --chk
	on_each_route pingpong "ibv_srq_pingpong, BER $ber" $ber rc ibv_srq_pingpong --chk
	on_each_route pingpong "ibv_xsrq_pingpong, BER $ber" $ber xrc ibv_xsrq_pingpong
done
run_cases
