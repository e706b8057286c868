#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The diagnostic tools on a small cluster, and what softib up makes of files.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/fabric.sh
. "${0%/*}/../lib/fabric.sh"

softib up "$CLUSTER" >/dev/null
alpha=$(lid softib0:1) gamma=$(lid softib2:1) left=$(lid switch0:1) right=$(lid switch1:1)

# shows COMMAND...: a line of its output matches each line of the input.
shows() {
	local output pattern
	output=$("$@" </dev/null)
	while read -r pattern; do
		prints "$pattern" echo "$output"
	done
}

discovers() {
	shows ibnetdiscover <<-END
		^switchguid=0x200000000000b00\(200000000000b01\)
		^Switch\s+36 "S-0200000000000b00"\s+# "right" base port 0 lid $right lmc 0
		^\[36\]\s+"S-0200000000000a00"\[8\]\s+# "left" lid $left 12xFDR
		^Ca\s+2 "H-0200000000000200"\s+# "beta .HCA. #1"
		^\[2\]\(200000000000208\)\s+"S-0200000000000b00"\[2\].* 4xDDR
		^\[1\]\(200000000000300\)\s+"S-0200000000000b00"\[3\]\s+# lid $gamma .* 4xEDR
		^\[1\]\(200000000000301\)\s+"S-0200000000000a00"\[3\].* 1xQDR
		^sysimgguid=0x200000000000103
	END
	shows ibv_devinfo -d softib3 <<-END
		node_guid:\s+0200:0000:0000:0301
		sys_image_guid:\s+0200:0000:0000:0300
	END
}

