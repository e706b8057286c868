// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Corners of the verbs that other RDMA devices have got wrong. */
#include "lib/client.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

static struct ibv_qp *open_target(const struct endpoint *end, uint32_t qpn)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = qpn,
		.xrcd = end->xrcd,
		.qp_type = IBV_QPT_XRC_RECV,
	};

	return ibv_open_qp(end->context, &attr);
}

static void xrc_target_outlives_its_creator(void)
{
	struct pair pair;
	struct endpoint *a = &pair.a, *b = &pair.b;
	FILE *domain = tmpfile();
	int created[2], opened[2];
	uint32_t qpn;

	CHECK(domain && !pipe(created) && !pipe(opened));
	endpoint_open(a, device_a, (struct shape){ 0 });
	a->qp = qp_create(a, IBV_QPT_XRC_SEND);
	pid_t creator = spawn();

	endpoint_open(b, device_b, (struct shape){ 0 });
	endpoint_add_xrc_srq(b, fileno(domain));
	if (!creator) {
		b->qp = qp_create(b, IBV_QPT_XRC_RECV);
		qp_connect(b, b->qp, a->port.lid, a->qp->qp_num);
		CHECK_EQ(write(created[1], &b->qp->qp_num, 4), 4);
		CHECK_EQ(read(opened[0], &qpn, 4), 4);
		exit(0);
	}
	close(created[1]);
	CHECK_EQ(read(created[0], &qpn, 4), 4);
	CHECK(b->qp = open_target(b, qpn));
	CHECK_EQ(write(opened[1], &qpn, 4), 4);
	expect_clean_exit(creator);

	qp_connect(a, a->qp, b->port.lid, qpn);
	expect_traffic(&pair);

	CHECK(!ibv_destroy_qp(b->qp));
	CHECK_REFUSED(open_target(b, qpn), EINVAL);
	post_recv(b, 1, 0, 8);
	post_send(a->qp, request(&pair, IBV_WR_SEND, 1, NULL));
	expect_completion(a->cq, 1, IBV_WC_RETRY_EXC_ERR);
}

/* The requester waits as long as the NAK says, which shows what it carried. */
static void xrc_target_takes_a_new_rnr_timer(void)
{
	const struct {
		uint8_t code;
		double seconds;
	} timer = { 31, 0.49152 };
	struct pair pair = pair_open((struct shape){ IBV_QPT_XRC_SEND, .rnr_retry = 1 });
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS, .min_rnr_timer = timer.code };

	CHECK_EQ(ibv_modify_qp(pair.b.qp, &attr, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER), 0);
	double began = seconds();

	post_send(pair.a.qp, request(&pair, IBV_WR_SEND, 1, NULL));
	expect_completion(pair.a.cq, 1, IBV_WC_RNR_RETRY_EXC_ERR);
	CHECK(seconds() - began >= timer.seconds);
}

/* Moves b to Error, and returns how many completions came before its last-WQE event. */
static int fail_responder(struct pair *pair, struct ibv_wc *wc)
{
	struct endpoint *b = &pair->b;

	qp_set_state(b->qp, IBV_QPS_ERR);
	CHECK(await_event(b->context, IBV_EVENT_QP_LAST_WQE_REACHED, PATIENCE_MS));
	int count = ibv_poll_cq(b->cq, 1, wc);

	expect_no_completion(b->cq);
	qp_set_state(b->qp, IBV_QPS_ERR);
	CHECK(!await_event(b->context, IBV_EVENT_QP_LAST_WQE_REACHED, QUIET_MS));
	return count;
}

static void last_wqe_event_when_idle(void)
{
	struct pair pair = pair_open((struct shape){ .srq = true });
	struct ibv_wc wc;

	post_recv(&pair.b, 1, 0, 8);
	CHECK_EQ(fail_responder(&pair, &wc), 0);
	pair_connect(&pair);
	post_send(pair.a.qp, request(&pair, IBV_WR_SEND, 2, NULL));
	expect_completion(pair.b.cq, 1, IBV_WC_SUCCESS);
}

static void *send_whole_buffer(void *argument)
{
	struct pair *pair = argument;
	struct ibv_sge sge = sge_at(&pair->a, 0, pair->a.shape.bytes);

	post_send(pair->a.qp, request(pair, IBV_WR_SEND, 1, &sge));
	return NULL;
}

