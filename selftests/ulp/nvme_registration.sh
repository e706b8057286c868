#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# NVMe over Fabrics under the module parameters that change how memory is registered.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

# unload MODULE: first unloads the modules that use it.
unload() {
	local holder
	for holder in /sys/module/"$1"/holders/*; do
		[ ! -e "$holder" ] || unload "${holder##*/}"
	done
	rmmod "$1"
}

# ib_core takes force_mr only when it is loaded.
reload_ib_core() {
	softib down
	unload ib_core
	modprobe ib_core "$@"
	softib up
} >/dev/null

reload_ib_core force_mr=1
# shellcheck source=../lib/ip.sh
. "${0%/*}/../lib/ip.sh"
# shellcheck source=../lib/storage.sh
. "${0%/*}/../lib/storage.sh"
# shellcheck source=../lib/nvme.sh
. "${0%/*}/../lib/nvme.sh"
trap 'nvme_down; reload_ib_core' EXIT

target_regions() {
	rdma resource show mr dev softib0 | wc --lines
}

# Only with force_mr does the target have regions, for its own end of each transfer.
target_registers() {
	local before
	before=$(target_regions)
	connect
	(($(target_regions) > before))
	check_disk $DISK
	nvme disconnect-all
}

cannot_connect() {
	! connect
}

host_does_not_register() {
	modprobe --remove nvme-rdma
	modprobe nvme-rdma register_always=N
	kernel_logs 'softib.*global R_Key' cannot_connect
}

test_case 'with force_mr=1 the disk keeps data' target_registers
test_case 'register_always=N is refused, and the log says why' host_does_not_register
run_cases
