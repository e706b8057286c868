#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Each kind of fault does what it says, and the reliable transports get over it.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/link.sh
. "${0%/*}/../lib/link.sh"

declare -A opcode_base=([rc]=0 [xrc]=0xa0)
readonly SEND_ONLY=0x04 WRITE_FIRST=0x06 READ_RESPONSE_ONLY=0x10 ATOMIC_ACK=0x12 UC_SEND_ONLY=0x25

# rule PORT ACTION OPTION...: makes it the only one.
rule() {
	echo 'softib0:1 clear' >$CONFIG/fault
	echo 'softib1:1 clear' >$CONFIG/fault
	softib fault add "$@"
}

# survives TRANSPORT ACTION EVIDENCE...: the action, on the third write, moves that counter.
survives() {
	rule softib0:1 "$2" --nth 3 --opcode $((opcode_base[$1] + WRITE_FIRST))
	counts softib0:1 faults -eq 1 counts "${@:3}" move "$1" 8
}

lost_atomic_ack() {
	rule softib1:1 drop --nth 1 --opcode $((opcode_base[$1] + ATOMIC_ACK))
	counts softib1:1 faults -eq 1 counts softib1 duplicate_requests -gt 0 move "$1" 1 --op atomic
}

lost_send_before_a_bind() {
	rule softib0:1 drop --nth 1 --opcode $SEND_ONLY
	counts softib0:1 faults -eq 1 counts softib0 retransmissions -gt 0 window_between_sends
}

# writes COUNT: that many, and again until WRITE_SECONDS have passed.
writes() {
	local end=$((SECONDS + ${WRITE_SECONDS:-0})) total=0
	while ((total == 0 || SECONDS < end)); do
		carries softib1 softib0 rc $((16 * $1)) transfer --op write --count "$1" softib0 softib1
		total=$((total + $1))
	done
	note "$total writes of 64 KiB"
}

clean_then_lossy() {
	softib fault clear
	counts softib0 retransmissions -eq 0 writes 2000
	rule softib0:1 drop --share 0.01
	counts softib0:1 faults -gt 10 counts softib0 retransmissions -gt 10 writes 200
}

late_read_responses() {
	rule softib1:1 delay --delay 20ms --opcode $((opcode_base[$1] + READ_RESPONSE_ONLY))
	counts softib1:1 faults -ge 4 carries softib1 softib0 "$1" 5 fenced_send "$1"
}

# chosen OPTION...: prints how many of 1000 packets the options choose. UC sends nothing again, and
# a delay of no time keeps the order.
chosen() {
	local before
	rule softib0:1 delay --delay 0ms --opcode $UC_SEND_ONLY "$@"
	before=$(counter softib0:1 faults)
	move uc 1000 --op send --size 8 >&2
	echo $(($(counter softib0:1 faults) - before))
}

every_tenth() {
	set_cable --coding off
	prints '^100$' chosen --every 10
}

seeded_share() {
	local first again other
	first=$(chosen --share 0.1 --seed 7)
	again=$(chosen --share 0.1 --seed 7)
	other=$(chosen --share 0.1 --seed 9)
	((first == again && first != other && first > 60 && first < 140)) ||
		fail "seed 7 chose $first and $again packets, and seed 9 chose $other"
}

# perfquery's requests go to QP1.
one_qp() {
	rule softib0:1 drop --qp 0xabcdef
	counts softib0:1 faults -eq 0 move rc 4
	softib fault add softib0:1 drop --qp 1
	prints '^softib0:1 +action=drop every=1 qp=1$' softib status
	counts softib0:1 faults -gt 0 fails failed perfquery -C softib0 --timeout 20 2
	softib fault clear
	counts softib0:1 faults -eq 0 perfquery -C softib0 2
}

for transport in rc xrc; do
	test_case "$transport: a dropped packet" survives $transport drop softib0 retransmissions -gt 0
	test_case "$transport: a corrupted packet" survives $transport corrupt softib1:1 crc_errors -eq 1
	test_case "$transport: a duplicated packet" \
		survives $transport duplicate softib1 duplicate_requests -gt 0
	test_case "$transport: a delayed packet" survives $transport delay softib1 sequence_naks_sent -gt 0
	test_case "$transport: an atomic whose ack is dropped runs once" lost_atomic_ack $transport
	test_case "$transport: a fenced send waits for delayed reads" late_read_responses $transport
done
test_case 'a bind and an invalidation run once behind a lost send' lost_send_before_a_bind
limit=$((60 + 2 * ${WRITE_SECONDS:-0}))
test_case 'writes are repeated only once packets are lost' clean_then_lossy
test_case 'a rule keeps to its QP until it is cleared' one_qp
test_case 'a share of the packets follows its seed' seeded_share
test_case 'every tenth packet, on an ideal cable' every_tenth
run_cases
