#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# What a subnet manager sets up: LMC, alternate paths, groups, partitions and a standby.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/fabric.sh
. "${0%/*}/../lib/fabric.sh"

softib topology star 5 >/run/star

# paths CASE
paths() {
	softib up "$CLUSTER" -- --lmc 2
	two_ports --case "$1" softib1 softib0
}

migrates() {
	softib up "$CLUSTER" -- --lmc 2
	counts softib0:2 rcv_packets -ge 2 counts softib1:2 rcv_packets -ge 2 paths "$1"
}

# The HCAs' first ports have the first, third and fifth addresses.
multicast() {
	trap 'modprobe --remove ib_ipoib' EXIT
	softib up "$CLUSTER" --ipoib -- --lmc 2
	counts softib2 ud_packets_received -gt 40 counts switch0:8 rcv_packets -gt 10 \
		group_members 10.73.0.{1,3,5}
}

kept_apart() {
	transfer --op send --count 1 "$@" 2>/run/failure && fail "$1 reached $2"
	prints 'retry counter exceeded' cat /run/failure
}

# partitions ENFORCEMENT WHERE COUNTER. Clients use the first P_Key, which indx0 makes their own.
partitions() {
	softib down
	softib up /run/star --no-sm
	cat >/run/partitions <<-END
		Default=0x7fff : ALL=limited, SELF=full;
		red=0x1, indx0 : $(guid softib1:1)=full, $(guid softib2:1)=full;
		blue=0x2, indx0 : $(guid softib3:1)=full, $(guid softib4:1)=limited;
	END
	softib up /run/star -- --Pconfig /run/partitions --part_enforce "$1"
	prints 0x8001 cat /sys/class/infiniband/softib1/ports/1/pkeys/0
	carries softib2 softib1 rc 1 every_pair softib{1,2}
	carries softib4 softib3 rc 1 every_pair softib{3,4}
	counts softib3 rc_packets_received -eq 0 counts "$2" "$3" -gt 0 kept_apart softib1 softib3
}

manager_is() {
	[[ $(sminfo -C softib2 "${@:2}") == *"SMINFO_$1" ]]
}

is_managed_by() {
	(($(<"/sys/class/infiniband/$1/ports/1/sm_lid") == $(lid "$2")))
}

takes_over() {
	softib up "$CLUSTER" -- --priority 5
	printf '%s\n' 'sminfo_polling_timeout 500' 'polling_retry_number 2' >/run/standby.conf
	OSM_CACHE_DIR=/run opensm --config /run/standby.conf --guid "$(guid softib3:1)" --log_file /run/standby.log &
	wait_for manager_is STANDBY "$(lid softib3:1)"
	start_traffic softib{1,2}
	signal_opensm KILL
	wait_for is_managed_by softib2 softib3:1
	wait_for manager_is MASTER
	stop_traffic
	softib link down softib2:1
	softib link up softib2:1
	is_active softib2:1
	every_pair softib{0..3}
}

test_case 'with an LMC of 2, each of four LIDs sends and receives' paths every_lid
test_case 'RC migrates to the second port, and back' migrates its_own_port
test_case 'XRC migrates to the second port, and back' migrates the_peers_port
test_case 'members on three HCAs join and leave a multicast group' multicast
test_case 'the switch keeps partitions apart' partitions both switch0:4 xmit_constraint_errors
test_case 'HCAs keep partitions apart' partitions off softib3 dropped_bad_pkey
test_case 'a standby opensm takes over' takes_over
run_cases
