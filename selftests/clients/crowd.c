// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Many RC QPs with the usual timeout, all of whose requests are posted at once.
 * Each device aims at the first, or at every other. Prints the Gb/s of all.
 */
#include "lib/client.h"

#define USAGE "usage: crowd write|read first|all QPS MESSAGES BYTES DEV DEV..."
#define FIRST_DEVICE 6
#define BATCH 64

/* The buffer of each holds its own pattern, and then room for that of each peer. */
static struct endpoint *hosts;
static size_t count, bytes;
static bool reads, aims_at_all;

static bool aims(size_t from, size_t to)
{
	return from != to && (aims_at_all || to == 0);
}

static bool gets_data(size_t sink, size_t source)
{
	return reads ? aims(sink, source) : aims(source, sink);
}

/* Where the data of source goes. With a source of count, the size of the buffer. */
static size_t place(size_t sink, size_t source)
{
	size_t earlier = 1;

	for (size_t i = 0; i < source; i++)
		earlier += gets_data(sink, i);
	return earlier * bytes;
}

static struct ibv_qp *connect_hosts(struct endpoint *from, struct endpoint *to)
{
	struct ibv_qp *requester = qp_create(from, IBV_QPT_RC), *responder = qp_create(to, IBV_QPT_RC);

	qp_connect(from, requester, to->port.lid, responder->qp_num);
	qp_connect(to, responder, from->port.lid, requester->qp_num);
	return requester;
}

static void post(struct ibv_qp *qp, size_t from, size_t to)
{
	struct pair pair = { hosts[from], hosts[to] };
	struct ibv_sge sge = sge_at(&pair.a, reads ? place(from, to) : 0, bytes);
	struct ibv_send_wr wr = request(&pair, reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, 0, &sge);

	wr.wr.rdma.remote_addr += reads ? 0 : place(to, from);
	post_send(qp, wr);
}

static void collect(size_t completions)
{
	struct ibv_wc wcs[BATCH];

	for (size_t host = 0; completions; host = (host + 1) % count) {
		int done = ibv_poll_cq(hosts[host].cq, BATCH, wcs);

		CHECK(done >= 0);
		for (struct ibv_wc *wc = wcs; wc < wcs + done; wc++)
			if (wc->status != IBV_WC_SUCCESS)
				fail("host %zu: %s", host, ibv_wc_status_str(wc->status));
		completions -= done;
	}
}

int main(int argc, char **argv)
{
	if (argc < FIRST_DEVICE + 2)
		fail(USAGE);
	reads = !strcmp(argv[1], "read");
	aims_at_all = !strcmp(argv[2], "all");
	if ((!reads && strcmp(argv[1], "write")) || (!aims_at_all && strcmp(argv[2], "first")))
		fail(USAGE);
	const size_t qps = parse_number("QPS", argv[3], 1, 100000);
	const size_t messages = parse_number("MESSAGES", argv[4], 1, 1000);
	struct flow {
		struct ibv_qp *qp;
		size_t from, to;
	} *flows, *end;

	bytes = parse_number("BYTES", argv[5], 1, 1 << 30);
	count = argc - FIRST_DEVICE;
	CHECK(hosts = calloc(count, sizeof(*hosts)));
	CHECK(end = flows = calloc(count * count * qps, sizeof(*flows)));
	for (size_t i = 0; i < count; i++) {
		endpoint_open(&hosts[i], argv[FIRST_DEVICE + i],
			      (struct shape){ .bytes = place(i, count),
					      .depth = messages,
					      .cq_depth = count * qps * messages });
		/* This spares each QP a mapping, of which a process has 65,530. */
		endpoint_add_srq(&hosts[i]);
		pattern_fill(hosts[i].buffer, bytes, i);
	}
	for (size_t from = 0; from < count; from++)
		for (size_t to = 0; to < count; to++)
			for (size_t i = 0; i < qps && aims(from, to); i++)
				*end++ = (struct flow){ connect_hosts(&hosts[from], &hosts[to]), from, to };

	const size_t requests = (end - flows) * messages;
	const double start = seconds();

	for (size_t i = 0; i < messages; i++)
		for (struct flow *flow = flows; flow < end; flow++)
			post(flow->qp, flow->from, flow->to);
	collect(requests);
	printf("%f\n", requests * bytes * 8 / (seconds() - start) / 1e9);

	for (size_t sink = 0; sink < count; sink++)
		for (size_t source = 0; source < count; source++)
			if (gets_data(sink, source))
				pattern_check(hosts[sink].buffer + place(sink, source), bytes, source);
	return 0;
}
