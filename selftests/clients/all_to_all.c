// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * What XRC is for. Every process on each of two HCAs sends to every process on
 * the other. Over RC that takes a QP for each peer process; over XRC, an
 * initiator and a target for each peer HCA. Both receive through an SRQ.
 */
#include "lib/client.h"

#include <pthread.h>

#define MAX_PROCESSES 64
#define LENGTH 1024
/* A second, since all the processes poll and there are few CPUs. */
#define ACK_TIMEOUT 18

struct member {
	uint16_t lid;
	uint32_t srq_number;
	/* RC: the QP for each peer. XRC: the initiator, then the target. */
	uint32_t qpns[MAX_PROCESSES];
	size_t qps, ring_bytes;
};

/* Shared by all the processes. */
static struct board {
	pthread_barrier_t barrier;
	struct member members[2][MAX_PROCESSES];
} *board;

static size_t processes = 8;

static uint64_t pattern(int from_side, size_t from, size_t to)
{
	return (from_side * processes + from) * processes + to;
}

static void exchange(struct endpoint *end, struct ibv_qp **qps, bool xrc, int side, size_t rank)
{
	bool heard[MAX_PROCESSES] = { false };

	for (size_t peer = 0; peer < processes; peer++) {
		size_t offset = (processes + peer) * LENGTH;
		struct ibv_sge sge = sge_at(end, offset, LENGTH);

		pattern_fill(end->buffer + offset, LENGTH, pattern(side, rank, peer));
		post_send(qps[xrc ? 0 : peer],
			  (struct ibv_send_wr){
				  .opcode = IBV_WR_SEND_WITH_IMM,
				  .imm_data = rank,
				  .sg_list = &sge,
				  .num_sge = 1,
				  .send_flags = IBV_SEND_SIGNALED,
				  .qp_type.xrc.remote_srqn = board->members[!side][peer].srq_number,
			  });
	}
	for (size_t i = 0; i < 2 * processes; i++) {
		struct ibv_wc wc = next_completion(end->cq);

		CHECK_EQ(wc.status, IBV_WC_SUCCESS);
		if (wc.opcode != IBV_WC_RECV)
			continue;
		CHECK(wc.imm_data < processes && !heard[wc.imm_data]);
		heard[wc.imm_data] = true;
		pattern_check(end->buffer + wc.wr_id * LENGTH, LENGTH,
			      pattern(!side, wc.imm_data, rank));
	}
	for (size_t peer = 0; peer < processes; peer++)
		CHECK(heard[peer]);
}

static void take_part(bool xrc, int side, size_t rank, int domain)
{
	struct member *self = &board->members[side][rank], *peers = board->members[!side];
	struct ibv_qp *qps[MAX_PROCESSES];
	struct endpoint end;

	endpoint_open(&end, side ? device_b : device_a,
		      (struct shape){ .depth = MAX_PROCESSES,
				      .bytes = 2 * processes * LENGTH,
				      .timeout = ACK_TIMEOUT });
	if (xrc)
		endpoint_add_xrc_srq(&end, domain);
	else
		endpoint_add_srq(&end);
	self->qps = xrc ? 2 : processes;
	for (size_t i = 0; i < self->qps; i++) {
		qps[i] = qp_create(&end, !xrc ? IBV_QPT_RC :
					 i    ? IBV_QPT_XRC_RECV :
						IBV_QPT_XRC_SEND);
		self->qpns[i] = qps[i]->qp_num;
	}
	for (size_t peer = 0; peer < processes; peer++)
		post_recv(&end, peer, peer * LENGTH, LENGTH);
	self->lid = end.port.lid;
	self->srq_number = end.srq_number;
	self->ring_bytes = for_each_ring(NULL) - DOORBELL_PAGE_BYTES;
	pthread_barrier_wait(&board->barrier);

	for (size_t i = 0; i < self->qps; i++)
		qp_connect(&end, qps[i], peers->lid,
			   xrc ? peers[rank].qpns[!i] : peers[i].qpns[rank]);
	pthread_barrier_wait(&board->barrier);

	exchange(&end, qps, xrc, side, rank);
	pthread_barrier_wait(&board->barrier);
}

static void run(bool xrc)
{
	pthread_barrierattr_t shared;
	size_t qps = 0, ring_bytes = 0;

	board = shared_memory(sizeof(*board));
	CHECK(!pthread_barrierattr_init(&shared) &&
	      !pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED));
	CHECK(!pthread_barrier_init(&board->barrier, &shared, 2 * processes));
	for (int side = 0; side < 2; side++) {
		FILE *domain = tmpfile();

		CHECK(domain);
		for (size_t rank = 0; rank < processes; rank++) {
			if (!spawn()) {
				take_part(xrc, side, rank, fileno(domain));
				exit(0);
			}
		}
	}
	for (size_t i = 0; i < 2 * processes; i++)
		expect_clean_exit(-1);
	for (size_t rank = 0; rank < processes; rank++) {
		qps += board->members[0][rank].qps;
		ring_bytes += board->members[0][rank].ring_bytes;
	}
	printf("# %s, for each HCA: processes=%zu qps=%zu ring_kib=%zu\n", xrc ? "XRC" : "RC",
	       processes, qps, ring_bytes / 1024);
}

static void over_rc(void)
{
	run(false);
}

static void over_xrc(void)
{
	run(true);
}

/* all_to_all [--processes N] [--case TEXT] [DEV_A DEV_B] */
int main(int argc, char **argv)
{
	static const struct test_case cases[] = { TEST_CASE(over_rc), TEST_CASE(over_xrc) };

	if (argc >= 3 && !strcmp(argv[1], "--processes")) {
		processes = parse_number(argv[1], argv[2], 1, MAX_PROCESSES);
		argv[2] = argv[0];
		argc -= 2;
		argv += 2;
	}
	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
