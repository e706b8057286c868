#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# A thread that gets no CPU holds up no HCA, and one that never gives its CPU up starves none.
# The cases take away what would end such a stall, so a stall is a failure on any machine.
# kernels: stock rt
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

readonly ROUNDS=10
limit=180

# starved_stream COMMAND...: the command sets the stream's priority. Beside the hog, a thread of
# that priority waits longer for its next turn than `longest` does for a completion.
starved_stream() {
	local line stream hog round
	taskset --pid --cpu-list 0 $BASHPID >/dev/null
	exec {line}< <(exec taskset --cpu-list 1 "$@" flood write 1 65536 softib0 softib1)
	stream=$!
	read -r -u "$line"
	for ((round = 0; round < ROUNDS; round++)); do
		taskset --cpu-list 1 nice -n -20 sha1sum /dev/zero &
		hog=$!
		sleep 0.2
		longest write 20
		kill $hog
		wait $hog || true
		stream_resumes
	done
	# It would have ended at its first error.
	kill $stream
	wait $stream || (($? == 128 + 15))
}

stream_resumes() {
	local before
	before=$(counter softib0 rc_packets_sent)
	until (($(counter softib0 rc_packets_sent) > before + 100)); do sleep 0.05; done
}

# reserve NANOSECONDS: the time in each second that ordinary threads get, whatever else would run.
reserve() {
	local file
	for file in /sys/kernel/debug/sched/fair_server/cpu*/runtime; do echo "$1" >"$file"; done
}

# real_time_pollers CPU...
real_time_pollers() {
	local cpu pollers=() poller
	for cpu; do
		taskset --cpu-list "$cpu" chrt --fifo 90 longest rnr 100 &
		pollers+=($!)
	done
	for poller in "${pollers[@]}"; do wait "$poller"; done
}

without_reserve() {
	local usual
	usual=$(</sys/kernel/debug/sched/fair_server/cpu0/runtime)
	# shellcheck disable=SC2064 # The local is gone by then.
	trap "reserve $usual" EXIT
	reserve 0
	"$@"
}

test_case 'others write while a stream at nice 19 gets no CPU' starved_stream nice -n 19
test_case 'others write while a SCHED_IDLE stream gets no CPU' starved_stream chrt --idle 0
test_case 'a real-time poller gets past RNR' without_reserve real_time_pollers 0
mapfile -t cpus < <(seq 0 $(($(nproc) - 1)))
everywhere=(real_time_pollers "${cpus[@]}")
# On PREEMPT_RT they can preempt a worker in mid-turn, which only the reserve then lets finish.
[ "$KERNEL" = rt ] || everywhere=(without_reserve "${everywhere[@]}")
test_case 'real-time pollers on every CPU get past RNR' "${everywhere[@]}"
run_cases
