#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Resizes, QP states, events and the extended interfaces.
# kernels: stock debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

limit=120
run_client verbs_queues
