// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Resizes, QP states, events and the extended interfaces. */
#include "lib/client.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#define STREAM 500
#define WINDOW 16

static atomic_int resizes;
static atomic_bool streamed;

static void *resize_queues(void *argument)
{
	struct pair *pair = argument;

	for (; !streamed; resizes++) {
		uint32_t depth = WINDOW + resizes % 3 * 100;

		CHECK_EQ(ibv_resize_cq(pair->a.cq, depth), 0);
		CHECK_EQ(ibv_resize_cq(pair->b.cq, depth), 0);
		CHECK_EQ(ibv_modify_srq(pair->b.srq, &(struct ibv_srq_attr){ .max_wr = depth },
					IBV_SRQ_MAX_WR),
			 0);
	}
	return NULL;
}

static void resize_under_traffic(struct shape shape)
{
	struct pair pair = pair_open(shape);
	pthread_t resizer;

	CHECK(!pthread_create(&resizer, NULL, resize_queues, &pair));
	for (uint64_t first = 0; first < STREAM || resizes < 12; first += WINDOW) {
		for (uint64_t id = first; id < first + WINDOW; id++) {
			post_recv(&pair.b, id, 0, 8);
			post_send(pair.a.qp, request(&pair, IBV_WR_SEND, id, NULL));
		}
		for (uint64_t id = first; id < first + WINDOW; id++) {
			expect_completion(pair.a.cq, id, IBV_WC_SUCCESS);
			expect_completion(pair.b.cq, id, IBV_WC_SUCCESS);
		}
	}
	streamed = true;
	CHECK(!pthread_join(resizer, NULL));
}

static void rc_queues_resize_under_traffic(void)
{
	resize_under_traffic((struct shape){ .srq = true });
}

static void xrc_queues_resize_under_traffic(void)
{
	resize_under_traffic((struct shape){ .type = IBV_QPT_XRC_SEND });
}

static void resize_keeps_room_for_what_is_queued(void)
{
	struct pair pair = pair_open((struct shape){ .srq = true });

	for (int id = 0; id < 8; id++)
		post_recv(&pair.b, id, 0, 8);
	CHECK_EQ(ibv_modify_srq(pair.b.srq, &(struct ibv_srq_attr){ .max_wr = 7 }, IBV_SRQ_MAX_WR),
		 EINVAL);
	for (int id = 0; id < 8; id++) {
		post_send(pair.a.qp, request(&pair, IBV_WR_SEND, id, NULL));
		expect_completion(pair.a.cq, id, IBV_WC_SUCCESS);
	}
	CHECK_EQ(ibv_resize_cq(pair.b.cq, 7), EINVAL);
	CHECK_EQ(ibv_resize_cq(pair.b.cq, 8), 0);
	for (int id = 0; id < 8; id++)
		expect_completion(pair.b.cq, id, IBV_WC_SUCCESS);
}

static void srq_limit_event(void)
{
	struct pair pair = pair_open((struct shape){ .srq = true });
	struct ibv_srq_attr attr = { .srq_limit = 2 };

	for (int id = 0; id < 3; id++)
		post_recv(&pair.b, id, 0, 8);
	CHECK_EQ(ibv_modify_srq(pair.b.srq, &attr, IBV_SRQ_LIMIT), 0);
	for (int id = 0; id < 2; id++) {
		CHECK(!await_event(pair.b.context, IBV_EVENT_SRQ_LIMIT_REACHED, QUIET_MS));
		post_send(pair.a.qp, request(&pair, IBV_WR_SEND, id, NULL));
		expect_completion(pair.b.cq, id, IBV_WC_SUCCESS);
	}
	CHECK(await_event(pair.b.context, IBV_EVENT_SRQ_LIMIT_REACHED, PATIENCE_MS));
	CHECK(!ibv_query_srq(pair.b.srq, &attr));
	CHECK_EQ(attr.srq_limit, 0);
}

static struct ibv_qp_attr query(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr;

	CHECK(!ibv_query_qp(qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){ 0 }));
	return attr;
}

