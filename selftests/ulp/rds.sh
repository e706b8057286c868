#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# RDS, with a socket on each HCA.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/ip.sh
. "${0%/*}/../lib/ip.sh"

# crosses CASE: a case of the client, which sends 64 KiB each way.
crosses() {
	carries softib0 softib1 rc 16 carries softib1 softib0 rc 16 rds $SERVER $CLIENT "$1"
}

is_disconnected() {
	! grep -qv LISTEN <(rdma resource show cm_id)
}

# RDS never closes a connection, and unloading it with one open can crash the kernel. An error ends
# the connection, and without IPoIB no new one is made.
disconnect() {
	ip link set ib0 down
	ip link set ib1 down
	is_disconnected || rds $SERVER $CLIENT refused_atomic
	wait_for is_disconnected
}

tear_down() {
	disconnect
	modprobe --remove rds_rdma
	ip_down
}

modprobe rds_rdma
trap tear_down EXIT
test_case 'messages of many sizes' crosses messages
test_case 'RDMA write and read' crosses rdma
run_cases
