#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# rdma-core's own test suite: every test passes but those in pyverbs.skips.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/ip.sh
. "${0%/*}/../lib/ip.sh"

suite=(python3 "${0%/*}/pyverbs_runner.py" "${0%/*}/pyverbs.skips" "${CASE:-}" --dev softib0)

if [ -z "${CASE:-}" ]; then
	for transport in RC XRC UD; do
		suite=(carries softib0 softib0 "$transport" 100 "${suite[@]}")
	done
fi

echo 4 >/proc/sys/vm/nr_hugepages
"${suite[@]}"
