// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Each limit that the device reports works, and one more is refused. */
#include "lib/client.h"

#define MAX_INLINE 512

static struct endpoint open_plain(void)
{
	struct endpoint end;

	endpoint_open(&end, device_a, (struct shape){ 0 });
	return end;
}

static void larger_queues_are_refused(void)
{
	struct endpoint end = open_plain();
	const struct ibv_device_attr *max = &end.limits;
	const struct ibv_qp_cap caps[] = {
		{ max->max_qp_wr + 1, 1, 1, 1, 0 }, { 1, max->max_qp_wr + 1, 1, 1, 0 },
		{ 1, 1, max->max_sge + 1, 1, 0 },   { 1, 1, 1, max->max_sge + 1, 0 },
		{ 1, 1, 1, 1, MAX_INLINE + 1 },
	};
	const struct ibv_srq_attr srqs[] = { { max->max_srq_wr + 1, 1, 0 },
					     { 1, max->max_srq_sge + 1, 0 } };

	for (size_t i = 0; i < ARRAY_SIZE(caps); i++) {
		struct ibv_qp_init_attr_ex init = qp_attributes(&end, IBV_QPT_RC);

		init.cap = caps[i];
		CHECK_REFUSED(ibv_create_qp_ex(end.context, &init), EINVAL);
	}
	for (size_t i = 0; i < ARRAY_SIZE(srqs); i++)
		CHECK_REFUSED(ibv_create_srq(end.pd,
					     &(struct ibv_srq_init_attr){ .attr = srqs[i] }),
			      EINVAL);
}

static void fill_queues(struct shape shape)
{
	struct pair pair = pair_open(shape);

	for (uint32_t id = 0; id < shape.depth; id++)
		post_recv(&pair.b, id, 0, 8);
	CHECK_EQ(try_recv(&pair.b, 0, NULL, 0), ENOMEM);
	for (uint32_t id = 0; id < shape.depth; id++)
		post_send(pair.a.qp, request(&pair, IBV_WR_SEND, id, NULL));
	for (uint32_t id = 0; id < shape.depth; id++)
		expect_completion(pair.b.cq, id, IBV_WC_SUCCESS);
	/* Every send has been carried out, but none has been polled. */
	CHECK_EQ(try_send(pair.a.qp, request(&pair, IBV_WR_SEND, 0, NULL)), ENOMEM);
	for (uint32_t id = 0; id < shape.depth; id++)
		expect_completion(pair.a.cq, id, IBV_WC_SUCCESS);
	expect_traffic(&pair);
}

static void max_qp_wr(void)
{
	fill_queues((struct shape){ .depth = open_plain().limits.max_qp_wr });
}

static void max_srq_wr(void)
{
	fill_queues((struct shape){ .depth = open_plain().limits.max_srq_wr, .srq = true });
}

static void depth_is_exact(void)
{
	fill_queues((struct shape){ .depth = 1 });
	fill_queues((struct shape){ .depth = 5 });
}

/* Both lists run backwards through their buffers, so the message comes out as it went in. */
static void scatter(enum ibv_wr_opcode opcode, struct shape shape)
{
	const uint32_t piece = 301, count = shape.sge;
	struct pair pair = pair_open(shape);
	struct ibv_sge local[count + 1], remote[count + 1];
	struct ibv_send_wr wr = request(&pair, opcode, 1, local);
	bool read = opcode == IBV_WR_RDMA_READ;

	for (uint32_t i = 0; i <= count; i++) {
		size_t offset = piece * (read ? i : (2 * count - 1 - i) % count);

		local[i] = sge_at(&pair.a, offset, piece);
		remote[i] = sge_at(&pair.b, offset, piece);
	}
	pattern_fill((read ? pair.b : pair.a).buffer, count * piece, 1);
	CHECK_EQ(try_recv(&pair.b, 1, remote, count + 1), EINVAL);
	CHECK_EQ(try_recv(&pair.b, 1, remote, count), 0);
	wr.num_sge = count + 1;
	CHECK_EQ(try_send(pair.a.qp, wr), EINVAL);
	wr.num_sge = count;
	post_send(pair.a.qp, wr);
	expect_completion(pair.a.cq, 1, IBV_WC_SUCCESS);
	if (!read)
		expect_completion(pair.b.cq, 1, IBV_WC_SUCCESS);
	pattern_check((read ? pair.a : pair.b).buffer, count * piece, 1);
}

