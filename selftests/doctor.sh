#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# softib doctor finds the usual failures. Those of a cable are in link_training.sh.
# kernels: stock
# shellcheck source=lib.sh
. "${0%/*}/lib.sh"
# shellcheck source=lib/link.sh
. "${0%/*}/lib/link.sh"

as_user() {
	runuser -u tester -- prlimit "--memlock=$1" softib doctor
}

without_provider() {
	local provider=(/usr/lib/*/libibverbs/libsoftib-rdmav*.so)
	unshare --mount sh -c "mount --bind /dev/null ${provider[0]} && softib doctor"
}

no_manager() {
	softib up --no-sm
	fails 'FAIL +subnet manager: .*run .softib up' softib doctor
}

test_case 'a user is told what only root can check' prints '^skip +cables' as_user $((64 << 20))
test_case 'too little locked memory' fails 'FAIL +locked memory: only 64 KiB' as_user 65536
test_case 'a missing provider' fails 'FAIL +provider: .* does not see softib' without_provider
test_case 'no subnet manager' no_manager
run_cases
