#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# softib doctor names each usual failure with its fix, and the fixes work. More of a cable's
# failures are in link_training.sh.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/link.sh
. "${0%/*}/../lib/link.sh"

as_user() {
	runuser -u tester -- prlimit "--memlock=$1" softib doctor
}

# with_providers [NAME]: runs doctor where libibverbs' folder has only an empty file of that name.
with_providers() {
	local folder=(/usr/lib/*/libibverbs)
	unshare --mount sh -c "mount -t tmpfs none ${folder[0]} && touch ${folder[0]}/${1:-} && softib doctor"
}

broken_provider() {
	local provider=(/usr/lib/*/libibverbs/libsoftib-rdmav*.so)
	fails 'FAIL +provider: .* does not load; build' with_providers "${provider[0]##*/}"
}

# mends REGEX: doctor fails with such a line, and the command that it gives there mends everything.
mends() {
	local output fix=$'; run `([^`]*)`'
	output=$(softib doctor) && fail "$output"$'\n''doctor found nothing'
	[[ $(grep -E "^FAIL +$1" <<<"$output") =~ $fix ]] || fail "$output"$'\n'"no fix for '$1'"
	eval "${BASH_REMATCH[1]}"
	softib doctor
}

not_loaded() {
	softib down
	fails '^skip +provider' softib doctor
	fails 'FAIL +modules: softib is not installed' \
		unshare --mount sh -c 'mount -t tmpfs none /usr/lib/modules && softib doctor'
	mends 'modules: softib is not loaded'
}

no_manager() {
	softib up --no-sm
	mends 'subnet manager: '
}

no_cable() {
	echo softib0:1 >/sys/kernel/config/softib/disconnect
	mends 'cables: there is no cable'
}

dead_lanes() {
	echo 'softib0:1 dead=all' >/sys/kernel/config/softib/cable
	wait_for ports_are state=Down
	mends 'cables: .*dead lanes'
}

test_case 'a user is told what only root can check' prints '^skip +cables' as_user $((64 << 20))
test_case 'too little locked memory' fails 'FAIL +locked memory: only 64 KiB.*limits.conf' as_user 65536
test_case 'a missing provider' fails 'FAIL +provider: .* is missing; run .make install' with_providers
test_case 'a provider of another ABI' \
	fails 'FAIL +provider: .*rdmav1.so, of another ABI; build' with_providers libsoftib-rdmav1.so
test_case 'a provider that does not load' broken_provider
test_case 'no subnet manager' no_manager
test_case 'a cable that will not train' dead_lanes
test_case 'no cable' no_cable
test_case 'a module that is not loaded' not_loaded
run_cases
