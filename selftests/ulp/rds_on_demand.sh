#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# RDS with on-demand regions, which are also the only ones on which it allows atomics.
# kernels: stock
# last: RDS leaks its protection domain with such a region, so removing the HCA would warn.
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/ip.sh
. "${0%/*}/../lib/ip.sh"

readonly DAX=/run/dax

# RDS registers a file on a DAX file system on demand, because it may not pin it.
mount_persistent_memory() {
	modprobe --all virtio_pmem nd_pmem
	wait_for test -b /dev/pmem0
	mkfs.ext4 -qF -b 4096 -O ^has_journal /dev/pmem0 >/dev/null
	mount --mkdir -o dax /dev/pmem0 $DAX
}

# crosses CASE PACKETS: a case of the client, of which that many packets reach each HCA.
crosses() {
	touch /run/keep-softib
	cd $DAX
	carries softib0 softib1 rc "$2" carries softib1 softib0 rc "$2" rds $SERVER $CLIENT "$1"
}

mount_persistent_memory
modprobe rds_rdma
test_case 'RDMA write and read' counts softib0 page_faults -gt 0 crosses on_demand 16
test_case 'atomics' crosses atomics 3
test_case 'masked atomics on a whole word' crosses masked_atomics 3
run_cases
