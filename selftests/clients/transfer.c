// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Moves messages from one HCA to another, or to itself, and checks every byte.
 * A lost message is a failure, on UC and UD too.
 */
#include "lib/client.h"

#include <endian.h>
#include <getopt.h>
#include <inttypes.h>

#define USAGE                                                                                      \
	"usage: transfer [--transport rc|xrc|uc|ud] [--op send|write|read|atomic|all] [--size N] " \
	"[--count N] [--seed N] DEV_A DEV_B"

/* The most messages, and about the most bytes, in flight. */
#define MAX_WINDOW 64
#define WINDOW_BYTES (2 << 20)

enum op { SEND, WRITE, READ, ATOMIC, ALL };

static const char *const op_names[] = { "send", "write", "read", "atomic", "all" };

static const struct transport {
	const char *name;
	enum ibv_qp_type type;
	enum op last_op;
} transports[] = {
	{ "rc", IBV_QPT_RC, ATOMIC },
	{ "xrc", IBV_QPT_XRC_SEND, ATOMIC },
	{ "uc", IBV_QPT_UC, WRITE },
	{ "ud", IBV_QPT_UD, SEND },
};

struct transfer {
	const struct transport *transport;
	enum op op;
	uint64_t size, count, seed;
	struct pair pair;
	/* Message N uses slot N % window of each buffer. */
	uint64_t window, slot_bytes;
	/* The room for a GRH, before a datagram. */
	uint32_t header;
};

static size_t slot(const struct transfer *t, uint64_t message)
{
	return message % t->window * t->slot_bytes;
}

static uint64_t pattern(const struct transfer *t, enum op op, uint64_t message)
{
	return (t->seed * t->count + message) * ALL + op;
}

/* Each atomic takes the remote word from counter(N) to counter(N + 1). */
static uint64_t counter(const struct transfer *t, uint64_t message)
{
	return t->seed + message * 0x0101010101010101;
}

static void start(struct transfer *t, enum op op, uint64_t message)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND_WITH_IMM,
						      IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ,
						      IBV_WR_ATOMIC_FETCH_AND_ADD };
	struct endpoint *a = &t->pair.a, *b = &t->pair.b;
	size_t offset = slot(t, message);
	struct ibv_sge sge = sge_at(a, offset, op == ATOMIC ? 8 : t->size);
	struct ibv_send_wr wr = request(&t->pair, opcodes[op], message, sge.length ? &sge : NULL);

	if (op == ATOMIC && message % 2) {
		wr.opcode = IBV_WR_ATOMIC_CMP_AND_SWP;
		wr.wr.atomic.compare_add = counter(t, message);
		wr.wr.atomic.swap = counter(t, message + 1);
	} else if (op == ATOMIC) {
		wr.wr.atomic.compare_add = counter(t, message + 1) - counter(t, message);
	} else {
		pattern_fill((op == READ ? b : a)->buffer + offset, t->size,
			     pattern(t, op, message));
	}
	if (op == WRITE || op == READ)
		wr.wr.rdma.remote_addr += offset;
	if (op == SEND || op == WRITE) {
		wr.imm_data = htobe32(message);
		post_recv(b, message, offset, t->slot_bytes);
	}
	post_send(a->qp, wr);
}

static void finish(struct transfer *t, enum op op, uint64_t message)
{
	struct endpoint *a = &t->pair.a, *b = &t->pair.b;
	size_t offset = slot(t, message);

	expect_completion(a->cq, message, IBV_WC_SUCCESS);
	if (op == ATOMIC) {
		CHECK_EQ(*(uint64_t *)(a->buffer + offset), counter(t, message));
	} else if (op == READ) {
		pattern_check(a->buffer + offset, t->size, pattern(t, op, message));
	} else {
		struct ibv_wc wc = expect_completion(b->cq, message, IBV_WC_SUCCESS);

		CHECK(wc.wc_flags & IBV_WC_WITH_IMM);
		if (be32toh(wc.imm_data) != message)
			fail("message %" PRIu32 " arrived in place of message %" PRIu64,
			     be32toh(wc.imm_data), message);
		CHECK_EQ(wc.byte_len, t->header + t->size);
		pattern_check(b->buffer + offset + t->header, t->size, pattern(t, op, message));
	}
}

