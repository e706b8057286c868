#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The device holds as many objects as it reports, and carries its longest message.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

limit=400
run_client verbs_capacity
