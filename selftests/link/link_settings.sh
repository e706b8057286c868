#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Bad settings are refused by the command and by configfs, and change nothing.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/link.sh
. "${0%/*}/../lib/link.sh"

# Everything that a refusal must leave alone.
settings() {
	sed -E 's/ xmit_packets=.* (link_downs=[0-9]+).*/ \1/' $STATUS
}

changes_nothing() {
	local before
	before=$(settings)
	"$@"
	[ "$(settings)" == "$before" ] || fail "$before"$'\nbecame\n'"$(settings)"
}

# write_fails REGEX FILE LINE: configfs refuses the line, and logs a reason that matches.
write_fails() {
	if echo "$3" >"$CONFIG/$2"; then fail "$2 took '$3'"; fi
	prints "$1" tail -n 1 <(dmesg | grep ' softib: ')
}

# bad_cable REGEX KEY=VALUE...: the valid seed beside them must not be applied either.
bad_cable() {
	local words=(seed=7 "${@:2}")
	fails "$1" softib link set softib0:1 "${words[@]/#/--}"
	write_fails "$1" cable "softib0:1 ${words[*]}"
}

# bad_rule REGEX ACTION KEY=VALUE...
bad_rule() {
	local words=("${@:3}")
	fails "$1" softib fault add softib0:1 "$2" "${words[@]/#/--}"
	write_fails "$1" fault "softib0:1 action=$2 ${words[*]}"
}

bad_port() {
	fails 'no port softib0:2' softib link set softib0:2 --ber 0
	write_fails 'softib0:2.* 1 to 1' cable 'softib0:2 ber=0'
	fails 'no port softib7:1' softib link down softib7:1
	write_fails 'softib7:1.* no such node' reset softib7:1
	write_fails 'softib0:1 has a cable already' connect 'softib0:1 softib1:1'
}

# bad_node REGEX ATTRIBUTE VALUE
bad_node() {
	local before
	mkdir -p $CONFIG/spare
	before=$(cat $CONFIG/spare/*)
	write_fails "$1" "spare/$2" "$3"
	[ "$(cat $CONFIG/spare/*)" == "$before" ]
}

# These are known to be wrong only when the node is powered on.
bad_power() {
	mkdir $CONFIG/{wide,softib0}
	echo 3 >$CONFIG/wide/ports
	write_fails '3 ports.* 1 to 2' wide/power 1
	write_fails 'a node called softib0 already' softib0/power 1
}

bad_name() {
	fails 'Invalid argument' mkdir "$CONFIG/a b"
	prints '"a b".* letters, digits' tail -n 1 <(dmesg | grep ' softib: ')
}

too_many_rules() {
	for _ in 1 2 3 4; do echo 'softib0:1 action=drop qp=99' >$CONFIG/fault; done
	changes_nothing bad_rule 'at most 4' drop
	softib fault clear
}

# The manager that runs must be the same one afterwards.
bad_up() {
	local manager
	manager=$(pidof opensm)
	echo 'Ca 1 "a"'$'\n''[1] "pci3"' >/run/remote.topology
	fails 'opensm refuses "--lmc 99"' softib up -- --lmc 99
	fails "'224.0.0.1'.*address of a host" softib up --ipoib=224.0.0.1
	fails 'write --ipoib=10.1.0.1' softib up --ipoib 10.1.0.1
	fails 'pci3, but this machine has 0' softib up /run/remote.topology
	[ "$(pidof opensm)" == "$manager" ] || fail 'opensm was restarted'
}

refused() {
	test_case "refuses ${*:3}" changes_nothing "$@"
}

refused bad_cable '"fire".*sdr, ddr and qdr take none; fdr and edr take none, fire, rs528, rs271' \
	speed=qdr fec=fire
refused bad_cable '"hdr".*sdr, ddr, qdr, fdr, edr' speed=hdr
refused bad_cable '"2".*1, 4, 8, 12' width=2
refused bad_cable '"rs544".*none, fire, rs528, rs271' fec=rs544
refused bad_cable '"maybe".*on, auto or off' coding=maybe
refused bad_cable '"-1e-6".*1e-15 to 0.5' ber=-1e-6
refused bad_cable '"65".*1 to 64' burst=65
refused bad_cable '"1024".*1023' skew=0,1024
refused bad_cable '"12".*0 to 11' dead=12
refused bad_rule '"mangle".*drop, corrupt, duplicate or delay' mangle
refused bad_rule '"0".*1 or more' drop nth=0
refused bad_rule '"0.9".*0 to 0.5' drop share=0.9
refused bad_rule '"61s".*up to 60s' delay delay=61s
refused bad_rule '"0x100".*0 to 0xff' drop opcode=0x100
test_case 'refuses an unknown key' changes_nothing \
	write_fails '"noise".*speed, width, fec' cable 'softib0:1 seed=7 noise=1'
test_case 'refuses a wrong port' changes_nothing bad_port
test_case 'refuses a bad softib up' changes_nothing bad_up
test_case 'refuses a fifth fault rule' too_many_rules
refused write_fails '"maybe".*0 or 1' pair maybe
refused bad_node '"router".*hca or switch' kind router
refused bad_node '"37".*1 to 36' ports 37
refused bad_node '"0xfeedme".*64 bits' guid 0xfeedme
refused bad_node '"2".*0 or 1' power 2
test_case 'refuses a long description' changes_nothing \
	bad_node '65 bytes.* 64' description "$(printf %065d 0)"
test_case 'refuses to power a wrong node on' changes_nothing bad_power
test_case 'refuses a wrong node name' changes_nothing bad_name
run_cases
