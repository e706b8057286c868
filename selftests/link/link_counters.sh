#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# perfquery, ibqueryerrors and softib status report what happened on the cable.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/link.sh
. "${0%/*}/../lib/link.sh"

# field NAME: its value in /run/query.
field() {
	sed -n "s/^$1:\.*//p" /run/query | grep .
}

# shows NAME TEST VALUE
shows() {
	test "$(field "$1")" "$2" "$3" || fail "$(</run/query)"$'\n'"$1 is not $2 $3"
}

# The agent of softib1's own port is reached without crossing the cable.
query() {
	perfquery -C softib1 "$@" >/run/query
}

# disturb SETTINGS COUNT: noise for the length of a transfer.
disturb() {
	echo "softib0:1 $1" >/sys/kernel/config/softib/cable
	move rc "$2"
	echo 'softib0:1 ber=0' >/sys/kernel/config/softib/cable
}

symbol_errors() {
	local symbols frames
	set_cable --speed qdr
	query --Reset_only
	symbols=$(counter softib1:1 symbol_errors) frames=$(counter softib1:1 rcv_errors)
	disturb ber=1.5e-6 128
	query --reset_after_read
	shows SymbolErrorCounter -gt 0
	shows SymbolErrorCounter -eq $(($(counter softib1:1 symbol_errors) - symbols))
	shows PortRcvErrors -gt 0
	shows PortRcvErrors -eq $(($(counter softib1:1 rcv_errors) - frames))
	query
	shows SymbolErrorCounter -eq 0
	shows PortRcvErrors -eq 0
}

# One bit in 33 belongs to a header, so this needs more noise than RC would survive.
header_errors() {
	set_cable --fec none
	query -T --Reset_only
	echo 'softib0:1 ber=1e-3 lane=1' >/sys/kernel/config/softib/cable
	transfer --transport ud --count 64 --size 4096 softib0 softib1 &
	wait_for counted_header_errors
	set_cable --fec none
	query -T
	shows ErrorDetectionCounterLane1 -eq "$(field SyncHeaderErrorCounter)"
	shows ErrorDetectionCounterLane0 -eq 0
}

counted_header_errors() {
	query -T && (($(field SyncHeaderErrorCounter) > 0))
}

# one_noisy_lane FEC LANE_FIELD TOTAL_FIELD
one_noisy_lane() {
	local blocks
	set_cable --fec "$1"
	query -T --Reset_only
	blocks=$(counter softib1:1 corrected_blocks)
	disturb 'ber=2e-5 lane=2' 64
	query -T --reset_after_read
	shows "${2}2" -gt 0
	for lane in 0 1 3; do shows "$2$lane" -eq 0; done
	shows "$3" -eq $(($(counter softib1:1 corrected_blocks) - blocks))
	query -T
	shows "${2}2" -eq 0
	shows "$3" -eq 0
}

recoveries_and_downs() {
	set_cable
	ibqueryerrors --clear-errors || true
	prints ' 0 ports have errors' ibqueryerrors
	softib link set softib0:1 --skew 9
	softib link down softib0:1
	softib link up softib0:1
	query --extended
	shows LinkErrorRecoveryCounter -eq 1
	shows LinkDownedCounter -eq 1
	fails 'LinkErrorRecoveryCounter == 1 .*LinkDownedCounter == 1 ' ibqueryerrors --clear-errors
	prints ' 0 ports have errors' ibqueryerrors
}

fec_mode() {
	local code=0 fec
	for fec in none fire rs528 rs271; do
		set_cable --fec $fec
		prints "^FECModeActive:\.*$((code++))$" smpquery portinfoextended 2 1
	done
}

# The clean traffic must not dilute the recent rates. About 1000 bits are flipped.
error_rates() {
	set_cable
	move rc 256
	echo 'softib0:1 ber=5e-5' >$CONFIG/cable
	move rc 256
	prints '^softib1:1 +Active +LinkUp +2 +4X FDR fire +softib0:1 +ber=5e-5$' softib status
	prints '^softib1:1( +[0-9]+){5} +[45]\.[0-9]e-5 ' softib status
	softib status --json | tee /dev/stderr | jq -e '.ports[] | select(.name == "softib1:1") |
		.state == "Active" and .width == 4 and .cable.ber == 5e-5 and
		.pre_fec_bit_error_rate < 4e-5 and
		(.recent.pre_fec_bit_error_rate | . > 4e-5 and . < 6e-5) and
		(.recent.post_fec_block_error_rate | . > 2e-3 and . < 1e-2)'
}

test_case 'status shows the error rates before and after FEC' error_rates
test_case 'perfquery reads and clears symbol and receive errors' symbol_errors
test_case 'sync header errors count on their lane' header_errors
test_case 'Fire blocks count on their lane' \
	one_noisy_lane fire FECCorrectableBlockCtrLane FECCorrectableBlockCtrLane2
test_case 'Reed-Solomon symbols count on their lane' \
	one_noisy_lane rs528 FECCorrectableSymbolCtrLane PortFECCorrectableBlockCtr
test_case 'ibqueryerrors reads and clears recoveries and downs' recoveries_and_downs
test_case 'PortInfoExtended has the FEC mode' fec_mode
run_cases
