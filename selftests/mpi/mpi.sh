#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Open MPI over UCX and libfabric, with two ranks on each HCA, and their own test programs.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"
# shellcheck source=../lib/ip.sh
. "${0%/*}/../lib/ip.sh"

readonly SOURCES=${0%/*} PROGRAM=/run/mpi-checked XRC_FIX=/run/libfabric_xrc.so
limit=180

# job VARIABLE FORMAT OPTION...: each rank sets the variable to the format, with 0 or 1 for its %d.
job() {
	# shellcheck disable=SC2016
	prints '^4 ranks agree$' mpirun --allow-run-as-root --oversubscribe -n 4 \
		--mca mpi_yield_when_idle 1 --mca btl self "${@:3}" \
		sh -c 'exec env "$(printf "$1" $((OMPI_COMM_WORLD_RANK % 2)))" "$0"' $PROGRAM "$1=$2"
}

# only TRANSPORT PACKETS COMMAND...: it crosses the cable both ways, and no other connected one does.
only() {
	local other unused=()
	for other in rc xrc; do
		[ $other = "$1" ] || unused+=(counts softib0 "${other}_packets_received" -eq 0)
	done
	"${unused[@]}" carries softib0 softib1 "$1" "$2" carries softib1 softib0 "$1" "$2" "${@:3}"
}

over_ucx() {
	UCX_TLS=$1,self job UCX_NET_DEVICES softib%d:1 \
		--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any
}

with_xrc() {
	FI_PROVIDER='verbs;ofi_rxm' FI_OFI_RXM_USE_SRX=1 FI_VERBS_PREFER_XRC=1 LD_PRELOAD=$XRC_FIX "$@"
}

over_libfabric() {
	job FI_VERBS_IFACE ib%d --mca pml cm --mca mtl ofi
}

ucx_bandwidth() {
	export UCX_TLS=$1
	UCX_NET_DEVICES=softib0:1 ucx_perftest -P 0 -p "$2" &
	wait_for listening "$2" $!
	UCX_NET_DEVICES=softib1:1 ucx_perftest -P 0 -p "$2" 127.0.0.1 -t tag_bw -s 65536 -n 50 -w 1
	wait $!
}

# libfabric_pingpong PORT OPTION...
libfabric_pingpong() {
	FI_VERBS_IFACE=ib0 fi_pingpong -s $SERVER -B "$1" -c -I 10 -S 65536 "${@:2}" &
	wait_for listening "$1" $!
	FI_VERBS_IFACE=ib1 fi_pingpong -s $CLIENT -P "$1" -c -I 10 -S 65536 "${@:2}" 127.0.0.1
	wait $!
}

mpicc -Wall -Wextra -Werror -o $PROGRAM "$SOURCES/checked.c"
cc -Wall -Wextra -Werror -shared -fPIC -o $XRC_FIX "$SOURCES/libfabric_xrc.c" -lrdmacm

# The largest point-to-point and all-to-all transfers alone send 8 times 69 packets each way.
test_case 'Open MPI over UCX rc_verbs' only rc 552 over_ucx rc_verbs,ud_verbs:aux
test_case 'Open MPI over UCX ud_verbs' only ud 552 over_ucx ud_verbs
test_case 'Open MPI over libfabric with XRC' only xrc 552 with_xrc over_libfabric
test_case 'ucx_perftest over rc_verbs' carries softib0 softib1 rc 800 ucx_bandwidth rc_verbs,ud_verbs:aux 13001
test_case 'ucx_perftest over ud_verbs' carries softib0 softib1 ud 800 ucx_bandwidth ud_verbs 13002
test_case 'fi_pingpong over RC' only rc 160 libfabric_pingpong 13003 -p verbs -e msg
test_case 'fi_pingpong over XRC' only xrc 160 with_xrc libfabric_pingpong 13004 -e rdm
run_cases
