#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# NFS over RDMA, with the kernel's client on softib1 and its server on softib0.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/ip.sh
. "${0%/*}/../lib/ip.sh"

readonly TREE=/run/nfs/tree EXPORT=/run/nfs/export MOUNT=/run/nfs/mount NFS_PORT=20049
limit=180

# Sizes on both sides of what NFS sends inline, of a page, and of its largest transfer.
make_tree() {
	local size
	for size in 0 1 900 4095 4096 4097 70001 1048577 4000000; do
		mkdir -p $TREE/$((size % 3))/deeper
		head -c $size /dev/urandom >$TREE/$((size % 3))/deeper/$size
	done
	touch $TREE/entry-{1..20}
	ln -s 0/deeper $TREE/link
}

start_server() {
	modprobe --all nfsd rpcrdma
	mount -t nfsd nfsd /proc/fs/nfsd
	mkdir -p /run/rpc_pipefs
	mount -t rpc_pipefs pipefs /run/rpc_pipefs
	exportfs -o rw,insecure,no_root_squash,no_subtree_check,fsid=0 $CLIENT:$EXPORT
	nfsdcld
	rpc.mountd --no-nfs-version 3
	rpc.nfsd --no-nfs-version 3 --rdma=$NFS_PORT 2
}

tear_down() {
	! mountpoint --quiet $MOUNT || umount --force --lazy $MOUNT
	rpc.nfsd 0
	exportfs -ua
	pkill --exact 'rpc.mountd|nfsdcld'
	rm -r /run/nfs
	ip_down
}

mount_export() {
	inside ib1 mount -t nfs4 -o proto=rdma,port=$NFS_PORT $SERVER:/ $MOUNT
}

# Mounting anew empties the client's cache, so that the comparison reads from the server.
copy_and_compare() {
	mount_export
	cp -a $TREE $MOUNT
	umount $MOUNT
	diff --recursive --no-dereference $TREE $EXPORT/tree
	mount_export
	diff --recursive --no-dereference $TREE $MOUNT/tree
	umount $MOUNT
}

on_noisy_cable() {
	noisy_cable
	counts softib0:1 corrected_blocks -gt 0 counts softib1:1 corrected_blocks -gt 0 \
		carries softib0 softib1 rc 1250 carries softib1 softib0 rc 1250 copy_and_compare
}

mkdir -p $EXPORT $MOUNT
make_tree
isolate ib1 $CLIENT
trap tear_down EXIT
start_server
test_case 'a file tree copied on a noisy cable compares equal' on_noisy_cable
run_cases
