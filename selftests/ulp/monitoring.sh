#!/bin/bash
# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# What monitoring tools read in sysfs.
# kernels: stock
# shellcheck source=../lib.sh
. "${0%/*}/../lib.sh"

readonly DEVICE=/sys/class/infiniband/softib0 EXPORTER_PORT=9100

identity_is_readable() {
	local file
	for file in board_id hca_type hw_rev fw_ver; do
		prints '[[:alnum:]]' cat $DEVICE/$file
	done
}

scrape() {
	printf 'GET /metrics HTTP/1.0\r\n\r\n' | socat -t 60 - TCP:127.0.0.1:$EXPORTER_PORT,shut-none
}

# metric NAME: its value for softib0, from /run/metrics.
metric() {
	awk -v name="node_infiniband_$1{device=\"softib0\"," \
		'index($0, name) == 1 { printf "%d\n", $NF; found = 1 } END { exit !found }' /run/metrics
}

exporter_follows_traffic() {
	local before
	prometheus-node-exporter --web.listen-address 127.0.0.1:$EXPORTER_PORT \
		--collector.disable-defaults --collector.infiniband --web.disable-exporter-metrics &
	wait_for listening $EXPORTER_PORT $!
	scrape >/run/metrics
	prints "^node_infiniband_info.board_id=\"$(<$DEVICE/board_id)\",device=\"softib0\"" cat /run/metrics
	before=$(metric port_data_received_bytes_total)
	carries softib0 softib1 rc 100 pair softib0 softib1 ibv_rc_pingpong --iters 100 --size 4096
	scrape >/run/metrics
	(($(metric port_data_received_bytes_total) - before >= 100 * 4096))
}

test_case "the HCA's board, type and versions are readable" identity_is_readable
test_case 'prometheus-node-exporter counts the bytes of a pingpong' exporter_follows_traffic
run_cases
