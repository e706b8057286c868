// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The limits that take the whole device: as many objects of each kind as it
 * reports, and the longest message. No other process may have it open.
 */
#include "lib/client.h"

/* Has one PD, one CQ and one MR. */
static struct endpoint end;

static void open_device(void)
{
	endpoint_open(&end, device_a, (struct shape){ .depth = 1 });
}

/* Makes `count` objects and sees the next refused, but not once there is room again. */
#define EXHAUST(count, make, destroy)                                     \
	do {                                                              \
		typeof(make) last = NULL;                                 \
		for (int made = 0; made < (count); made++)                \
			if (!(last = (make)))                             \
				fail("only %d of %d: %m", made, (count)); \
		CHECK_REFUSED(make, ENOMEM);                              \
		CHECK(!destroy(last) && (make));                          \
	} while (0)

static void max_pd(void)
{
	open_device();
	EXHAUST(end.limits.max_pd - 1, ibv_alloc_pd(end.context), ibv_dealloc_pd);
}

static void max_cq(void)
{
	open_device();
	EXHAUST(end.limits.max_cq - 1, ibv_create_cq(end.context, 1, NULL, NULL, 0),
		ibv_destroy_cq);
}

static void max_qp(void)
{
	open_device();
	struct ibv_qp_init_attr_ex init = qp_attributes(&end, IBV_QPT_RC);

	EXHAUST(end.limits.max_qp, ibv_create_qp_ex(end.context, &init), ibv_destroy_qp);
}

static void max_srq(void)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 1, .max_sge = 1 } };

	open_device();
	EXHAUST(end.limits.max_srq, ibv_create_srq(end.pd, &init), ibv_destroy_srq);
}

static void max_mr(void)
{
	open_device();
	EXHAUST(end.limits.max_mr - 1, ibv_reg_mr(end.pd, end.buffer, 8, 0), ibv_dereg_mr);
}

static void max_mw(void)
{
	open_device();
	EXHAUST(end.limits.max_mw, ibv_alloc_mw(end.pd, IBV_MW_TYPE_1), ibv_dealloc_mw);
}

static void max_ah(void)
{
	struct ibv_ah_attr attr = { .dlid = 1, .port_num = PORT };

	open_device();
	EXHAUST(end.limits.max_ah, ibv_create_ah(end.pd, &attr), ibv_destroy_ah);
}

static int join(int (*verb)(struct ibv_qp *, const union ibv_gid *, uint16_t), struct ibv_qp *qp,
		int group)
{
	union ibv_gid gid = { .raw = { 0xff, [14] = group >> 8, group } };

	return verb(qp, &gid, 0xc000 + group);
}

static void max_mcast(void)
{
	open_device();
	const int groups = end.limits.max_mcast_grp, members = end.limits.max_mcast_qp_attach;
	struct ibv_qp *qps[members + 1];

	CHECK_EQ(groups * members, end.limits.max_total_mcast_qp_attach);
	for (int i = 0; i <= members; i++)
		qps[i] = qp_create(&end, IBV_QPT_UD);
	for (int i = 0; i < groups * members; i++)
		CHECK_EQ(join(ibv_attach_mcast, qps[i % members], i / members), 0);
	CHECK_EQ(join(ibv_attach_mcast, qps[members], 0), ENOMEM);
	CHECK_EQ(join(ibv_attach_mcast, qps[members], groups), ENOMEM);
	for (int i = groups * members; i--;)
		CHECK_EQ(join(ibv_detach_mcast, qps[i % members], i / members), 0);
}

/* Every SGE names the same buffer. */
static void max_msg_sz(void)
{
	open_device();
	const uint32_t count = end.limits.max_sge, piece = end.port.max_msg_sz / count;
	struct ibv_sge from[count], to[count];

	device_b = device_a;
	struct pair pair = pair_open((struct shape){ .sge = count, .bytes = piece });
	struct ibv_send_wr wr = request(&pair, IBV_WR_SEND, 1, from);

	for (uint32_t i = 0; i < count; i++) {
		from[i] = sge_at(&pair.a, 0, piece);
		to[i] = sge_at(&pair.b, 0, piece);
	}
	pattern_fill(pair.a.buffer, piece, 1);
	CHECK_EQ(try_recv(&pair.b, 1, to, count), 0);
	wr.num_sge = count;
	post_send(pair.a.qp, wr);
	struct ibv_wc wc;

	/* This may outlast the usual patience. */
	while (!ibv_poll_cq(pair.b.cq, 1, &wc))
		usleep(10000);
	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	CHECK_EQ(wc.byte_len, end.port.max_msg_sz);
	pattern_check(pair.b.buffer, piece, 1);
	expect_completion(pair.a.cq, 1, IBV_WC_SUCCESS);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		TEST_CASE(max_pd),  TEST_CASE(max_cq),	  TEST_CASE(max_qp),
		TEST_CASE(max_srq), TEST_CASE(max_mr),	  TEST_CASE(max_mw),
		TEST_CASE(max_ah),  TEST_CASE(max_mcast), TEST_CASE(max_msg_sz),
	};

	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