/* Returns the bytes moved. */
static uint64_t run(struct transfer *t, enum op op)
{
	volatile uint64_t *word = (uint64_t *)t->pair.b.buffer;
	uint64_t started = 0;

	*word = counter(t, 0);
	for (uint64_t finished = 0; finished < t->count; finished++) {
		while (started < t->count && started - finished < t->window)
			start(t, op, started++);
		finish(t, op, finished);
	}
	if (op != ATOMIC)
		return t->count * t->size;
	CHECK_EQ(*word, counter(t, t->count));
	return t->count * 8;
}

static const struct transport *parse_transport(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(transports); i++)
		if (!strcmp(name, transports[i].name))
			return &transports[i];
	fail("--transport is '%s', not rc, xrc, uc or ud", name);
}

static enum op parse_op(const char *name)
{
	for (enum op op = SEND; op <= ALL; op++)
		if (!strcmp(name, op_names[op]))
			return op;
	fail("--op is '%s', not send, write, read, atomic or all", name);
}

static struct transfer parse(int argc, char **argv)
{
	static const struct option options[] = {
		{ "transport", required_argument, NULL, 't' },
		{ "op", required_argument, NULL, 'o' },
		{ "size", required_argument, NULL, 's' },
		{ "count", required_argument, NULL, 'c' },
		{ "seed", required_argument, NULL, 'r' },
		{ 0 },
	};
	struct transfer t = {
		.transport = transports, .op = ALL, .size = UINT64_MAX, .count = 256, .seed = 1
	};

	for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
		if (option == 't')
			t.transport = parse_transport(optarg);
		else if (option == 'o')
			t.op = parse_op(optarg);
		else if (option == 's')
			t.size = parse_number("--size", optarg, 0, 1u << 31);
		else if (option == 'c')
			t.count = parse_number("--count", optarg, 1, UINT32_MAX);
		else if (option == 'r')
			t.seed = parse_number("--seed", optarg, 0, UINT64_MAX);
		else
			fail(USAGE);
	}
	if (argc - optind != 2)
		fail(USAGE);
	if (t.op != ALL && t.op > t.transport->last_op)
		fail("--transport %s has no --op %s", t.transport->name, op_names[t.op]);
	if (t.size == UINT64_MAX)
		t.size = t.transport->type == IBV_QPT_UD ? 2048 : 65536;
	device_a = argv[optind];
	device_b = argv[optind + 1];
	return t;
}

int main(int argc, char **argv)
{
	struct transfer t = parse(argc, argv);
	uint64_t bytes = 0;

	t.header = t.transport->type == IBV_QPT_UD ? GRH_BYTES : 0;
	t.slot_bytes = (t.header + t.size + 7) / 8 * 8 ?: 8;
	t.window = WINDOW_BYTES / t.slot_bytes ?: 1;
	if (t.window > MAX_WINDOW)
		t.window = MAX_WINDOW;
	t.pair = pair_open((struct shape){ t.transport->type, .bytes = t.window * t.slot_bytes,
					   .depth = t.window });
	unsigned int mtu = 128u << t.pair.a.port.active_mtu;

	if (t.header && t.size > mtu)
		fail("--size is %" PRIu64 ", but a datagram holds at most %u bytes", t.size, mtu);
	double began = seconds();

	for (enum op op = SEND; op <= t.transport->last_op; op++)
		if (t.op == ALL || t.op == op)
			bytes += run(&t, op);
	printf("transport=%s op=%s bytes=%" PRIu64 " seconds=%.3f data=intact\n", t.transport->name,
	       op_names[t.op], bytes, seconds() - began);
	return 0;
}
