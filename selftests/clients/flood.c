// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Keeps the send queues of many QPs full until it is killed. Prints a line once they are. */
#include "lib/client.h"

#define USAGE "usage: flood write|read|datagram QPS BYTES DEV_A DEV_B"
#define DEPTH 16
#define BATCH 64

int main(int argc, char **argv)
{
	if (argc != 6)
		fail(USAGE);
	const bool reads = !strcmp(argv[1], "read"), datagrams = !strcmp(argv[1], "datagram");
	const uint32_t count = parse_number("QPS", argv[2], 1, 10000);
	const uint32_t bytes = parse_number("BYTES", argv[3], 1, 1 << 30);

	if (!reads && !datagrams && strcmp(argv[1], "write"))
		fail(USAGE);
	device_a = argv[4];
	device_b = argv[5];
	struct pair pair = pair_open((struct shape){ datagrams ? IBV_QPT_UD : IBV_QPT_RC, bytes,
						     DEPTH, count * DEPTH, .timeout = 24 });
	struct ibv_sge sge = sge_at(&pair.a, 0, bytes);
	enum ibv_wr_opcode opcode = datagrams ? IBV_WR_SEND :
				    reads     ? IBV_WR_RDMA_READ :
						IBV_WR_RDMA_WRITE;
	struct ibv_qp *qps[count];
	struct ibv_wc wcs[BATCH];

	for (uint32_t i = 0; i < count; i++) {
		qps[i] = pair.a.qp = qp_create(&pair.a, pair.a.shape.type);
		pair.b.qp = qp_create(&pair.b, pair.b.shape.type);
		pair_connect(&pair);
	}
	for (uint32_t i = 0; i < count * DEPTH; i++)
		post_send(qps[i % count], request(&pair, opcode, i % count, &sge));
	puts("flooding");
	fflush(stdout);
	for (;;) {
		int done = ibv_poll_cq(pair.a.cq, BATCH, wcs);

		for (struct ibv_wc *wc = wcs; wc < wcs + done; wc++) {
			CHECK_EQ(wc->status, IBV_WC_SUCCESS);
			post_send(qps[wc->wr_id], request(&pair, opcode, wc->wr_id, &sge));
		}
	}
}
