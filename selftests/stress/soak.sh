#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Checked traffic under random faults, while other clients, HCAs and switches come and go.
# kernels: debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/fabric.sh
. "${0%/*}/../lib/fabric.sh"

readonly DURATION=${SOAK_SECONDS:-8} RELOADS=${SOAK_RELOADS:-1} SEED=${SOAK_SEED:-1}
readonly TRANSPORTS=(rc xrc) SIZES=(1 64 1000 4096 20000 70000) FECS=(none fire rs528 rs271)
readonly ACTIONS=(drop corrupt duplicate 'delay --delay 2ms')
# What `transfer` says of a wrong byte, of a wrong order, and of a wrong length or atomic result.
readonly CORRUPTION="wrong data|in place of|completed with 'success'|transfer\.c:"

# pick VARIABLE CHOICE...: not a command substitution, where RANDOM would lose its seed.
pick() {
	local choices=("${@:2}")
	printf -v "$1" %s "${choices[RANDOM % ${#choices[@]}]}"
}

# Sets `command` to a random checked transfer between two devices.
pick_transfer() {
	local transport size
	pick transport "${TRANSPORTS[@]}"
	pick size "${SIZES[@]}"
	command=(transfer --transport "$transport" --size "$size" --count "$1" --seed "$RANDOM" "${@:2}")
}

# steady SEED DEVICE DEVICE: transfers that must all succeed. Each adds a line to /run/steady.
steady() {
	local command
	RANDOM=$1
	while :; do
		pick_transfer 16 "$2" "$3"
		"${command[@]}" >>/run/steady
		[ ! -e /run/enough ] || break
	done
}

# victim_has_sent PACKETS: or has failed.
victim_has_sent() {
	exceeds softib2:1 xmit_packets "$1" || ! kill -0 "$victim" 2>/dev/null
}

# Starts an endless transfer that may fail, but never with wrong or misplaced data.
start_victim() {
	local command op goal
	pick op send write read atomic
	pick_transfer 100000000 --op "$op" softib2 softib3
	read_counter softib2:1 xmit_packets
	goal=$((REPLY + 100 + RANDOM % 200))
	"${command[@]}" 2>>/run/victims &
	victim=$!
	wait_for victim_has_sent $goal
}

end_victim() {
	kill -KILL "$victim" 2>/dev/null || true
	wait "$victim" 2>/dev/null || true
}

change_noise() {
	local port fec action
	pick port softib{0,1}:1
	pick action "${ACTIONS[@]}"
	echo "$port ber=$((RANDOM % 9 + 1))e-6 burst=$((RANDOM % 16 + 1)) seed=$RANDOM" >$CONFIG/cable
	softib fault clear
	# shellcheck disable=SC2086 # An action may have an option.
	softib fault add "$port" $action --share 0.01 --seed $RANDOM
	pick fec "${FECS[@]}"
	echo "softib2:1 fec=$fec ber=1e-6" >$CONFIG/cable
}

# Takes something of the victim's away, and puts it back.
disturb() {
	local hca
	pick hca 2 3
	case $((RANDOM % 5)) in
	0) ;;
	1) kill -STOP "$victim" 2>/dev/null || true ;&
	2)
		echo 0 >"$CONFIG/softib$hca/power"
		echo 1 >"$CONFIG/softib$hca/power"
		echo "softib$hca:1 switch1:$((hca - 1))" >$CONFIG/connect
		;;
	3)
		echo "softib$hca:1" >$CONFIG/disconnect
		echo "softib$hca:1 switch1:$((hca - 1))" >$CONFIG/connect
		;;
	4)
		echo 0 >$CONFIG/switch1/power
		echo 1 >$CONFIG/switch1/power
		for cable in 'softib2:1 switch1:1' 'softib3:1 switch1:2' 'switch2:2 switch1:3'; do
			echo "$cable" >$CONFIG/connect
		done
		;;
	esac
}

# A management packet can be lost to the noise, and opensm then waits for its next sweep.
victims_are_active() {
	is_active softib2:1 && is_active softib3:1 && return
	((++polls % 20)) || signal_opensm HUP
	false
}

# total PORT_SUFFIX NAME: a counter of both HCAs of the steady transfers, or of their ports.
total() {
	echo $(($(counter "softib0$1" "$2") + $(counter "softib1$1" "$2")))
}

soak() {
	local workers=() worker victim rounds=0 polls=0 end
	# softib0 and softib1 are on switch0, softib2 and softib3 on switch1, and switch2 joins those.
	softib topology fat-tree 4 --leaves 2 --spines 1 >/run/tree
	softib up /run/tree
	rm -f /run/enough /run/steady /run/victims
	steady $((SEED + 1)) softib0 softib1 &
	workers+=($!)
	steady $((SEED + 2)) softib1 softib0 &
	workers+=($!)
	RANDOM=$SEED
	echo 'softib0:1 ber=1e-5' >$CONFIG/cable
	wait_for exceeds softib0:1 corrected_blocks 0
	change_noise
	wait_for victims_are_active
	for ((end = SECONDS + DURATION; SECONDS < end; rounds++)); do
		start_victim
		disturb
		end_victim
		change_noise
		wait_for victims_are_active
		for worker in "${workers[@]}"; do
			kill -0 "$worker" || fail "a steady transfer failed in round $rounds"
		done
	done
	touch /run/enough
	for worker in "${workers[@]}"; do wait "$worker"; done
	if grep -E "$CORRUPTION" /run/victims; then fail 'a victim saw wrong data'; fi
	note "$(awk -F '[ =]' '{ bytes += $6 } END { printf "%d transfers, %.0f bytes checked", NR, bytes }' /run/steady)"
	note "$(total :1 faults) packets dropped, corrupted, duplicated or delayed;" \
		"$(total :1 corrected_blocks) blocks corrected; $(total '' retransmissions) retransmissions"
	note "$rounds other transfers killed, or robbed of an HCA, a cable or a switch"
}

reload() {
	local round
	for ((round = 0; round < RELOADS; round++)); do
		softib down
		test ! -d /sys/module/softib
		softib up
		transfer --count 4 --size 5000 softib0 softib1
		transfer --count 100000000 softib0 softib1 2>/dev/null &
		victim=$!
		wait_for exceeds softib1 rc_packets_received 100
		softib down
		end_victim
	done
	note "$round reloads"
}

limit=$((DURATION + 120))
test_case "$DURATION s of faults with seed $SEED" soak
limit=$((RELOADS * 30 + 60))
test_case "$RELOADS loads, each unloaded under traffic" reload
run_cases
