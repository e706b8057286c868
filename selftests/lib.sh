# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# Sourced by each selftest, which lists its cases with `test_case` and ends with `run_cases`.
# KERNEL is stock, rt or debug.

set -euo pipefail
shopt -s inherit_errexit

# Seconds that each case listed from here on may take on the stock kernel.
limit=60
readonly DEBUG_SLOWDOWN=4
# shellcheck disable=SC2034
readonly STATUS=/sys/kernel/debug/softib/status CONFIG=/sys/kernel/config/softib

names=() commands=() limits=()

# by_kernel STOCK DEBUG: prints one of the two. The real-time kernel counts as stock.
by_kernel() {
	if [ "$KERNEL" = debug ]; then echo "$2"; else echo "$1"; fi
}

# test_case NAME COMMAND...: the case passes if the command does, under `set -e`.
test_case() {
	local command
	[[ $1 == *"${CASE:-}"* ]] || return 0
	printf -v command '%q ' "${@:2}"
	names+=("$1") commands+=("$command") limits+=("$limit")
}

# Prints the results as KTAP, with the output of the cases that fail.
run_cases() {
	local i status failures=0 log=/run/case.log slowdown
	slowdown=$(by_kernel 1 $DEBUG_SLOWDOWN)
	printf 'KTAP version 1\n1..%d\n' ${#names[@]}
	for i in "${!names[@]}"; do
		rm -f /run/case.{skip,notes}
		run_limited $((limits[i] * slowdown)) "${commands[i]}" >$log 2>&1
		[ ! -e /run/case.notes ] || cat /run/case.notes
		if ((status != 0)); then
			tail -n 60 $log | sed 's/^/# /'
			echo "not ok $((i + 1)) ${names[i]}"
			failures=$((failures + 1))
		elif [ -e /run/case.skip ]; then
			echo "ok $((i + 1)) ${names[i]} # SKIP $(</run/case.skip)"
		else
			echo "ok $((i + 1)) ${names[i]}"
		fi
	done
	((failures == 0))
}

# run_limited SECONDS COMMAND: runs it in a process group that ends with it, and sets `status`.
# A return value will not do: testing it would turn `set -e` off inside the command.
run_limited() {
	local job timer
	set -m
	(
		set +m -E
		trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: status $? from $BASH_COMMAND" >&2' ERR
		eval "$2"
	) </dev/null &
	job=$!
	(sleep "$1" && echo "no result within $1 s" && kill -KILL -- -$job) &
	timer=$!
	set +m
	status=0
	wait $job || status=$?
	kill -KILL -- -$job -$timer 2>/dev/null || true
	wait $timer 2>/dev/null || true
}

# run_client PROGRAM: hands over to a client that prints KTAP itself.
run_client() {
	exec timeout --verbose --kill-after=5 "$(by_kernel "$limit" $((limit * DEBUG_SLOWDOWN)))" \
		"$1" ${CASE:+--case "$CASE"}
}

fail() {
	echo "$*" >&2
	exit 1
}

skip() {
	echo "$*" >/run/case.skip
	exit 0
}

# note TEXT: prints it even if the case passes.
note() {
	echo "# $*" >>/run/case.notes
}

# prints REGEX COMMAND...: the command succeeds and a line of its output matches.
prints() {
	local output
	output=$("${@:2}")
	grep -Eq -- "$1" <<<"$output" || fail "$output"$'\n'"${*:2} printed no '$1'"
}

# kernel_logs REGEX COMMAND...: the command succeeds, and a line that the kernel logs meanwhile matches.
kernel_logs() {
	local mark="selftest mark $SRANDOM"
	echo "<7>$mark" >/dev/kmsg
	"${@:2}"
	prints "$1" sed -n "/$mark\$/,\$p" <(dmesg)
}

# wait_for COMMAND...: tries until it succeeds or the case runs out of time.
wait_for() {
	until "$@"; do sleep 0.05; done
}

# listening PORT PID: something listens on the TCP port, or the process that should has ended.
listening() {
	local hex
	printf -v hex %04X "$1"
	grep -qs ":$hex 0*:0000 0A " /proc/net/tcp /proc/net/tcp6 || ! kill -0 "$2" 2>/dev/null
}

# cm_listening PID: the process listens through rdma_cm, or has ended.
cm_listening() {
	[[ $(rdma resource show cm_id pid "$1") == *LISTEN* ]] || ! kill -0 "$1" 2>/dev/null
}

# Prints the nodes, cables and fault rules.
configuration() {
	grep -v '^port ' $STATUS
}

# pair SERVER_DEVICE CLIENT_DEVICE PROGRAM [OPTION...]: both ends of a program that takes -d and
# -p, as the pingpongs and perftest do.
pair() {
	local port=$((10000 + BASHPID % 20000)) server
	"${@:3}" -d "$1" -p $port &
	server=$!
	wait_for listening $port $server
	"${@:3}" -d "$2" -p $port 127.0.0.1
	wait $server
}

# counter DEVICE NAME: a transport counter of the device's first port.
# counter NODE:PORT NAME: a link counter.
counter() {
	read_counter "$@"
	echo "$REPLY"
}

# The same, into REPLY. It starts no process, which is slow under emulation.
read_counter() {
	if [[ $1 != *:* ]]; then
		read -r <"/sys/class/infiniband/$1/ports/1/hw_counters/$2"
		return
	fi
	local LC_ALL=C line lines
	mapfile -t lines <$STATUS
	for line in "${lines[@]}"; do
		if [[ $line == "port $1 "* && $line =~ \ $2=([0-9]+) ]]; then
			REPLY=${BASH_REMATCH[1]}
			return
		fi
	done
	fail "$1 has no counter $2"
}

# counts WHERE NAME TEST AMOUNT COMMAND...: the command succeeds, and the counter's growth passes
# the test, as in `counts softib0 rc_packets_sent -ge 100 ...`. These nest.
counts() {
	local before after
	read_counter "$1" "$2"
	before=$REPLY
	"${@:5}"
	read_counter "$1" "$2"
	after=$REPLY
	test $((after - before)) "$3" "$4" || fail "$2 of $1 grew by $((after - before)), not $3 $4"
}

# cable OPTION...: changes the default fabric's cable, unless the last call asked for the same.
cable() {
	[[ -e /run/cable.$$ && $(</run/cable.$$) == "$*" ]] && return
	softib link set softib0:1 "$@"
	echo "$*" >/run/cable.$$
}

# on_each_route FUNCTION NAME ARGUMENT...: lists `FUNCTION SERVER CLIENT ARGUMENT...` as a case
# between the two HCAs and as one on a single port.
on_each_route() {
	test_case "$2, between HCAs" "$1" softib0 softib1 "${@:3}"
	test_case "$2, on one port" "$1" softib0 softib0 "${@:3}"
}

# carries SERVER CLIENT TRANSPORT PACKETS COMMAND...: at least that many packets of the transport
# reach the server, through the cable or round the port.
carries() {
	local route=("$1:1" rcv_packets)
	[ "$1" != "$2" ] || route=("$1" loopback_packets)
	counts "${route[@]}" -ge "$4" counts "$1" "${3,,}_packets_received" -ge "$4" "${@:5}"
}