lists_links() {
	shows iblinkinfo --line <<-END
		"\s*right"\s+$right\s+3\[.*4X\s+25.78125 Gbps Active/\s+LinkUp.*\s$gamma\s+1\[.*"gamma HCA-1"
		"\s*left"\s+$left\s+8\[.*12X\s+14.0625 Gbps Active/\s+LinkUp.*\s$right\s+36\[
		"\s*left"\s+$left\s+4\[.*Down/\s*Polling
	END
}

lists_switches() {
	diff - <(ibswitches | sort) <<-END
		Switch	: 0x0200000000000a00 ports 8 "left" base port 0 lid $left lmc 0
		Switch	: 0x0200000000000b00 ports 36 "right" base port 0 lid $right lmc 0
	END
}

lists_routes() {
	shows ibroute "$left" <<-END
		^$(printf 0x%04x "$alpha") 001 .*alpha HCA-1
		^$(printf 0x%04x "$gamma") 008 .*gamma HCA-1
		^$(printf 0x%04x "$left") 000 .*left
		^8 valid lids dumped
	END
}

traces() {
	diff - <(ibtracert -n "$alpha" "$gamma" | grep '^\[') <<-END
		[1] -> {0x0200000000000a00}[1]
		[8] -> {0x0200000000000b01}[36]
		[3] -> {0x0200000000000300}[1]
	END
}

answers_ping() {
	[[ $(ibping -c 1 "$1") == *" 1 received"* ]]
}

pings() {
	ibping --Server -C softib2 &
	wait_for answers_ping "$gamma"
	counts switch1:3 xmit_packets -ge 20 prints ' 20 received' ibping -f -c 20 -t 10000 "$gamma"
}

queries_agents() {
	prints 'gamma HCA-1$' smpquery --Direct nodedesc 0,1,8,3
	prints "^LinearFdbTop:\.+$(softib status --json | jq '[.ports[].lid] | max')$" smpquery switchinfo "$right"
	shows smpquery portinfo "$left" 3 <<-END
		^LinkState:\.+Active
		^LinkWidthActive:\.+1X
		^LinkSpeedActive:\.+10.0 Gbps
	END
}

queries_administrator() {
	test "$(saquery NodeRecord | grep -c 'NodeRecord dump')" -eq 8
	test "$(saquery LinkRecord | grep -c 'LinkRecord dump')" -eq 14
	# The rate is that of the slowest cable: 3 is 10 Gb/s.
	shows saquery --src-to-dst "$gamma:$(lid softib3:1)" <<-END
		dgid\.+fe80::200:0:0:301
		rate\.+0x83
	END
}

port_counter() {
	perfquery "${@:2}" | sed -En "s/^$1:\.+//p" | grep .
}

counts_packets() {
	local sent
	perfquery --extended --Reset_only "$left" 8
	transfer --transport ud --count 50 --size 2048 softib0 softib2
	sent=$(port_counter PortXmitPkts --extended "$left" 8)
	((sent >= 50 && sent <= $(counter switch0:8 xmit_packets)))
	# In words of 4 bytes.
	(($(port_counter PortXmitData --extended "$left" 8) >= 50 * 512))
	test "$(port_counter PortRcvPkts "$left" 4)" -eq 0
}

# ibnetdiscover's paragraphs, in an order and a form that do not depend on where it ran.
canonical() {
	sed -E '/^#/d; s/lid [0-9]+//g' "$1" | tr '\n' '|' | sed 's/||*vendid/\nvendid/g' | sed 's/|*$//' | sort
}

round_trip() {
	ibnetdiscover >/run/first
	softib down
	softib up /run/first
	ibnetdiscover >/run/second
	test "$(canonical /run/first | grep -c vendid)" -eq 6
	diff <(canonical /run/first) <(canonical /run/second)
	every_pair softib{0..3}
}

layout() {
	softib status --json | jq '.nodes, (.ports[] | [.name, .guid, .state, .peer, .cable])'
}

# refused REGEX FILE: the fabric is the same afterwards.
refused() {
	layout >/run/before
	softib up "$2" 2>/run/refusal && fail "$2 was accepted"
	prints "$1" cat /run/refusal
	layout | diff /run/before -
}

bad_files() {
	start_traffic softib{0..3}
	sed 's/\[36\]/[2]/' "$CLUSTER" >/run/bad
	refused 'line 30: "right".2. already has another cable, on line 15' /run/bad
	{ echo 'Ca 1 "host"' && printf 'Switch 36 "%s"\n' {1..4000}; } >/run/bad
	refused 'needs about [0-9]+ MiB of memory' /run/bad
	stop_traffic
}

guids_in_configfs() {
	local node=$CONFIG/spare
	mkdir $node
	echo 0x200000000000300 >$node/guid
	echo 1 >$node/power && fail "two nodes have one GUID"
	echo 0x200000000000207 >$node/guid
	echo 1 >$node/power && fail "two ports have one GUID"
	echo 1 2 3 >$node/port_guids && fail "three port GUIDs were accepted"
	echo 0x200000000000207 >$node/port_guids
	echo 1 >$node/power
	prints ':0200:0000:0000:0207$' cat /sys/class/infiniband/spare/ports/1/gids/0
	rmdir $node
}

test_case 'ibnetdiscover shows the GUIDs, descriptions and rates of the file' discovers
test_case 'iblinkinfo shows the links' lists_links
test_case 'ibswitches shows the switches' lists_switches
test_case 'ibroute shows a forwarding table' lists_routes
test_case 'ibtracert shows a route' traces
test_case 'ibping crosses two switches' pings
test_case 'smpquery reaches agents by LID and by directed route' queries_agents
test_case 'saquery shows nodes, links and paths' queries_administrator
test_case 'sminfo names the master' \
	prints "sm lid $alpha sm guid 0x200000000000101, .* SMINFO_MASTER" sminfo -C softib2
test_case "perfquery counts a switch port's packets" counts_packets
test_case 'configfs keeps GUIDs apart' guids_in_configfs
test_case 'a bad file leaves the fabric running' bad_files
test_case "ibnetdiscover's output gives the same fabric" round_trip
run_cases
