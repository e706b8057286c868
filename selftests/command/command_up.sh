#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# softib up keeps what runs unless it is told otherwise, and works beside the user's own tools.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/command.sh
. "${0%/*}/../lib/command.sh"

limit=120

keeps_a_files_fabric() {
	start_with star -- --lmc 1
	softib link set softib2:1 --ber 1e-9
	leaves_alone prints '^softib2:1 ib2 10.73.0.3$' softib up --ipoib
	opensm_has '--lmc 1$'
}

keeps_a_fabric_from_configfs() {
	start_with --no-sm
	echo 0 >$CONFIG/pair
	mkdir $CONFIG/{left,right}
	echo 1 | tee $CONFIG/{left,right}/power
	echo left:1 right:1 >$CONFIG/connect
	prints 'ports at Active: 2$' softib up
	carries right left rc 1 every_pair left right
}

# `opensm -B` returns before it has claimed its port. Here a pipe, as its configuration file, holds
# opensm at that stage. It reads the file again at each sweep.
joins_the_users_opensm() {
	local theirs command
	clean_up
	modprobe softib
	mkfifo gate
	opensm --config gate &
	theirs=$!
	wait_for grep -qx opensm /proc/$theirs/comm
	softib up --ipoib &
	command=$!
	wait_for is_asleep $command
	exec 8>gate
	rm gate
	: >gate
	exec 8>&-
	wait $command
	test "$(pidof opensm)" = $theirs
	carries softib1 softib0 rc 1 every_pair softib{0,1}
	refuses 'did not start the subnet manager on softib0:1' softib up -- --lmc 1
	softib down 2>notes
	prints 'manager that you started on softib0:1 loses its port' cat notes
}

# The command sleeps only between two looks at what it waits for.
is_asleep() {
	grep -q nanosleep "/proc/$1/wchan"
}

follows_a_daemon() {
	clean_up
	modprobe softib
	opensm -B
	prints 'ports at Active: 2$' softib up
	opensm_has '^opensm -B$'
}

# Each port has two LIDs only once the new opensm has swept, which the delay makes slow. Its log
# says nothing at level 0.
waits_for_new_routes() {
	start_with star
	softib fault add softib0:1 delay --qp 0 --delay 30ms
	softib up -- --lmc 1 -D 0
	prints '^7 valid lids dumped' ibroute -C softib1 --Direct 0,1
}

yields_to_a_master() {
	start_with star
	OSM_CACHE_DIR=. opensm -B --guid "$(guid softib2:1)" --priority 9 --log_file "$PWD/log"
	wait_for prints_master softib2:1
	softib up -- --priority 1
	prints SMINFO_STANDBY sminfo -C softib1 "$(lid softib0:1)"
}

prints_master() {
	[[ $(sminfo -C softib1 "$(lid "$1")") == *SMINFO_MASTER ]]
}

takes_either_name() {
	start_with
	rdma dev set softib0 name ibp1s0
	rdma dev set softib1 name ib.p2
	softib up -- --sweep 5
	opensm_has '--sweep 5$'
	prints '^softib1 +ib.p2$' softib status
	softib link down ibp1s0:1
	softib link up ib.p2:1
	softib link set softib0:1 --speed edr
	expect_ports 'state=Active .* speed=edr '
	softib fault add ib.p2:1 drop --qp 99
	prints '^fault softib1:1 ' configuration
	softib fault clear ib.p2:1
	fails '^$' grep ^fault $STATUS
	softib capture ibp1s0:1 -w pcap 2>capturing &
	wait_for grep -q 'capturing packets of softib0:1' capturing
	counts ib.p2 uc_packets_received -gt 1000 softib sweep ibp1s0:1 --fec none --ber 0 --duration 0.1
	prints '^softib1:1 ib1 10.73.0.2$' softib up --ipoib-on ib.p2
	softib doctor
}

ipoib_on_some() {
	start_with star --ipoib-on softib0,softib2
	diff - <(ip -4 -oneline address show to 10.73/16 | awk '{ print $2, $4 }') <<-END
		ib0 10.73.0.1/16
		ib2 10.73.0.3/16
	END
	prints '^down$' cat /sys/class/net/ib1/operstate
}

two_at_once() {
	clean_up
	softib up star &
	softib up star
	wait $!
	test "$(pidof opensm | wc -w)" -eq 1
	every_pair softib{0..2}
	softib down
	fails '^$' pidof opensm
}

# waits_for_the_lock ARGUMENT...
waits_for_the_lock() {
	start_with
	exec 9>/run/softib.lock
	flock 9
	leaves_alone start_and_see_it_wait "$@"
	flock --unlock 9
	wait $!
}

start_and_see_it_wait() {
	: >notes
	softib "$@" 2>notes &
	wait_for grep -q 'waiting for another softib command' notes
}

test_case "without a file, up keeps a file's fabric and its opensm" keeps_a_files_fabric
test_case 'without a file, up keeps a fabric from configfs' keeps_a_fabric_from_configfs
test_case 'up leaves the subnet to an opensm that is still starting' joins_the_users_opensm
test_case 'up follows modprobe and opensm -B' follows_a_daemon
test_case "up waits for the routes of opensm's new options" waits_for_new_routes
test_case 'up returns when its new opensm stands by' yields_to_a_master
test_case 'every command takes either name of a renamed HCA' takes_either_name
test_case 'IPoIB comes up on some HCAs only' ipoib_on_some
test_case 'two softib up at once give one fabric and one opensm' two_at_once
test_case 'up waits for the lock' waits_for_the_lock up star
test_case 'down waits for the lock' waits_for_the_lock down
test_case 'link waits for the lock' waits_for_the_lock link down softib0:1
test_case 'fault waits for the lock' waits_for_the_lock fault add softib0:1 drop
test_case 'sweep waits for the lock' waits_for_the_lock sweep --fec fire --ber 0 --duration 0.1
run_cases
