#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Corners of the verbs that other RDMA devices have got wrong.
# kernels: stock debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

limit=120
run_client verbs_faults
