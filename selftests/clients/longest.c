// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Repeats a small exchange while it polls, and prints the microseconds that the longest took. */
#include "lib/client.h"

#define USAGE "usage: longest write|rnr COUNT"

static void small_write(struct pair *pair, uint64_t id)
{
	struct ibv_sge sge = sge_at(&pair->a, 0, 64);

	post_send(pair->a.qp, request(pair, IBV_WR_RDMA_WRITE, id, &sge));
	expect_completion(pair->a.cq, id, IBV_WC_SUCCESS);
}

/* The send arrives before its receive, so only the requester's timer can complete it. */
static void early_send(struct pair *pair, uint64_t id)
{
	const uint64_t refusals = port_counter(&pair->b, "rnr_naks_sent");
	const double deadline = seconds() + PATIENCE_MS / 1e3;
	struct ibv_wc wc;

	post_send(pair->a.qp, request(pair, IBV_WR_SEND, id, NULL));
	while (port_counter(&pair->b, "rnr_naks_sent") == refusals)
		CHECK(!ibv_poll_cq(pair->a.cq, 1, &wc) && seconds() < deadline);
	post_recv(&pair->b, id, 0, 64);
	expect_completion(pair->a.cq, id, IBV_WC_SUCCESS);
	expect_completion(pair->b.cq, id, IBV_WC_SUCCESS);
}

int main(int argc, char **argv)
{
	if (argc != 3 || (strcmp(argv[1], "write") && strcmp(argv[1], "rnr")))
		fail(USAGE);
	void (*exchange)(struct pair *, uint64_t) = strcmp(argv[1], "rnr") ? small_write : early_send;
	const uint64_t count = parse_number("COUNT", argv[2], 1, 1 << 30);
	struct pair pair = pair_open((struct shape){ 0 });
	double longest = 0;

	for (uint64_t id = 0; id < count; id++) {
		const double start = seconds();

		exchange(&pair, id);
		const double taken = seconds() - start;

		longest = taken > longest ? taken : longest;
		/* Others get the CPU between exchanges, and not only during them. */
		usleep(1000);
	}
	printf("%f\n", longest * 1e6);
	return 0;
}