static void sqd_drains_and_holds(void)
{
	struct pair pair = pair_open((struct shape){ 0 });
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };
	uint64_t naks = port_counter(&pair.b, "rnr_naks_sent");

	post_send(pair.a.qp, request(&pair, IBV_WR_SEND, 1, NULL));
	while (port_counter(&pair.b, "rnr_naks_sent") == naks)
		usleep(1000);
	CHECK_EQ(ibv_modify_qp(pair.a.qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
	post_send(pair.a.qp, request(&pair, IBV_WR_RDMA_WRITE, 2, NULL));
	CHECK(query(pair.a.qp).sq_draining);
	post_recv(&pair.b, 1, 0, 8);
	CHECK(await_event(pair.a.context, IBV_EVENT_SQ_DRAINED, PATIENCE_MS));
	expect_completion(pair.a.cq, 1, IBV_WC_SUCCESS);
	expect_no_completion(pair.a.cq);
	qp_set_state(pair.a.qp, IBV_QPS_RTS);
	expect_completion(pair.a.cq, 2, IBV_WC_SUCCESS);
}

static void sqe_flushes_sends_and_recovers(void)
{
	struct pair pair = pair_open((struct shape){ .type = IBV_QPT_UC });
	struct ibv_sge outside = sge_at(&pair.a, pair.a.shape.bytes, 8);

	post_send(pair.a.qp, request(&pair, IBV_WR_SEND, 1, &outside));
	post_send(pair.a.qp, request(&pair, IBV_WR_SEND, 2, NULL));
	expect_completion(pair.a.cq, 1, IBV_WC_LOC_PROT_ERR);
	expect_completion(pair.a.cq, 2, IBV_WC_WR_FLUSH_ERR);
	CHECK_EQ(query(pair.a.qp).qp_state, IBV_QPS_SQE);
	expect_traffic(&(struct pair){ pair.b, pair.a });
	qp_set_state(pair.a.qp, IBV_QPS_RTS);
	expect_traffic(&pair);
}

static void refused_requests_raise_events(void)
{
	const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_XRC_SEND };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct pair pair = pair_open((struct shape){ .type = types[i] });
		struct ibv_sge sge = sge_at(&pair.a, 0, 8);
		struct ibv_send_wr wr = request(&pair, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, &sge);

		wr.wr.atomic.remote_addr += 4;
		post_send(pair.a.qp, wr);
		expect_completion(pair.a.cq, 1, IBV_WC_REM_INV_REQ_ERR);
		CHECK(await_event(pair.b.context, IBV_EVENT_QP_REQ_ERR, PATIENCE_MS));
		pair_connect(&pair);
		wr.wr.atomic.remote_addr -= 12;
		post_send(pair.a.qp, wr);
		expect_completion(pair.a.cq, 1, IBV_WC_REM_ACCESS_ERR);
		CHECK(await_event(pair.b.context, IBV_EVENT_QP_ACCESS_ERR, PATIENCE_MS));
		CHECK_EQ(query(pair.b.qp).qp_state, IBV_QPS_ERR);
	}
}

static void load_alternate_path(struct ibv_qp *qp, uint16_t lid)
{
	struct ibv_qp_attr attr = {
		.path_mig_state = IBV_MIG_REARM,
		.alt_ah_attr = { .dlid = lid, .sl = 1, .port_num = PORT },
		.alt_port_num = PORT,
		.alt_timeout = 14,
	};

	CHECK_EQ(ibv_modify_qp(qp, &attr, IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE), 0);
}

static void peer_follows_a_path_migration(void)
{
	struct pair pair = pair_open((struct shape){ 0 });
	struct ibv_qp_attr attr = { .path_mig_state = IBV_MIG_MIGRATED };

	load_alternate_path(pair.a.qp, pair.b.port.lid);
	load_alternate_path(pair.b.qp, pair.a.port.lid);
	expect_traffic(&pair);
	CHECK_EQ(query(pair.a.qp).path_mig_state, IBV_MIG_ARMED);
	CHECK_EQ(ibv_modify_qp(pair.a.qp, &attr, IBV_QP_PATH_MIG_STATE), 0);
	expect_traffic(&pair);
	CHECK(await_event(pair.b.context, IBV_EVENT_PATH_MIG, PATIENCE_MS));
	CHECK_EQ(query(pair.b.qp).ah_attr.sl, 1);
}

