#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# A user without privilege cannot change or watch the fabric, or keep others off it.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/link.sh
. "${0%/*}/../lib/link.sh"

readonly AS_TESTER=(setpriv --reuid tester --regid tester --clear-groups)
# Milliseconds. An answer may be slow on a busy machine, but must come.
readonly PATIENCE=20000

# denied SCRIPT [ARGUMENT...]
denied() {
	fails 'Permission denied|root' "${AS_TESTER[@]}" bash -c "$1" bash "${@:2}"
}

configure() {
	local before
	mkdir $CONFIG/spare
	before=$(configuration)
	# shellcheck disable=SC2016 # For the inner shell.
	denied 'for file; do : >"$file" && exit 0; done' $CONFIG/* $CONFIG/spare/*
	denied "mkdir $CONFIG/mine"
	denied "rmdir $CONFIG/spare"
	denied 'softib link set softib0:1 --ber 1e-3'
	denied 'softib fault add softib0:1 drop'
	denied 'softib down'
	[[ $(configuration) == "$before" ]]
	rmdir $CONFIG/spare
}

capture() {
	test -c /dev/softib-capture
	denied ': </dev/softib-capture'
	denied ': >/dev/softib-capture'
}

others_get_through() {
	transfer --count 2 --size 5000 softib0 softib1
	transfer --count 2 --size 5000 softib1 softib0
	# One of these crosses the cable to opensm, and the last is what opensm sends.
	prints NodeRecord saquery -C softib0 --timeout $PATIENCE NodeRecord
	prints NodeRecord saquery -C softib1 --timeout $PATIENCE NodeRecord
	prints Active smpquery -C softib0 --timeout $PATIENCE -D portinfo 0,1
}

# shares TRANSPORT FLOOD_ARGUMENT...
shares() {
	local flood line
	exec {line}< <(exec "${AS_TESTER[@]}" flood "${@:2}")
	flood=$!
	read -r -u "$line"
	counts softib0 "$1_packets_sent" -gt 100 others_get_through
	# It has not failed or finished by itself.
	kill $flood
	wait $flood || (($? == 128 + 15))
}

test_case 'configuration needs privilege' configure
test_case 'capture needs privilege' capture
test_case 'no region reaches secret memory' "${AS_TESTER[@]}" secret_memory
limit=180
test_case 'endless long writes leave room' shares rc write 4 16777216 softib0 softib1
test_case 'endless long reads leave room' shares rc read 4 1048576 softib1 softib0
test_case 'endless datagrams leave room' shares ud datagram 8 2048 softib0 softib1
test_case 'endless writes round one port leave room' shares rc write 4 16777216 softib0 softib0
run_cases
