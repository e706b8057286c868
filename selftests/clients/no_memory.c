// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Fails each of a verb's kernel allocations in turn, through fail-nth. The
 * kernel's log and leak detector judge the error paths.
 */
#include "lib/client.h"

#include <fcntl.h>

static struct pair pair;

/* Sets the countdown, and returns what was left of the last one. */
static long fail_nth(long nth)
{
	static int fd = -1;
	char text[24] = { 0 };
	long left;

	if (fd < 0)
		CHECK((fd = open("/proc/thread-self/fail-nth", O_RDWR)) >= 0);
	CHECK(pread(fd, text, sizeof(text) - 1, 0) > 0);
	left = atol(text);
	CHECK(pwrite(fd, text, sprintf(text, "%ld", nth), 0) > 0);
	return left;
}

/*
 * Calls make until it runs out of allocations to fail, and unmake on whatever
 * it makes. The device must work afterwards.
 */
static void exhaust(void *(*make)(void), int (*unmake)(void *))
{
	bool spared = false;
	int refusals = 0;

	pair = pair_open((struct shape){ .srq = true });
	for (long nth = 1; !spared; nth++) {
		void *object;

		fail_nth(nth);
		object = make();
		spared = fail_nth(0) > 0;
		CHECK(object || !spared);
		if (object)
			CHECK(!unmake(object));
		else
			refusals++;
	}
	CHECK(refusals > 0);
	expect_traffic(&pair);
}

#define VERB(name, make, unmake)                     \
	static void *make_##name(void)               \
	{                                            \
		return make;                         \
	}                                            \
	static int unmake_##name(void *object)       \
	{                                            \
		return unmake;                       \
	}                                            \
	static void name(void)                       \
	{                                            \
		exhaust(make_##name, unmake_##name); \
	}

static struct ibv_qp *new_qp(enum ibv_qp_type type)
{
	struct ibv_qp_init_attr_ex attributes = qp_attributes(&pair.a, type);

	return ibv_create_qp_ex(pair.a.context, &attributes);
}

static struct ibv_mr *new_mr(int access)
{
	return ibv_reg_mr(pair.a.pd, pair.a.buffer, pair.a.shape.bytes, access);
}

static struct ibv_xrcd *new_xrcd(void)
{
	struct ibv_xrcd_init_attr attributes = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};

	return ibv_open_xrcd(pair.a.context, &attributes);
}

static struct ibv_srq_init_attr srq_attributes = { .attr = { .max_wr = 8, .max_sge = 1 } };
static struct ibv_ah_attr address = { .dlid = 1, .port_num = PORT };
static struct ibv_alloc_dm_attr dm_attributes = { .length = 64 };

VERB(context, ibv_open_device(pair.a.context->device), ibv_close_device(object))
VERB(pd, ibv_alloc_pd(pair.a.context), ibv_dealloc_pd(object))
VERB(xrcd, new_xrcd(), ibv_close_xrcd(object))
VERB(ah, ibv_create_ah(pair.a.pd, &address), ibv_destroy_ah(object))
VERB(cq, ibv_create_cq(pair.a.context, 8, NULL, NULL, 0), ibv_destroy_cq(object))
VERB(srq, ibv_create_srq(pair.a.pd, &srq_attributes), ibv_destroy_srq(object))
VERB(rc_qp, new_qp(IBV_QPT_RC), ibv_destroy_qp(object))
VERB(xrc_initiator, new_qp(IBV_QPT_XRC_SEND), ibv_destroy_qp(object))
VERB(pinned_mr, new_mr(ACCESS_ALL), ibv_dereg_mr(object))
VERB(on_demand_mr, new_mr(ACCESS_ALL | IBV_ACCESS_ON_DEMAND), ibv_dereg_mr(object))
VERB(window, ibv_alloc_mw(pair.a.pd, IBV_MW_TYPE_2), ibv_dealloc_mw(object))
VERB(device_memory, ibv_alloc_dm(pair.a.context, &dm_attributes), ibv_free_dm(object))
/* The CQ must still carry traffic after each resize that failed. */
VERB(cq_resize, ibv_resize_cq(pair.a.cq, 256) ? NULL : &pair, !object)

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		TEST_CASE(context),	 TEST_CASE(pd),		  TEST_CASE(xrcd),
		TEST_CASE(ah),		 TEST_CASE(cq),		  TEST_CASE(srq),
		TEST_CASE(rc_qp),	 TEST_CASE(xrc_initiator), TEST_CASE(pinned_mr),
		TEST_CASE(on_demand_mr), TEST_CASE(window),	  TEST_CASE(device_memory),
		TEST_CASE(cq_resize),
	};

	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