static void only_solicited_messages_wake(void)
{
	struct pair pair = pair_open((struct shape){ 0 });
	struct endpoint *b = &pair.b;
	struct ibv_comp_channel *channel = ibv_create_comp_channel(b->context);
	struct ibv_send_wr wr = request(&pair, IBV_WR_SEND, 1, NULL);

	CHECK(channel);
	struct pollfd woken = { .fd = channel->fd, .events = POLLIN };

	CHECK(b->cq = ibv_create_cq(b->context, 4, NULL, channel, 0));
	b->qp = qp_create(b, IBV_QPT_RC);
	pair_connect(&pair);
	CHECK(!ibv_req_notify_cq(b->cq, true));
	expect_traffic(&pair);
	CHECK_EQ(poll(&woken, 1, QUIET_MS), 0);
	post_recv(b, 1, 0, 8);
	wr.send_flags |= IBV_SEND_SOLICITED;
	post_send(pair.a.qp, wr);
	CHECK_EQ(poll(&woken, 1, PATIENCE_MS), 1);
	expect_completion(b->cq, 1, IBV_WC_SUCCESS);
}

static uint64_t device_clock(struct ibv_context *context)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	CHECK(!ibv_query_rt_values_ex(context, &values));
	return values.raw_clock.tv_nsec;
}

/* Gives a a QP for ibv_wr_*, in a parent domain, and returns its CQ, which has timestamps. */
static struct ibv_cq_ex *extend(struct pair *pair)
{
	struct endpoint *a = &pair->a;
	struct ibv_cq_init_attr_ex cq_init = { .cqe = 4,
					       .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP };
	struct ibv_parent_domain_init_attr parent = {
		.pd = a->pd,
		.td = ibv_alloc_td(a->context, &(struct ibv_td_init_attr){ 0 }),
	};
	struct ibv_cq_ex *cq = ibv_create_cq_ex(a->context, &cq_init);

	CHECK(cq && parent.td);
	a->cq = ibv_cq_ex_to_cq(cq);
	CHECK(a->pd = ibv_alloc_parent_domain(a->context, &parent));
	struct ibv_qp_init_attr_ex init = qp_attributes(a, a->shape.type);

	init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	init.send_ops_flags = IBV_QP_EX_WITH_SEND_WITH_IMM;
	CHECK(a->qp = ibv_create_qp_ex(a->context, &init));
	pair_connect(pair);
	return cq;
}

static void send_through_extended_verbs(enum ibv_qp_type type)
{
	const uint32_t length = 100, immediate = 0x01020304;
	struct pair pair = pair_open((struct shape){ .type = type, .inline_bytes = length });
	struct ibv_cq_ex *cq = extend(&pair);
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(pair.a.qp);
	uint64_t before = device_clock(pair.a.context);

	pattern_fill(pair.a.buffer, length, type);
	post_recv(&pair.b, 1, 0, GRH_BYTES + length);
	ibv_wr_start(qp);
	qp->wr_id = 2;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send_imm(qp, immediate);
	if (type == IBV_QPT_UD)
		ibv_wr_set_ud_addr(qp, pair.a.ah, pair.b.qp->qp_num, QKEY);
	if (type == IBV_QPT_XRC_SEND)
		ibv_wr_set_xrc_srqn(qp, pair.b.srq_number);
	ibv_wr_set_inline_data(qp, pair.a.buffer, length);
	CHECK_EQ(ibv_wr_complete(qp), 0);
	struct ibv_wc wc = expect_completion(pair.b.cq, 1, IBV_WC_SUCCESS);

	CHECK(wc.wc_flags & IBV_WC_WITH_IMM && wc.imm_data == immediate);
	pattern_check(pair.b.buffer + wc.byte_len - length, length, type);
	while (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }))
		usleep(1000);
	uint64_t stamp = ibv_wc_read_completion_ts(cq);

	CHECK(cq->wr_id == 2 && cq->status == IBV_WC_SUCCESS);
	ibv_end_poll(cq);
	CHECK(before <= stamp && stamp <= device_clock(pair.a.context));
}

static void extended_verbs_on_each_transport(void)
{
	const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_XRC_SEND, IBV_QPT_UC, IBV_QPT_UD };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		send_through_extended_verbs(types[i]);
}

#define CANCELLED_ROUNDS 8

/* A thread that is cancelled before its work begins, and so ends at the first cancellation point. */
struct cancelled {
	struct pair *pair;
	void (*work)(struct pair *pair);
	bool finished;
};

