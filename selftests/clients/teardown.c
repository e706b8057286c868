// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Takes objects away while requests that use them are in flight. Whatever is
 * left must complete each of its requests once, in order.
 */
#include "lib/client.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define MESSAGES 32
#define MESSAGE_BYTES 16384
#define UNTOUCHED 0xee

/*
 * Posts sends that wait for receives, and then one receive, so that the rest
 * are certain to be in flight.
 */
static struct pair busy_pair(enum ibv_qp_type type, bool srq)
{
	struct pair pair = pair_open((struct shape){
		.type = type, .srq = srq, .bytes = MESSAGES * MESSAGE_BYTES, .timeout = 1 });
	struct ibv_sge sge = sge_at(&pair.a, 0, MESSAGE_BYTES);

	for (uint64_t id = 0; id < MESSAGES; id++)
		post_send(pair.a.qp, request(&pair, IBV_WR_SEND, id, &sge));
	post_recv(&pair.b, 0, 0, MESSAGE_BYTES);
	expect_completion(pair.b.cq, 0, IBV_WC_SUCCESS);
	return pair;
}

/* Lets some more of the sends through, but not all. */
static void feed(struct pair *pair)
{
	for (uint64_t id = 1; id < MESSAGES / 2; id++)
		post_recv(&pair->b, id, id * MESSAGE_BYTES, MESSAGE_BYTES);
}

/* Some sends succeed, one fails, and the rest are flushed. */
static void expect_failure(struct pair *pair)
{
	bool failed = false;

	for (uint64_t id = 0; id < MESSAGES; id++) {
		struct ibv_wc wc = next_completion(pair->a.cq);

		CHECK_EQ(wc.wr_id, id);
		if (failed)
			CHECK_EQ(wc.status, IBV_WC_WR_FLUSH_ERR);
		failed = wc.status != IBV_WC_SUCCESS;
	}
	CHECK(failed);
	expect_no_completion(pair->a.cq);
}

static void senders_memory(void)
{
	struct pair pair = busy_pair(IBV_QPT_RC, false);

	feed(&pair);
	CHECK(!ibv_dereg_mr(pair.a.mr));
	CHECK(!munmap(pair.a.buffer, pair.a.shape.bytes));
	expect_failure(&pair);
}

static void receivers_memory(void)
{
	struct pair pair = busy_pair(IBV_QPT_RC, false);
	struct ibv_sge stale = sge_at(&pair.b, 0, MESSAGE_BYTES);

	feed(&pair);
	CHECK(!ibv_dereg_mr(pair.b.mr));
	memset(pair.b.buffer, UNTOUCHED, pair.b.shape.bytes);
	CHECK(!try_recv(&pair.b, MESSAGES, &stale, 1));
	expect_failure(&pair);
	for (size_t i = 0; i < pair.b.shape.bytes; i++)
		CHECK_EQ(pair.b.buffer[i], UNTOUCHED);
}

static void receivers_queues(void)
{
	struct pair pair = busy_pair(IBV_QPT_RC, true);

	feed(&pair);
	CHECK_EQ(ibv_destroy_cq(pair.b.cq), EBUSY);
	CHECK_EQ(ibv_destroy_srq(pair.b.srq), EBUSY);
	CHECK(!ibv_destroy_qp(pair.b.qp));
	CHECK(!ibv_destroy_srq(pair.b.srq));
	CHECK(!ibv_destroy_cq(pair.b.cq));
	expect_failure(&pair);
}

/* Nothing pins an XRC SRQ, so it can go while its target QP stays. */
static void xrc_srq(void)
{
	struct pair pair = busy_pair(IBV_QPT_XRC_SEND, false);

	feed(&pair);
	CHECK(!ibv_destroy_srq(pair.b.srq));
	CHECK(!ibv_destroy_cq(pair.b.cq));
	expect_failure(&pair);
}

static void senders_queues(void)
{
	struct pair pair = busy_pair(IBV_QPT_RC, false);

	feed(&pair);
	CHECK(!ibv_destroy_qp(pair.a.qp));
	expect_no_completion(pair.a.cq);
	CHECK(!ibv_destroy_cq(pair.a.cq));
}

/* This removes both devices, so it comes last. */
static void devices_of_a_stopped_process(void)
{
	pid_t child = spawn();
	int status;

	if (!child) {
		struct pair pair = busy_pair(IBV_QPT_RC, false);
		struct ibv_wc wc;

		raise(SIGSTOP);
		CHECK(await_event(pair.a.context, IBV_EVENT_DEVICE_FATAL, PATIENCE_MS));
		CHECK(await_event(pair.b.context, IBV_EVENT_DEVICE_FATAL, PATIENCE_MS));
		/* The rings are still mapped, so using them is harmless. */
		feed(&pair);
		CHECK_EQ(ibv_poll_cq(pair.b.cq, 1, &wc), 0);
		CHECK_REFUSED(ibv_alloc_pd(pair.a.context), EIO);
		exit(0);
	}
	CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	CHECK(!system("softib down"));
	CHECK(access("/sys/module/softib", F_OK));
	CHECK(!kill(child, SIGCONT));
	expect_clean_exit(child);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		TEST_CASE(senders_memory),   TEST_CASE(receivers_memory),
		TEST_CASE(senders_queues),   TEST_CASE(receivers_queues),
		TEST_CASE(xrc_srq),	     TEST_CASE(devices_of_a_stopped_process),
	};

	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
