#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Cables, switches and HCAs come and go while RC traffic crosses the fabric.
# kernels: debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/fabric.sh
. "${0%/*}/../lib/fabric.sh"

# softib0 and softib1 are on switch0, and softib2 and softib3 on switch1. Each of those has its
# port 3 to switch2 and its port 4 to switch3.
softib topology fat-tree 4 --leaves 2 --spines 2 >/run/tree
softib up /run/tree >/dev/null

# connect PORT PORT
connect() {
	echo "$1 $2" >$CONFIG/connect
	wait_for is_active "$1"
	wait_for is_active "$2"
}

# add_node NAME KIND PORTS
add_node() {
	mkdir "$CONFIG/$1"
	echo "$2" >"$CONFIG/$1/kind"
	echo "$3" >"$CONFIG/$1/ports"
	echo 1 >"$CONFIG/$1/power"
}

# Each spine in turn is the only way between the leaves.
spines() {
	start_traffic softib{1,2}
	echo switch0:3 >$CONFIG/disconnect
	counts switch3:1 rcv_packets -gt 0 traffic_flows
	connect switch0:3 switch2:1
	rmdir $CONFIG/switch3
	counts switch2:1 rcv_packets -gt 0 traffic_flows
	add_node switch3 switch 2
	echo switch1:4 switch3:2 >$CONFIG/connect
	connect switch0:4 switch3:1
	stop_traffic
}

has_sent() {
	exceeds "$1" rc_packets_sent $(($2 + 10))
}

hcas() {
	local sent
	start_traffic softib{1,2}
	sent=$(counter softib3 rc_packets_sent)
	every_pair --repeat softib{1,3} >/dev/null &
	wait_for has_sent softib3 "$sent"
	rmdir $CONFIG/softib3
	test ! -e /sys/class/infiniband/softib3
	kill -KILL $! || true
	add_node softib3 hca 1
	connect softib3:1 switch1:2
	carries softib3 softib1 rc 1 every_pair softib{1,3}
	stop_traffic
}

leave_namespaces() {
	ip -all netns delete
	wait_for rdma system set netns shared
}

# An HCA answers nothing while it moves, and an opensm that sweeps just then resets its link.
namespaces() {
	trap leave_namespaces EXIT
	rdma system set netns exclusive
	ip netns add tenant
	rdma dev set softib1 netns tenant
	rdma dev set softib2 netns tenant
	ibv_devinfo -d softib1 && fail 'softib1 is still outside'
	ip netns exec tenant ibv_devinfo -d softib0 && fail 'softib0 is inside'
	counts softib2:1 rcv_packets -gt 0 wait_for ip netns exec tenant every_pair softib{1,2}
	softib link down softib1:1
	softib link up softib1:1
	prints SMINFO_MASTER ip netns exec tenant sminfo -t 10000 -C softib1
	rmdir $CONFIG/softib2
	ip netns delete tenant
	wait_for test -e /sys/class/infiniband/softib1
	carries softib1 softib0 rc 1 wait_for every_pair softib{0,1}
}

everything() {
	start_traffic softib{0,3}
	softib down
	test ! -d /sys/module/softib
}

test_case 'a cable and a switch go and come back' spines
test_case 'a busy HCA goes, and a new one takes its place' hcas
test_case 'HCAs work in a network namespace, and leave it' namespaces
test_case 'the whole fabric goes under traffic' everything
run_cases
