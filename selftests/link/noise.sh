#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Data crosses a noisy cable intact, and the counters say what saved it.
# kernels: stock debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

# At a bit-error rate of 1e-6, at least 16 errors are due in each direction.
count=$(by_kernel 128 32)

move() {
	carries softib1 softib0 "$1" "$count" transfer --transport "$1" --count "$count" softib0 softib1
}

clean() {
	cable --fec fire --ber 0 --burst 1
	counts softib0:1 flipped_bits -eq 0 counts softib1:1 corrected_blocks -eq 0 \
		counts softib1:1 fec_blocks -gt 0 counts softib1:1 rcv_errors -eq 0 move "$1"
}

corrected() {
	cable --fec fire --ber "$2" --burst "$3"
	counts softib0:1 flipped_bits -gt 0 counts softib1:1 corrected_blocks -gt 0 move "$1"
}

retransmitted() {
	cable --fec none --ber 1e-6 --burst 1
	counts softib1:1 corrected_blocks -eq 0 counts softib1:1 rcv_errors -gt 0 \
		counts softib0 retransmissions -gt 0 move "$1"
}

# Bursts of 32 bits are beyond the Fire code.
perfquery_shows_blocks() {
	cable --fec fire --ber 2e-5 --burst 32
	counts softib1:1 uncorrectable_blocks -gt 0 move rc
	corrected rc 1e-6 1
	perfquery --extended_speeds -C softib1 >/run/perfquery
	prints '^FECCorrectableBlock[A-Za-z]*[0-3]:\.*[1-9]' cat /run/perfquery
	prints '^FECUncorrectableBlock[A-Za-z]*[0-3]:\.*[1-9]' cat /run/perfquery
}

for transport in rc xrc; do
	test_case "$transport on a clean cable sees no error" clean $transport
	test_case "$transport: FEC corrects single errors" corrected $transport 1e-6 1
	test_case "$transport: FEC corrects bursts of 11 bits" corrected $transport 1e-5 11
	test_case "$transport without FEC retransmits" retransmitted $transport
done
test_case 'perfquery shows corrected and uncorrectable blocks' perfquery_shows_blocks
run_cases
