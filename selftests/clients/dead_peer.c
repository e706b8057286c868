// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A send to a QP that never answers fails when its eight tries have had their time. */
#include "lib/client.h"

/* Long enough that no wait for a CPU counts beside it. */
#define ACK_TIMEOUT 18
#define NOMINAL_SECONDS (8 * 4.096e-6 * (1 << ACK_TIMEOUT))

int main(int argc, char **argv)
{
	if (argc != 3)
		fail("usage: dead_peer DEV_A DEV_B");
	device_a = argv[1];
	device_b = argv[2];
	struct pair pair = pair_open((struct shape){ .timeout = ACK_TIMEOUT });
	struct ibv_sge sge = sge_at(&pair.a, 0, 64);

	qp_set_state(pair.b.qp, IBV_QPS_ERR);
	const double start = seconds();

	post_send(pair.a.qp, request(&pair, IBV_WR_SEND, 1, &sge));
	expect_completion(pair.a.cq, 1, IBV_WC_RETRY_EXC_ERR);
	const double waited = seconds() - start;

	printf("%.2f s, for a nominal %.2f s\n", waited, NOMINAL_SECONDS);
	CHECK(waited >= NOMINAL_SECONDS && waited < 2 * NOMINAL_SECONDS);
	return 0;
}
