// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Every HCA sends a message to every other over RC, and every byte is checked.
 * With --repeat it prints a line for each such round, until SIGTERM.
 */
#include "lib/client.h"

#include <signal.h>

#define LENGTH 2000
/* A second, so that the retries outlast a subnet manager's sweep. */
#define ACK_TIMEOUT 18

struct host {
	struct endpoint end;
	/* One for each other host. */
	struct ibv_qp **qps;
};

static struct host *hosts;
static size_t count;
static volatile sig_atomic_t repeat;

static void finish_round(int signal)
{
	(void)signal;
	repeat = false;
}

static uint64_t pattern(uint64_t round, size_t from, size_t to)
{
	return (round * count + from) * count + to;
}

static void open_hosts(char **devices)
{
	struct shape shape = { .bytes = 2 * count * LENGTH, .depth = count, .timeout = ACK_TIMEOUT };

	CHECK(hosts = calloc(count, sizeof(*hosts)));
	for (size_t i = 0; i < count; i++) {
		struct host *host = &hosts[i];

		endpoint_open(&host->end, devices[i], shape);
		endpoint_add_srq(&host->end);
		host->end.shape.depth = 1;
		CHECK(host->qps = calloc(count, sizeof(*host->qps)));
		for (size_t peer = 0; peer < count; peer++)
			if (peer != i)
				host->qps[peer] = qp_create(&host->end, IBV_QPT_RC);
	}
	for (size_t i = 0; i < count; i++)
		for (size_t peer = 0; peer < count; peer++)
			if (peer != i)
				qp_connect(&hosts[i].end, hosts[i].qps[peer],
					   hosts[peer].end.port.lid, hosts[peer].qps[i]->qp_num);
}

static void send_message(uint64_t round, size_t from, size_t to)
{
	struct endpoint *end = &hosts[from].end;
	size_t offset = (count + to) * LENGTH;
	struct ibv_sge sge = sge_at(end, offset, LENGTH);

	post_recv(&hosts[to].end, from, from * LENGTH, LENGTH);
	pattern_fill(end->buffer + offset, LENGTH, pattern(round, from, to));
	post_send(hosts[from].qps[to], (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_IMM,
							     .imm_data = from,
							     .sg_list = &sge,
							     .num_sge = 1,
							     .send_flags = IBV_SEND_SIGNALED });
}

static void collect(uint64_t round, size_t to)
{
	struct endpoint *end = &hosts[to].end;
	bool heard[count];

	memset(heard, 0, sizeof(heard));
	for (size_t i = 0; i < 2 * (count - 1); i++) {
		struct ibv_wc wc = next_completion(end->cq);

		if (wc.status != IBV_WC_SUCCESS)
			fail("%s: %s", ibv_get_device_name(end->context->device),
			     ibv_wc_status_str(wc.status));
		if (wc.opcode != IBV_WC_RECV)
			continue;
		size_t from = wc.imm_data;

		CHECK(from < count && from != to && !heard[from]);
		heard[from] = true;
		CHECK_EQ(wc.qp_num, hosts[to].qps[from]->qp_num);
		CHECK_EQ(wc.byte_len, LENGTH);
		pattern_check(end->buffer + wc.wr_id * LENGTH, LENGTH, pattern(round, from, to));
	}
}

int main(int argc, char **argv)
{
	size_t round = 0;

	repeat = argc > 1 && !strcmp(argv[1], "--repeat");
	count = argc - 1 - repeat;
	if (count < 2)
		fail("usage: every_pair [--repeat] DEV DEV...");
	open_hosts(argv + argc - count);
	signal(SIGTERM, finish_round);
	do {
		round++;
		for (size_t shift = 1; shift < count; shift++)
			for (size_t from = 0; from < count; from++)
				send_message(round, from, (from + shift) % count);
		for (size_t to = 0; to < count; to++)
			collect(round, to);
		printf("round=%zu messages=%zu data=intact\n", round, count * (count - 1));
		fflush(stdout);
	} while (repeat);
	return 0;
}