static void last_wqe_event_in_mid_message(void)
{
	struct pair pair = pair_open((struct shape){ .srq = true, .bytes = 32 << 20 });
	volatile uint8_t *first_byte = pair.b.buffer;
	struct ibv_wc wc = { .status = IBV_WC_SUCCESS };
	pthread_t sender;

	pair.a.buffer[0] = 1;
	/* The message can win the race, and then proves nothing. */
	for (int attempt = 0; attempt < 10 && wc.status == IBV_WC_SUCCESS; attempt++) {
		*first_byte = 0;
		post_recv(&pair.b, 1, 0, pair.b.shape.bytes);
		CHECK(!pthread_create(&sender, NULL, send_whole_buffer, &pair));
		while (!*first_byte)
			usleep(50);
		CHECK_EQ(fail_responder(&pair, &wc), 1);
		CHECK_EQ(wc.wr_id, 1);
		CHECK(!pthread_join(sender, NULL));
		next_completion(pair.a.cq);
		pair_connect(&pair);
	}
	CHECK_EQ(wc.status, IBV_WC_WR_FLUSH_ERR);
	expect_traffic(&pair);
}

static void error_flushes_old_and_new_requests(void)
{
	const uint64_t receives = 64, send_id = 1000;
	struct pair pair = pair_open((struct shape){ .depth = receives + 1 });
	uint64_t received = 0;

	for (uint64_t id = 0; id < receives; id++)
		post_recv(&pair.a, id, 0, 8);
	qp_set_state(pair.a.qp, IBV_QPS_ERR);
	post_send(pair.a.qp, request(&pair, IBV_WR_SEND, send_id, NULL));
	post_recv(&pair.a, receives, 0, 8);
	for (uint64_t i = 0; i < receives + 2; i++) {
		struct ibv_wc wc = next_completion(pair.a.cq);

		CHECK_EQ(wc.status, IBV_WC_WR_FLUSH_ERR);
		CHECK_EQ(wc.qp_num, pair.a.qp->qp_num);
		if (wc.wr_id != send_id)
			CHECK_EQ(wc.wr_id, received++);
	}
	CHECK_EQ(received, receives + 1);
	expect_no_completion(pair.a.cq);
}

static void cq_overrun_overwrites_nothing(void)
{
	struct pair pair = pair_open((struct shape){ .cq_depth = 4 });
	int depth = pair.a.cq->cqe;

	for (int id = 0; id < 2 * depth + 1; id++)
		post_send(pair.a.qp, request(&pair, IBV_WR_RDMA_WRITE, id, NULL));
	/* Arming, unlike polling, takes no entry. */
	CHECK(!ibv_req_notify_cq(pair.a.cq, 0));
	CHECK(await_event(pair.a.context, IBV_EVENT_CQ_ERR, PATIENCE_MS));
	for (int id = 0; id < depth; id++)
		expect_completion(pair.a.cq, id, IBV_WC_SUCCESS);
}

static void large_cqs(void)
{
	struct endpoint end;

	endpoint_open(&end, device_a, (struct shape){ 0 });
	int sizes[] = { 100000, end.limits.max_cqe };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct ibv_cq *cq = ibv_create_cq(end.context, sizes[i], NULL, NULL, 0);

		CHECK(cq && cq->cqe >= sizes[i]);
		CHECK(!ibv_destroy_cq(cq));
	}
	CHECK_REFUSED(ibv_create_cq(end.context, end.limits.max_cqe + 1, NULL, NULL, 0), EINVAL);
}

static struct pair start_endless_rnr(void)
{
	struct pair pair = pair_open((struct shape){ 0 });

	post_send(pair.a.qp, request(&pair, IBV_WR_SEND, 1, NULL));
	expect_no_completion(pair.a.cq);
	return pair;
}

