#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Line coding with AVX2, which real machines choose and emulated ones never do: for processes, in
# softirqs for IPoIB, and in the block layer's contexts for NVMe over Fabrics.
# kernels: stock rt
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/link.sh
. "${0%/*}/../lib/link.sh"
# shellcheck source=../lib/ip.sh
. "${0%/*}/../lib/ip.sh"
# shellcheck source=../lib/storage.sh
. "${0%/*}/../lib/storage.sh"
# shellcheck source=../lib/nvme.sh
. "${0%/*}/../lib/nvme.sh"

limit=180

unknown_level() {
	kernel_logs 'vector is "mmx", but must be' fails 'Invalid argument' tee $CONFIG/vector <<<mmx
	[ "$(<$CONFIG/vector)" = avx2 ]
}

# with_errors COMMAND...: the decoder corrects some meanwhile.
with_errors() {
	counts softib1:1 corrected_blocks -gt 0 "$@"
}

traffic() {
	set_cable "$@"
	with_errors move rc 40
}

disk() {
	set_cable --fec fire --ber 2e-6
	connect
	with_errors check_disk $DISK
	nvme disconnect-all
}

tcp() {
	isolate ib0 $SERVER
	isolate ib1 $CLIENT
	with_errors carries softib0 softib1 ud 256 echo_over_tcp $((1 << 20))
}

chosen=$(<$CONFIG/vector)
trap 'echo "$chosen" >$CONFIG/vector; nvme_down' EXIT
echo avx2 >$CONFIG/vector
test_case 'an unknown level is refused' unknown_level
test_case 'RC with the Fire code' traffic --fec fire --ber 1e-5
test_case 'RC with Reed-Solomon' traffic --speed edr --fec rs528 --ber 1e-5
test_case 'NVMe over Fabrics' disk
test_case 'TCP over IPoIB' tcp
run_cases