static void *work_while_cancelled(void *argument)
{
	struct cancelled *cancelled = argument;

	CHECK(!pthread_cancel(pthread_self()));
	cancelled->work(cancelled->pair);
	cancelled->finished = true;
	pthread_testcancel();
	return NULL;
}

static void expect_no_cancellation_point(void (*work)(struct pair *), struct pair *pair)
{
	struct cancelled cancelled = { .pair = pair, .work = work };
	pthread_t thread;
	void *result;

	CHECK(!pthread_create(&thread, NULL, work_while_cancelled, &cancelled));
	CHECK(!pthread_join(thread, &result));
	CHECK(result == PTHREAD_CANCELED && cancelled.finished);
}

static void post_window(struct pair *pair)
{
	for (int id = 0; id < WINDOW; id++) {
		post_recv(&pair->b, id, 0, 8);
		post_send(pair->a.qp, request(pair, IBV_WR_SEND, id, NULL));
	}
}

/* A stream of posts puts off its last doorbell, which arming or polling then rings. */
static void poll_window(struct pair *pair)
{
	for (int id = 0; id < WINDOW; id++) {
		expect_completion(pair->a.cq, id, IBV_WC_SUCCESS);
		expect_completion(pair->b.cq, id, IBV_WC_SUCCESS);
	}
	CHECK(!ibv_req_notify_cq(pair->a.cq, false));
}

/* A receive rings the doorbell only on a QP in Error. */
static void flush_receive(struct pair *pair)
{
	post_recv(&pair->b, 1, 0, 8);
	expect_completion(pair->b.cq, 1, IBV_WC_WR_FLUSH_ERR);
}

static void queues_outlive_cancelled_threads(void)
{
	struct pair pair = pair_open((struct shape){ 0 });

	for (int round = 0; round < CANCELLED_ROUNDS; round++) {
		expect_no_cancellation_point(post_window, &pair);
		expect_no_cancellation_point(poll_window, &pair);
	}
	expect_traffic(&pair);
	qp_set_state(pair.b.qp, IBV_QPS_ERR);
	expect_no_cancellation_point(flush_receive, &pair);
	pair_connect(&pair);
	expect_traffic(&pair);
}

static void what_is_missing_says_so(void)
{
	struct endpoint end;

	endpoint_open(&end, device_a, (struct shape){ 0 });
	struct ibv_qp_init_attr_ex tso = qp_attributes(&end, IBV_QPT_UD);
	struct ibv_cq_init_attr_ex vlan = { .cqe = 1, .wc_flags = IBV_WC_EX_WITH_CVLAN };
	struct ibv_wq_init_attr wq = { .max_wr = 1, .max_sge = 1, .pd = end.pd, .cq = end.cq };

	tso.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	tso.send_ops_flags = IBV_QP_EX_WITH_TSO;
	CHECK_REFUSED(ibv_create_qp_ex(end.context, &tso), EOPNOTSUPP);
	CHECK_REFUSED(ibv_create_cq_ex(end.context, &vlan), EOPNOTSUPP);
	CHECK_REFUSED(ibv_create_wq(end.context, &wq), EOPNOTSUPP);
	CHECK_REFUSED(ibv_alloc_null_mr(end.pd), EOPNOTSUPP);
	CHECK_REFUSED(ibv_reg_mr(end.pd, end.buffer, 8, ACCESS_ALL | IBV_ACCESS_FLUSH_PERSISTENT),
		      EOPNOTSUPP);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		TEST_CASE(rc_queues_resize_under_traffic),
		TEST_CASE(xrc_queues_resize_under_traffic),
		TEST_CASE(resize_keeps_room_for_what_is_queued),
		TEST_CASE(srq_limit_event),
		TEST_CASE(sqd_drains_and_holds),
		TEST_CASE(sqe_flushes_sends_and_recovers),
		TEST_CASE(refused_requests_raise_events),
		TEST_CASE(peer_follows_a_path_migration),
		TEST_CASE(only_solicited_messages_wake),
		TEST_CASE(extended_verbs_on_each_transport),
		TEST_CASE(queues_outlive_cancelled_threads),
		TEST_CASE(what_is_missing_says_so),
	};

	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
