#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# On-demand paging, huge pages, windows and device memory carry exact bytes.
# kernels: stock debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

limit=120
echo 4 >/proc/sys/vm/nr_hugepages
run_client verbs_memory
