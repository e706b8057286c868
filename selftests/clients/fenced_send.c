// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Posts four reads and then a fenced send of the last read's buffer, and checks that the send
 * carries what was read. Only late read responses can show a fence that does not hold.
 */
#include "lib/client.h"

#define READS 4
#define BYTES 1024

static void send_what_was_read(enum ibv_qp_type type)
{
	struct pair pair = pair_open((struct shape){ .type = type });
	struct endpoint *a = &pair.a, *b = &pair.b;
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	post_recv(b, 0, READS * BYTES, BYTES);
	for (int i = 0; i < READS; i++) {
		pattern_fill(b->buffer + i * BYTES, BYTES, i);
		sge = sge_at(a, i * BYTES, BYTES);
		wr = request(&pair, IBV_WR_RDMA_READ, i, &sge);
		wr.wr.rdma.remote_addr += i * BYTES;
		post_send(a->qp, wr);
	}
	wr = request(&pair, IBV_WR_SEND, READS, &sge);
	wr.send_flags |= IBV_SEND_FENCE;
	post_send(a->qp, wr);

	for (int i = 0; i <= READS; i++)
		expect_completion(a->cq, i, IBV_WC_SUCCESS);
	expect_completion(b->cq, 0, IBV_WC_SUCCESS);
	pattern_check(b->buffer + READS * BYTES, BYTES, READS - 1);
}

int main(int argc, char **argv)
{
	if (argc != 2 || (strcmp(argv[1], "rc") && strcmp(argv[1], "xrc")))
		fail("usage: fenced_send rc|xrc");
	send_what_was_read(strcmp(argv[1], "rc") ? IBV_QPT_XRC_SEND : IBV_QPT_RC);
	return 0;
}
