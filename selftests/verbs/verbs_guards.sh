#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# What an unprivileged user gets wrong earns an error, and touches nothing.
# kernels: stock debug
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

limit=120
run_client verbs_guards
