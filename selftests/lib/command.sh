# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# shellcheck shell=bash
#
# Sourced after lib.sh by the selftests of the command itself.
# shellcheck source=fabric.sh
. "${0%/*}/../lib/fabric.sh"
# shellcheck source=link.sh
. "${0%/*}/../lib/link.sh"

cd "$(mktemp -d)" || exit
softib topology star 3 >./star

# Leaves no fabric, opensm or IPoIB for the next selftest.
clean_up() {
	softib down
	pkill -KILL --exact opensm || true
	modprobe --remove ib_ipoib
}
trap clean_up EXIT

# start_with ARGUMENT...: a new fabric, whatever the last case left.
start_with() {
	clean_up
	softib up "$@"
}

# The kernel numbers the devices that it makes, so this changes if the fabric is built again.
identity() {
	configuration
	rdma dev | cut -d ' ' -f 1,2
	pidof opensm
}

# leaves_alone COMMAND...: the same devices, cables and opensm processes run afterwards.
leaves_alone() {
	local before
	before=$(identity)
	"$@"
	diff <(echo "$before") <(identity)
}

# refuses REGEX COMMAND...
refuses() {
	leaves_alone fails "$@"
}

# without PATH COMMAND...: the command finds that folder empty, or that program missing.
without() {
	local hide='mount --bind /dev/null'
	[ ! -d "$1" ] || hide='mount -t tmpfs none'
	unshare --mount sh -c "$hide $1"' && exec "$@"' sh "${@:2}"
}

opensm_has() {
	prints "$1" ps -o args= -p "$(pidof opensm)"
}
