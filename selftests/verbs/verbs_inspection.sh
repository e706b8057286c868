#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The rdma command and the kernel's log show what the device holds and does.
# kernels: stock debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

# lists KIND FILTER: some object of that kind on softib0 passes the jq filter.
lists() {
	rdma -j resource show "$1" >/run/resources
	jq -e "any(.ifname == \"softib0\" and $2)" /run/resources >/dev/null ||
		fail "$(</run/resources) has no $1 with $2"
}

resources() {
	local port=18600 server kind
	ibv_xsrq_pingpong -d softib0 -p $port &
	server=$!
	wait_for listening $port $server
	for kind in ctx pd cq mr; do
		lists $kind ".pid == $server"
	done
	lists srq ".pid == $server and .type == \"XRC\""
	lists qp ".pid == $server and .type == \"XRC_INI\" and .state == \"INIT\""
	lists qp '.type == "XRC_TGT"'
	lists qp '.type == "SMI" and .lqpn == 0 and .state == "RTS"'
	lists qp '.type == "GSI" and .lqpn == 1 and .state == "RTS"'
	ibv_xsrq_pingpong -d softib1 -p $port 127.0.0.1
	wait $server
	rdma resource show qp link softib0 >/run/resources
	! grep XRC /run/resources || fail 'a QP has outlived its process'
}

statistic() {
	rdma -j statistic show link "$1/1" | jq -e ".[0].$2"
}

# shows DEVICE COUNTER COMMAND...: the command makes the counter grow. These nest.
shows() {
	local before
	before=$(statistic "$1" "$2")
	"${@:3}"
	(($(statistic "$1" "$2") > before)) || fail "$2 of $1 is still $before"
}

packets() {
	shows softib0 "$1_packets_sent" shows softib1 "$1_packets_received" \
		transfer --transport "$1" --count 4 softib0 softib1
}

# logs REGEX COMMAND...: the command makes the kernel log such a line.
logs() {
	local control=/sys/kernel/debug/dynamic_debug/control
	echo 'module softib +p' >$control
	kernel_logs "$@"
	echo 'module softib -p' >$control
}

test_case 'rdma resource lists the objects of a process and of the kernel' resources
test_case 'a responder that goes to Error logs why' \
	logs 'softib1.* failed: a packet was refused: its R_Key' verbs_guards --case stale_key
test_case 'a requester that goes to Error logs why' \
	logs 'softib0.* failed: a send request completed with LocalProtection' \
	verbs_guards --case stale_key
test_case 'a QP whose CQ overruns logs why' \
	logs 'softib0.* failed: its completion queue has overrun' verbs_faults --case cq_overrun
if [ "$KERNEL" = stock ]; then
	for transport in rc xrc uc ud; do
		test_case "rdma statistic counts $transport packets" packets $transport
	done
	test_case 'rdma statistic counts RNR NAKs and retransmissions' \
		shows softib1 rnr_naks_sent shows softib0 rnr_naks_received shows softib0 retransmissions \
		verbs_faults --case endless_rnr_lets_others_run
	test_case 'rdma statistic counts NAKs by kind' \
		shows softib1 access_naks_sent shows softib0 invalid_request_naks_received \
		verbs_queues --case refused_requests
	test_case 'rdma statistic counts drops by reason' \
		shows softib1 dropped_bad_qkey verbs_guards --case privileged_qkey
fi
run_cases