static void max_sge(void)
{
	struct ibv_device_attr max = open_plain().limits;

	scatter(IBV_WR_SEND, (struct shape){ .sge = max.max_sge });
	scatter(IBV_WR_SEND, (struct shape){ .sge = max.max_srq_sge, .srq = true });
	scatter(IBV_WR_RDMA_READ, (struct shape){ .sge = max.max_sge_rd });
}

static void max_inline(void)
{
	struct pair pair = pair_open((struct shape){ .inline_bytes = MAX_INLINE });
	uint8_t bytes[MAX_INLINE + 1];
	struct ibv_sge sge = { (uintptr_t)bytes, sizeof(bytes), 0 };
	struct ibv_send_wr wr = request(&pair, IBV_WR_SEND, 1, &sge);

	pattern_fill(bytes, sizeof(bytes), 1);
	wr.send_flags |= IBV_SEND_INLINE;
	CHECK_EQ(try_send(pair.a.qp, wr), EINVAL);
	sge.length = MAX_INLINE;
	post_send(pair.a.qp, wr);
	/* The send cannot finish before the receive is there, and by then its source is gone. */
	explicit_bzero(bytes, sizeof(bytes));
	post_recv(&pair.b, 1, 0, MAX_INLINE);
	expect_completion(pair.b.cq, 1, IBV_WC_SUCCESS);
	pattern_check(pair.b.buffer, MAX_INLINE, 1);
}

static void max_qp_rd_atom(void)
{
	struct pair pair = pair_open((struct shape){ 0 });
	const int depth = pair.a.limits.max_qp_init_rd_atom;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_SQD,
		.max_rd_atomic = depth + 1,
		.max_dest_rd_atomic = pair.a.limits.max_qp_rd_atom + 1,
	};

	for (int id = 0; id < 2 * depth; id++) {
		struct ibv_sge sge = sge_at(&pair.a, 8 * id, 8);
		struct ibv_send_wr wr = request(&pair, IBV_WR_ATOMIC_FETCH_AND_ADD, id, &sge);

		wr.wr.atomic.compare_add = 1;
		post_send(pair.a.qp, wr);
	}
	for (int id = 0; id < 2 * depth; id++) {
		expect_completion(pair.a.cq, id, IBV_WC_SUCCESS);
		CHECK_EQ(((uint64_t *)pair.a.buffer)[id], id);
	}
	qp_set_state(pair.a.qp, IBV_QPS_SQD);
	CHECK_EQ(ibv_modify_qp(pair.a.qp, &attr, IBV_QP_STATE | IBV_QP_MAX_QP_RD_ATOMIC), EINVAL);
	CHECK_EQ(ibv_modify_qp(pair.a.qp, &attr, IBV_QP_STATE | IBV_QP_MAX_DEST_RD_ATOMIC), EINVAL);
	attr.max_rd_atomic--;
	attr.max_dest_rd_atomic--;
	CHECK_EQ(ibv_modify_qp(pair.a.qp, &attr,
			       IBV_QP_STATE | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC),
		 0);
}

static void longer_message_is_refused(void)
{
	struct endpoint end = open_plain();
	const uint32_t count = end.limits.max_sge, piece = end.port.max_msg_sz / count + 1;
	struct pair pair = pair_open((struct shape){ .sge = count, .bytes = piece });
	struct ibv_sge sges[count];
	struct ibv_send_wr wr = request(&pair, IBV_WR_SEND, 1, sges);

	for (uint32_t i = 0; i < count; i++)
		sges[i] = sge_at(&pair.a, 0, piece);
	wr.num_sge = count;
	post_send(pair.a.qp, wr);
	expect_completion(pair.a.cq, 1, IBV_WC_LOC_LEN_ERR);
}