static void endless_rnr_lets_others_run_and_delivers(void)
{
	struct pair stalled = start_endless_rnr(), other = pair_open((struct shape){ 0 });
	const double began = seconds();
	const uint64_t naks = port_counter(&stalled.b, "rnr_naks_sent");

	for (int i = 0; i < 100; i++)
		expect_traffic(&other);
	expect_no_completion(stalled.a.cq);
	const uint64_t tries = port_counter(&stalled.b, "rnr_naks_sent") - naks;

	/* The sender backs off from the 10 us that it was told, and so leaves the CPU alone. */
	CHECK(tries <= 10 + (seconds() - began) / 5e-3);
	post_recv(&stalled.b, 2, 0, 8);
	expect_completion(stalled.b.cq, 2, IBV_WC_SUCCESS);
	expect_completion(stalled.a.cq, 1, IBV_WC_SUCCESS);
}

static void endless_rnr_ends_with_its_process(void)
{
	pid_t sender = spawn();
	int status;

	if (!sender) {
		start_endless_rnr();
		raise(SIGKILL);
	}
	CHECK_EQ(waitpid(sender, &status, 0), sender);
	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	struct pair pair = pair_open((struct shape){ 0 });

	expect_traffic(&pair);
}

static void no_bytes_need_no_key(void)
{
	struct pair pair = pair_open((struct shape){ 0 });
	struct ibv_send_wr wr = { .wr_id = 1, .send_flags = IBV_SEND_SIGNALED };

	wr.opcode = IBV_WR_RDMA_READ;
	post_send(pair.a.qp, wr);
	wr.opcode = IBV_WR_RDMA_WRITE;
	post_send(pair.a.qp, wr);
	wr.send_flags |= IBV_SEND_INLINE;
	post_send(pair.a.qp, wr);
	CHECK_EQ(expect_completion(pair.a.cq, 1, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_READ);
	CHECK_EQ(expect_completion(pair.a.cq, 1, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
	CHECK_EQ(expect_completion(pair.a.cq, 1, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
}

/* A child may not write to the file that its parent opened, so its doorbell takes another route. */
static void forked_child_can_post(void)
{
	struct pair pair = pair_open((struct shape){ 0 });
	pid_t child = spawn();

	if (!child) {
		post_send(pair.a.qp, request(&pair, IBV_WR_RDMA_WRITE, 1, NULL));
		expect_completion(pair.a.cq, 1, IBV_WC_SUCCESS);
		exit(0);
	}
	expect_clean_exit(child);
}

/* ib_uverbs decides who may, and verbs_guards sees it refuse others. */
static void root_uses_a_controlled_qkey(void)
{
	struct pair pair = pair_open((struct shape){ .type = IBV_QPT_UD });
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS, .qkey = 0x80010000 };
	struct ibv_send_wr wr = request(&pair, IBV_WR_SEND, 1, NULL);

	CHECK_EQ(ibv_modify_qp(pair.a.qp, &attr, IBV_QP_STATE | IBV_QP_QKEY), 0);
	CHECK_EQ(ibv_modify_qp(pair.b.qp, &attr, IBV_QP_STATE | IBV_QP_QKEY), 0);
	post_recv(&pair.b, 2, 0, GRH_BYTES);
	wr.wr.ud.remote_qkey = attr.qkey;
	post_send(pair.a.qp, wr);
	expect_completion(pair.b.cq, 2, IBV_WC_SUCCESS);
}

/* InfiniBand has no such opcode. */
static void uc_refuses_send_with_invalidate(void)
{
	struct pair pair = pair_open((struct shape){ .type = IBV_QPT_UC });

	CHECK_EQ(try_send(pair.a.qp, request(&pair, IBV_WR_SEND_WITH_INV, 1, NULL)), EINVAL);
	expect_traffic(&pair);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		TEST_CASE(xrc_target_outlives_its_creator),
		TEST_CASE(xrc_target_takes_a_new_rnr_timer),
		TEST_CASE(last_wqe_event_when_idle),
		TEST_CASE(last_wqe_event_in_mid_message),
		TEST_CASE(error_flushes_old_and_new_requests),
		TEST_CASE(cq_overrun_overwrites_nothing),
		TEST_CASE(large_cqs),
		TEST_CASE(endless_rnr_lets_others_run_and_delivers),
		TEST_CASE(endless_rnr_ends_with_its_process),
		TEST_CASE(no_bytes_need_no_key),
		TEST_CASE(forked_child_can_post),
		TEST_CASE(root_uses_a_controlled_qkey),
		TEST_CASE(uc_refuses_send_with_invalidate),
	};

	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
