# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# Sourced after lib.sh by selftests that build fabrics with switches.

# shellcheck disable=SC2034
readonly CLUSTER=${0%/*}/../lib/cluster.topology

# port_field NODE:PORT NAME
port_field() {
	sed -En "s/^port $1( .*)? $2=(\S+).*/\2/p" "$STATUS" | grep .
}

lid() {
	port_field "$1" lid
}

guid() {
	port_field "$1" guid
}

is_active() {
	[ "$(port_field "$1" state)" = Active ]
}

# exceeds WHERE NAME AMOUNT: tests a counter.
exceeds() {
	(($(counter "$1" "$2") > $3))
}

# The opensm that `softib up` started.
signal_opensm() {
	kill "-$1" "$(</run/softib/softib0:1/opensm.pid)"
}

# start_traffic DEVICE...: RC traffic between them all, until stop_traffic.
start_traffic() {
	: >/run/rounds
	every_pair --repeat "$@" >/run/rounds &
	traffic=$!
	traffic_flows
}

# Waits for a round that began after this call.
traffic_flows() {
	local goal=$(($(wc -l </run/rounds) + 2))
	until (($(wc -l </run/rounds) >= goal)); do
		kill -0 "$traffic" || fail "the traffic has failed"
		sleep 0.05
	done
}

# Fails if a message was lost, repeated or damaged.
stop_traffic() {
	traffic_flows
	kill "$traffic"
	wait "$traffic"
}