static void datagram_mtu(void)
{
	struct pair pair = pair_open((struct shape){ .type = IBV_QPT_UD });
	const uint32_t mtu = 128u << pair.a.port.active_mtu;
	struct ibv_sge sge = sge_at(&pair.a, 0, mtu);

	post_recv(&pair.b, 1, 0, 2 * mtu);
	post_send(pair.a.qp, request(&pair, IBV_WR_SEND, 1, &sge));
	expect_completion(pair.a.cq, 1, IBV_WC_SUCCESS);
	CHECK_EQ(expect_completion(pair.b.cq, 1, IBV_WC_SUCCESS).byte_len, GRH_BYTES + mtu);
	sge.length++;
	post_send(pair.a.qp, request(&pair, IBV_WR_SEND, 2, &sge));
	expect_completion(pair.a.cq, 2, IBV_WC_LOC_LEN_ERR);
}

static void max_pkeys(void)
{
	struct endpoint end = open_plain();
	struct ibv_qp *qp = qp_create(&end, IBV_QPT_UD);
	const int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .pkey_index = end.limits.max_pkeys,
				    .port_num = PORT };

	CHECK_EQ(ibv_modify_qp(qp, &attr, mask), EINVAL);
	attr.pkey_index--;
	CHECK_EQ(ibv_modify_qp(qp, &attr, mask), 0);
}

static void max_dm_size(void)
{
	struct pair pair = pair_open((struct shape){ 0 });
	struct ibv_context *context = pair.b.context;
	struct ibv_device_attr_ex max;
	uint8_t tail[64];

	CHECK(!ibv_query_device_ex(context, NULL, &max));
	CHECK_REFUSED(ibv_alloc_dm(context,
				   &(struct ibv_alloc_dm_attr){ .length = max.max_dm_size + 1 }),
		      ENOMEM);
	struct ibv_dm *dm =
		ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){ .length = max.max_dm_size });

	CHECK(dm);
	struct ibv_mr *mr = ibv_reg_dm_mr(pair.b.pd, dm, 0, max.max_dm_size,
					  ACCESS_ALL | IBV_ACCESS_ZERO_BASED);
	struct ibv_sge sge = sge_at(&pair.a, 0, sizeof(tail));
	struct ibv_send_wr wr = request(&pair, IBV_WR_RDMA_WRITE, 1, &sge);

	CHECK(mr);
	wr.wr.rdma.remote_addr = max.max_dm_size - sizeof(tail);
	wr.wr.rdma.rkey = mr->rkey;
	pattern_fill(pair.a.buffer, sizeof(tail), 1);
	post_send(pair.a.qp, wr);
	expect_completion(pair.a.cq, 1, IBV_WC_SUCCESS);
	CHECK(!ibv_memcpy_from_dm(tail, dm, wr.wr.rdma.remote_addr, sizeof(tail)));
	pattern_check(tail, sizeof(tail), 1);
	CHECK_EQ(ibv_memcpy_from_dm(tail, dm, wr.wr.rdma.remote_addr + 4, sizeof(tail)), EINVAL);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		TEST_CASE(larger_queues_are_refused),
		TEST_CASE(max_qp_wr),
		TEST_CASE(max_srq_wr),
		TEST_CASE(depth_is_exact),
		TEST_CASE(max_sge),
		TEST_CASE(max_inline),
		TEST_CASE(max_qp_rd_atom),
		TEST_CASE(longer_message_is_refused),
		TEST_CASE(datagram_mtu),
		TEST_CASE(max_pkeys),
		TEST_CASE(max_dm_size),
	};

	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
