#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Every speed, width and FEC carries RC and XRC intact, clean and noisy, and reports its rate.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/link.sh
. "${0%/*}/../lib/link.sh"

declare -A lane_gbps=([sdr]=2.5 [ddr]=5.0 [qdr]=10.0 [fdr]=14.0625 [edr]=25.78125)
# What ibstat calls the rate of four lanes.
declare -A rate_of_4x=([sdr]=10 [ddr]=20 [qdr]=40 [fdr]=56 [edr]=100)

reports_rate() {
	prints "Rate: $((rate_of_4x[$1] * $2 / 4))(\.5)?$" ibstat softib1
	prints "\( *$2X +${lane_gbps[$1]} Gbps +Active/ +LinkUp\)" iblinkinfo
}

clean() {
	move rc 4 &
	move xrc 4
	wait $!
}

# Each transfer is due about 20 errors. Noise is set through configfs, which takes less time.
noisy() {
	local transport ber=2e-5 count=12 remedy=(softib1:1 corrected_blocks)
	[ "$1" != none ] || ber=1.5e-6 count=112 remedy=(softib0 retransmissions)
	echo "softib0:1 ber=$ber" >/sys/kernel/config/softib/cable
	for transport in rc xrc; do
		counts "${remedy[@]}" -gt 0 move $transport $count
	done
}

mode() {
	softib link set softib0:1 --speed "$1" --width "$2" --fec "$3" --ber 0
	expect_ports "state=Active phys=LinkUp speed=$1 width=$2 fec=$3 "
	[ "$3" != none ] || reports_rate "$1" "$2"
	counts softib1:1 rcv_errors -eq 0 clean
	noisy "$3"
}

for speed in sdr ddr qdr fdr edr; do
	fecs=(none)
	[[ $speed != [fe]dr ]] || fecs+=(fire rs528 rs271)
	for width in 1 4 8 12; do
		for fec in "${fecs[@]}"; do
			test_case "${width}X ${speed^^}, FEC $fec" mode $speed $width "$fec"
		done
	done
done
run_cases
