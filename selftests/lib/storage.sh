# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# Sourced after lib.sh by selftests of a disk that softib0 serves to softib1 from $BACKING.

readonly BACKING=/run/disk.img

# write_and_read DISK BLOCK COUNT: random blocks cross the cable to the disk, and back. The look at
# the target's file catches a shift that a write and a read would share.
write_and_read() {
	local data=/run/random bytes=$(($2 * $3))
	head --bytes $bytes /dev/urandom >$data
	carries softib0 softib1 rc $((bytes / 4096)) dd if=$data of="$1" bs="$2" oflag=direct
	cmp --bytes $bytes $data $BACKING
	carries softib1 softib0 rc $((bytes / 4096)) dd if="$1" of=$data.back bs="$2" count="$3" iflag=direct
	cmp $data $data.back
	rm $data $data.back
}

# check_disk DISK: a small write travels with its command, and the target fetches a large one.
check_disk() {
	write_and_read "$1" 4096 16
	write_and_read "$1" 1048576 2
}
