#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Captures of packets and of a lane, as tshark and the reference decoder read them.
# kernels: stock debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/link.sh
. "${0%/*}/../lib/link.sh"

cd "$(mktemp -d)"
declare -A captures

# start NAME OPTION...: a capture in the background, whose messages go to NAME.log.
start() {
	: >"$1.log"
	softib capture "${@:2}" 2>"$1.log" &
	captures[$1]=$!
	wait_for grep -q 'until interrupted' "$1.log"
}

# finish NAME: waits for the capture, and sets `captured` and `lost` from its report.
finish() {
	wait "${captures[$1]}"
	[[ $(<"$1.log") =~ ([0-9]+)\ [a-z]+\ captured,\ ([0-9]+)\ lost ]] || fail "$(<"$1.log")"
	captured=${BASH_REMATCH[1]} lost=${BASH_REMATCH[2]}
}

stop() {
	kill -INT "${captures[$1]}"
	finish "$1"
}

# A line for each packet: its direction, opcode, any fault that tshark finds, and its summary.
dissect() {
	tshark -n "$@" -l -T fields -E 'separator=|' -e erf.flags.cap -e infiniband.bth.opcode \
		-e _ws.malformed -e _ws.expert.message -e _ws.col.info
}

# mixed_traffic OPTION...: a new speed has opensm configure the ports again.
mixed_traffic() {
	local transport
	softib link set softib0:1 "$@"
	saquery -C softib1 NR
	for transport in rc xrc ud; do move $transport 2 --size 3001; done
	move rc 1 --size 9000
}

# well_formed FILE: it has all that the capture reported, and tshark finds no fault in it.
well_formed() {
	local packet
	(($(wc -l <"$1") == captured && lost == 0)) || fail "$(wc -l <"$1") of $captured, $lost lost"
	if grep -v '^[^|]*|[^|]*|||' "$1"; then fail 'tshark finds fault with these'; fi
	for packet in '0\|100\|.*SubnSet\(PortInfo' '1\|100\|.*SubnAdmGetTable\(NodeRecord' \
		'0\|5\|.*RC Send Only' '0\|6\|.*RC RDMA Write First' '1\|16\|.*RC RDMA Read Response' \
		'1\|18\|.*RC Atomic Ack' '0\|101\|.*UD Send Only' '0\|165\|' '1\|177\|'; do
		prints "$packet" cat "$1"
	done
}

to_a_file() {
	start file softib0:1 -w link.pcap
	mixed_traffic --speed edr --coding on
	stop file
	dissect -r link.pcap >file.txt
	well_formed file.txt
}

live() {
	local reader
	mkfifo live.pipe
	dissect -i - <live.pipe >live.txt &
	reader=$!
	start live softib0:1 -w - >live.pipe
	mixed_traffic --speed fdr --coding off
	# The packets must show before the capture ends.
	wait_for grep -q 'RC RDMA Write First' live.txt
	stop live
	wait $reader
	well_formed live.txt
}

records() {
	echo $(($(counter softib0:1 xmit_packets) + $(counter softib0:1 rcv_packets)))
}

# The module holds 32 MiB for a reader, and this one reads nothing until the end.
reports_loss() {
	local outside inside
	set_cable --coding off
	mkfifo slow.pipe
	(wait_for test -e go && exec wc -c) <slow.pipe &
	outside=$(records)
	start slow softib0:1 -w - >slow.pipe
	inside=$(records)
	move rc 576 --op write --size 65536
	inside=$(($(records) - inside))
	kill -INT "${captures[slow]}"
	: >go
	finish slow
	outside=$(($(records) - outside))
	# opensm may have sent a few just before or after.
	((lost > 0 && captured + lost >= inside && captured + lost <= outside)) ||
		fail "$captured captured and $lost lost, of $inside to $outside"
}

# What the reference finds in one port's bits must be what the other port received.
lane_decodes() {
	set_cable --width 1 --fec "$1"
	start packets softib1:1 -w received.pcap
	start bits softib0:1 --lane 0 -w lane.bits
	move uc 20 --op send --size 100
	stop bits
	stop packets
	decode_lane lane.bits >frames
	# Opcode 0x25, after the 8 bytes of the LRH, is a UC send with an immediate.
	grep -E '^.{16}25' frames >sends
	(($(sort -u sends | wc -l) == 20)) || fail "$(<frames)"$'\n'"these are not 20 sends"
	od -An -v -tx1 received.pcap | tr -d ' \n' | grep -oFf sends | diff - sends
}

refusals() {
	set_cable
	fails 'lane 4: expected 0 to 3' softib capture softib0:1 --lane 4 -w none
	start first softib0:1 -w first.pcap
	fails 'another capture' softib capture softib0:1 -w none
	stop first
	[ ! -e none ] || fail 'a refused capture made its file'
}

ends_with_its_port() {
	start last softib0:1 -w last.pcap
	move rc 4
	echo 0 >/sys/kernel/config/softib/pair
	finish last
	((captured >= 24 && lost == 0)) || fail "$captured captured, $lost lost"
}

if [ "$KERNEL" = stock ]; then
	limit=120
	test_case 'tshark reads opensm, RC, XRC and UD traffic from a file' to_a_file
	test_case 'tshark reads the same live, from an ideal cable' live
	test_case 'a capture that falls behind counts what it lost' reports_loss
	test_case 'the reference decodes a 1X lane with the Fire code' lane_decodes fire
	test_case 'the reference decodes a 1X lane without FEC' lane_decodes none
fi
test_case 'a wrong lane and a second capture are refused' refusals
test_case 'a capture ends when its port is removed' ends_with_its_port
run_cases
