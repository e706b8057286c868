#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Memory, queues and devices go while requests are in flight on a noisy cable.
# kernels: debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

cable --ber 1e-5
run_client teardown
