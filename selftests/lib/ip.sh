# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# Sourced after lib.sh by selftests whose clients need IP addresses. It brings IPoIB up, with
# softib0's interface, ib0, at $SERVER and softib1's, ib1, at $CLIENT.

# shellcheck disable=SC2034
readonly SERVER=10.73.0.1 CLIENT=10.73.0.2

# IPoIB holds queue pairs on every HCA that it sees, so it must not outlive the selftest.
ip_down() {
	ip -all netns delete
	modprobe --remove ib_ipoib
}

has_carrier() {
	[[ $("${@:2}" ip link show "$1") == *LOWER_UP* ]]
}

# isolate INTERFACE ADDRESS: moves it to a network namespace of the same name.
isolate() {
	ip netns add "$1"
	ip link set "$1" netns "$1"
	ip -n "$1" address add "$2/16" dev "$1"
	ip -n "$1" link set "$1" up
	wait_for has_carrier "$1" inside "$1"
}

# inside NAMESPACE COMMAND...
inside() {
	nsenter --net="/run/netns/$1" "${@:2}"
}

tcp_listening() {
	[[ $(inside ib0 ss --no-header --tcp --listening) ]]
}

# echo_over_tcp BYTES: they go from ib1's namespace to ib0's, and come back intact.
echo_over_tcp() {
	head -c "$1" /dev/urandom >/run/sent
	inside ib0 socat -t 60 TCP-LISTEN:5001,reuseaddr EXEC:cat &
	wait_for tcp_listening
	inside ib1 socat -t 60 -b 65536 - TCP:$SERVER:5001 </run/sent >/run/echoed
	wait $!
	cmp /run/sent /run/echoed
}

# Most of this noise is corrected. What is not costs about one packet of 4 KiB in 70.
noisy_cable() {
	cable --fec fire --ber 2e-5 --burst 1
}

trap ip_down EXIT
softib up --ipoib >/dev/null
