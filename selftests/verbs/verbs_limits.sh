#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Each limit that the device reports works, and one more is refused.
# kernels: stock debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

limit=120
run_client verbs_limits
