#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# softib sweep measures what theory predicts, and leaves the cable as it was.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/link.sh
. "${0%/*}/../lib/link.sh"

cd "$(mktemp -d)"

cable_settings() {
	grep '^cable softib0:1' $STATUS
}

# Each loss lies within 5 standard deviations of the theory, give or take a tenth for its
# approximations and the 32 packets that credit lets be in flight at a reading.
agrees_with_theory() {
	awk -F, 'NR > 1 {
		sent = $4; due = sent * $7; miss = sent - $5 - due
		if (miss^2 > (5 * sqrt(due) + due / 10 + 32)^2) { print "far from theory: " $0; bad = 1 }
		lost += sent - $5
	} END { exit bad || NR != 9 || !lost }' sweep.csv
}

sweeps() {
	local before
	set_cable --ber 1e-9 --skew 3
	before=$(cable_settings)
	counts softib1 uc_packets_received -gt 1000 \
		prints '^rs271 +1e-4 ' softib sweep --ber 1e-6,1e-4 --duration 0.25
	cat sweep.csv
	prints '^fec,ber,measured_ber,sent,received,loss,theory_loss,' cat sweep.csv
	agrees_with_theory
	prints '<circle' cat sweep.svg
	[ "$(cable_settings)" == "$before" ] || fail "the cable is now $(cable_settings)"
}

outlives_the_link() {
	softib sweep --fec rs528 --ber 0.1,1e-6 --duration 0.75
	prints '^rs528,1e-1,[^,]*,[0-9]+,0,' cat sweep.csv
	prints '^rs528,1e-6,[^,]*,[1-9][0-9]*,[1-9]' cat sweep.csv
	expect_ports 'state=Active .* fec=fire '
}

# interrupted PREFIX: with `-`, the signal goes to the whole process group, as Ctrl-C does.
interrupted() {
	local before status=0
	set_cable
	before=$(cable_settings)
	rm -f sweep.{csv,svg}
	setsid env --default-signal softib sweep --fec none --ber "1e-6$(printf ',1e-5%.0s' {1..999})" \
		--duration 0.25 >printed 2>&1 &
	wait_for grep -q '^cable softib0:1 .* ber=1e-5' $STATUS
	kill -INT -- "$1$!"
	wait $! || status=$?
	((status == 1)) || fail "the sweep ended with status $status"
	prints '^softib: stopped after [1-9][0-9]* of 1000 points: interrupted$' cat printed
	prints '^none +1e-6 ' cat printed
	prints '^none,1e-6,' cat sweep.csv
	prints '<circle' cat sweep.svg
	[ "$(cable_settings)" == "$before" ] || fail "the cable is now $(cable_settings)"
	if pgrep ib_write_bw; then fail 'the sweep left its traffic running'; fi
}

limit=120
test_case 'a sweep of each FEC agrees with theory' sweeps
test_case 'a sweep goes on after noise that takes the link down' outlives_the_link
test_case 'an interrupted sweep restores the cable and keeps its points' interrupted ''
test_case 'so does one that Ctrl-C stops together with perftest' interrupted -
run_cases
