#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The link retrains for ibportstate, skew, dead lanes, heavy noise and a pulled cable.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/link.sh
. "${0%/*}/../lib/link.sh"

# port_state OPERATION...: on the HCA that does not run opensm.
port_state() {
	ibportstate -C softib1 -D 0 1 "$@"
}

comes_back_as() {
	wait_for ports_are "state=Active phys=LinkUp $1"
	move rc 4
}

changes_width() {
	set_cable
	port_state width 1
	expect_ports 'state=Active .* width=4 '
	port_state reset
	comes_back_as 'speed=fdr width=1 '
	prints 'LinkWidthActive:\.*1X$' saquery PIR 2/1
	port_state width 255 reset
	comes_back_as 'speed=fdr width=4 '
}

changes_speed() {
	set_cable
	port_state espeed 30 speed 3 reset
	comes_back_as 'speed=ddr width=4 fec=none '
	port_state espeed 31 speed 15 reset
	comes_back_as 'speed=fdr width=4 fec=fire '
}

refuses_more_than_the_cable_has() {
	set_cable
	fails 'set portinfo failed' port_state width 8 reset
	expect_ports 'state=Active .* width=4 '
}

link_up_enables() {
	port_state disable
	wait_for ports_are state=Down
	prints 'Physical state: Disabled' ibstat softib1
	prints 'Physical state: Polling' ibstat softib0
	fails 'softib1:1 is disabled; run .softib link up' softib doctor
	fails 'softib1:1 is disabled' softib link set softib0:1 --seed 77
	if grep seed=77 $STATUS; then fail 'the refused setting was applied'; fi
	softib link up softib0:1
	move rc 4
}

pulled() {
	softib link down softib1:1
	expect_ports 'state=Down phys=Polling'
	fails 'FAIL +cables: .*pulled' softib doctor
	softib link up softib0:1
	expect_ports state=Active
	move rc 4
	softib doctor
}

stays_up() {
	counts softib1:1 link_downs -eq 0 "$@"
}

skewed() {
	set_cable --speed "$1" --fec "$2"
	counts softib1:1 link_recoveries -gt 0 softib link set softib0:1 --skew 1023,0,77,5
	counts softib1:1 rcv_errors -eq 0 move rc 4
}

# narrows WIDTH DEAD NARROWER
narrows() {
	set_cable --width "$1"
	softib link set softib0:1 --dead "$2"
	comes_back_as "speed=fdr width=$3 "
	softib link set softib0:1 --dead none
	comes_back_as "speed=fdr width=$1 "
}

# Only traffic shows a receiver the noise.
loses_lock() {
	set_cable --speed "$1" --fec "$2"
	echo 'softib0:1 ber=0.2' >/sys/kernel/config/softib/cable
	transfer --transport ud --count 64 softib0 softib1 &
	wait_for ports_are state=Down
	fails 'bit-error rate of .* may be too high' softib doctor
	softib link set softib0:1 --ber 0
	comes_back_as "speed=$1 width=4 fec=$2 "
}

# No link could train through this noise.
noise_follows_the_mode() {
	set_cable
	softib link set softib0:1 --fec none --ber 0.2
	prints '^cable softib0:1 .* fec=none .* ber=2e-1 ' cat $STATUS
}

ideal() {
	set_cable --ber 1e-4 --coding off
	counts softib0:1 xmit_bits -eq 0 counts softib1:1 rcv_errors -eq 0 move "$1" 32
	stays_up softib link set softib0:1 --coding on --ber 0
	counts softib1:1 fec_blocks -gt 0 move "$1" 4
}

through_a_switch() {
	softib topology star 2 >/run/star.topology
	softib up /run/star.topology
	ibportstate -D 0,1 2 disable
	wait_for grep -q '^port softib1:1 .*state=Down' $STATUS
	prints 'Down/ *Disabled' iblinkinfo
	ibportstate -D 0,1 2 width 1 enable
	wait_for grep -q '^port softib1:1 .*state=Active .* width=1 ' $STATUS
	wait_for grep -q '^port switch0:2 .*state=Active' $STATUS
	move rc 4
}

test_case 'ibportstate changes the width, and opensm notices' changes_width
test_case 'ibportstate changes the speed' changes_speed
test_case 'ibportstate cannot enable a width that the cable lacks' refuses_more_than_the_cable_has
test_case 'ibportstate disables an HCA port, and link up enables it' link_up_enables
test_case 'link down and link up' pulled
for coding in qdr/none fdr/none fdr/fire edr/rs528; do
	speed=${coding%/*} fec=${coding#*/}
	test_case "$speed, FEC $fec: skewed lanes are aligned" skewed "$speed" "$fec"
	test_case "$speed, FEC $fec: heavy noise takes the link down until it ends" \
		loses_lock "$speed" "$fec"
done
test_case 'a new mode trains before its noise is added' noise_follows_the_mode
test_case 'a dead lane trains 4X down to 1X' narrows 4 0 1
test_case 'a dead lane trains 12X down to 8X' narrows 12 5 8
for transport in rc xrc; do
	test_case "$transport crosses an ideal cable, which has no bits and no noise" ideal $transport
done
test_case 'ibportstate disables and enables a switch port' through_a_switch
run_cases
