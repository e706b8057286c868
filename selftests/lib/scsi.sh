# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# Sourced after storage.sh by selftests that export $BACKING through the kernel's SCSI target, LIO.

readonly LIO=/sys/kernel/config/target
readonly BACKSTORE=$LIO/core/fileio_0/disk

# create_lun GROUP: makes the portal group, with the disk as its LUN 0.
create_lun() {
	modprobe --all target_core_file sd_mod
	mkdir -p $BACKSTORE "$1/lun/lun_0"
	echo "fd_dev_name=$BACKING,fd_dev_size=$((16 << 20)),fd_buffered_io=1" >$BACKSTORE/control
	echo 1 >$BACKSTORE/enable
	ln -s $BACKSTORE "$1/lun/lun_0/disk"
}

# remove_lun GROUP: also removes the group, its target and its fabric.
remove_lun() {
	rm "$1/lun/lun_0/disk"
	rmdir "$1/lun/lun_0" "$1" "${1%/*}" "${1%/*/*}" $BACKSTORE ${BACKSTORE%/*}
	rm "$BACKING"
}

# The guest has no SCSI disk of its own.
check_scsi_disk() {
	wait_for test -b /dev/sda
	check_disk /dev/sda
}
