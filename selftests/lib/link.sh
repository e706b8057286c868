# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# For selftests of the default fabric's cable. Source it after lib.sh.

# set_cable OPTION...: the default cable, but for these options of `softib link set`.
set_cable() {
	local -A options=([--speed]=fdr [--width]=4 [--coding]=on [--ber]=0 [--burst]=1 [--seed]=0
		[--lane]=all [--skew]=0 [--dead]=none)
	local name words=()
	while (($#)); do
		options[$1]=$2
		shift 2
	done
	for name in "${!options[@]}"; do words+=("$name" "${options[$name]}"); done
	softib link set softib0:1 "${words[@]}"
}

# ports_are REGEX: the status lines of both ports match.
ports_are() {
	(($(grep -Ec "^port .* $1" "$STATUS") == 2))
}

# expect_ports REGEX: the same, as an assertion.
expect_ports() {
	ports_are "$1" || fail "$(<"$STATUS")"$'\n'"the ports are not '$1'"
}

# move TRANSPORT COUNT [OPTION...]: that many messages of each kind, of two packets each, cross the
# cable from softib0 and arrive intact.
move() {
	carries softib1 softib0 "$1" "$2" \
		transfer --transport "$1" --count "$2" --size 5000 "${@:3}" softib0 softib1
}

# fails REGEX COMMAND...: the command fails, and a line of its output matches.
fails() {
	local output
	if output=$("${@:2}" 2>&1); then fail "${*:2} succeeded"; fi
	grep -Eq -- "$1" <<<"$output" || fail "$output"$'\n'"${*:2} printed no '$1'"
}
