// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The benchmarks that perftest lacks. Each prints one number. They connect
 * through rdma_cm, which is the one way that InfiniBand, RoCE and iWARP share.
 */
#include "lib/client.h"

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#define USAGE "usage: measure gather|register|create|connect|memory AMOUNT SERVER_IP CLIENT_IP"
#define DEPTH 64
#define PIECE_BYTES 512
#define MAX_PIECES 32
#define RUN_SECONDS 0.5

static struct rdma_event_channel *client_events, *server_events;
static struct sockaddr_in server_address, client_address;
static struct pair pair;

static struct rdma_cm_id *expect_event(struct rdma_event_channel *channel,
				       enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	CHECK(!rdma_get_cm_event(channel, &event));
	if (event->event != type)
		fail("%s with status %d, not %s", rdma_event_str(event->event), event->status,
		     rdma_event_str(type));
	struct rdma_cm_id *id = event->id;

	CHECK(!rdma_ack_cm_event(event));
	return id;
}

/* The first QP of an end brings the PD, CQ and buffer that all of them share. */
static void add_qp(struct endpoint *end, struct rdma_cm_id *id)
{
	if (!end->context) {
		end->context = id->verbs;
		end->buffer = shared_memory(end->shape.bytes);
		CHECK(end->pd = ibv_alloc_pd(end->context));
		CHECK(end->cq = ibv_create_cq(end->context, DEPTH, NULL, NULL, 0));
		CHECK(end->mr = ibv_reg_mr(end->pd, end->buffer, end->shape.bytes, ACCESS_ALL));
	}
	struct ibv_qp_init_attr_ex init = qp_attributes(end, IBV_QPT_RC);

	CHECK(!rdma_create_qp_ex(id, &init));
	end->qp = id->qp;
}

static void add_connection(void)
{
	struct rdma_conn_param parameters = { .responder_resources = 1,
					      .initiator_depth = 1,
					      .retry_count = 7 };
	struct rdma_cm_id *client, *server;

	CHECK(!rdma_create_id(client_events, &client, NULL, RDMA_PS_TCP));
	CHECK(!rdma_resolve_addr(client, (void *)&client_address, (void *)&server_address,
				 PATIENCE_MS));
	expect_event(client_events, RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK(!rdma_resolve_route(client, PATIENCE_MS));
	expect_event(client_events, RDMA_CM_EVENT_ROUTE_RESOLVED);
	add_qp(&pair.a, client);
	CHECK(!rdma_connect(client, &parameters));
	server = expect_event(server_events, RDMA_CM_EVENT_CONNECT_REQUEST);
	add_qp(&pair.b, server);
	CHECK(!rdma_accept(server, &parameters));
	expect_event(client_events, RDMA_CM_EVENT_ESTABLISHED);
	expect_event(server_events, RDMA_CM_EVENT_ESTABLISHED);
}

static void open_pair(uint32_t sges)
{
	struct rdma_cm_id *listener;

	pair.a.shape = pair.b.shape =
		(struct shape){ .bytes = 2 * MAX_PIECES * PIECE_BYTES, .depth = DEPTH, .sge = sges };
	CHECK(client_events = rdma_create_event_channel());
	CHECK(server_events = rdma_create_event_channel());
	CHECK(!rdma_create_id(server_events, &listener, NULL, RDMA_PS_TCP));
	CHECK(!rdma_bind_addr(listener, (void *)&server_address));
	CHECK(!rdma_listen(listener, 1));
	server_address.sin_port = rdma_get_src_port(listener);
	add_connection();
}

/* Gb/s of RDMA writes, each from this many pieces with gaps between them. */
static double gather(uint64_t pieces)
{
	struct ibv_sge sges[MAX_PIECES];
	uint64_t done = 0;

	open_pair(pieces);
	for (size_t i = 0; i < pieces; i++)
		sges[i] = sge_at(&pair.a, 2 * i * PIECE_BYTES, PIECE_BYTES);
	struct ibv_send_wr wr = request(&pair, IBV_WR_RDMA_WRITE, 0, sges);
	const double start = seconds();

	wr.num_sge = pieces;
	for (int i = 0; i < DEPTH / 2; i++)
		post_send(pair.a.qp, wr);
	/* Reading the clock is slow under emulation. */
	while (++done % DEPTH || seconds() < start + RUN_SECONDS) {
		expect_completion(pair.a.cq, 0, IBV_WC_SUCCESS);
		post_send(pair.a.qp, wr);
	}
	return (done - 1) * pieces * PIECE_BYTES * 8 / (seconds() - start) / 1e9;
}

/* Microseconds to register and deregister this much resident memory. */
static double registration(uint64_t bytes)
{
	const size_t page = getpagesize();
	volatile char *memory = aligned_alloc(page, bytes);
	struct ibv_mr *mr;
	uint64_t done = 0;

	CHECK(memory);
	for (size_t offset = 0; offset < bytes; offset += page)
		memory[offset] = 1;
	open_pair(1);
	const double start = seconds();

	for (; seconds() < start + RUN_SECONDS; done++) {
		CHECK(mr = ibv_reg_mr(pair.a.pd, (void *)memory, bytes, ACCESS_ALL));
		CHECK(!ibv_dereg_mr(mr));
	}
	return (seconds() - start) / done * 1e6;
}

/* Thousands of QPs created in a second. */
static double creation(uint64_t count)
{
	open_pair(1);
	const double start = seconds();

	for (uint64_t i = 0; i < count; i++)
		qp_create(&pair.a, IBV_QPT_RC);
	return count / (seconds() - start) / 1e3;
}

/* Thousands of connections made in a second, one after another, with their QPs. */
static double connection(uint64_t count)
{
	open_pair(1);
	const double start = seconds();

	for (uint64_t i = 0; i < count; i++)
		add_connection();
	return count / (seconds() - start) / 1e3;
}

/* MemFree would leave out the pages that each CPU keeps at hand. */
static double free_kibibytes(void)
{
	FILE *zones = fopen("/proc/zoneinfo", "r");
	double pages, total = 0;
	char line[256];

	CHECK(zones);
	while (fgets(line, sizeof(line), zones))
		if (sscanf(line, " pages free %lf", &pages) == 1 ||
		    sscanf(line, " count: %lf", &pages) == 1)
			total += pages;
	fclose(zones);
	return total * getpagesize() / 1024;
}

/* KiB of the machine's memory for each connected QP. */
static double footprint(uint64_t count)
{
	open_pair(1);
	/* The kernel may still be freeing what the last program held. */
	sleep(1);
	const double before = free_kibibytes();

	for (uint64_t i = 0; i < count; i += 2)
		add_connection();
	return (before - free_kibibytes()) / count;
}

static struct sockaddr_in parse_address(const char *text)
{
	struct sockaddr_in address = { .sin_family = AF_INET };

	if (inet_pton(AF_INET, text, &address.sin_addr) != 1)
		fail("'%s' is not an IPv4 address", text);
	return address;
}

int main(int argc, char **argv)
{
	static const struct job {
		const char *name;
		double (*run)(uint64_t amount);
		uint64_t most;
	} jobs[] = {
		{ "gather", gather, MAX_PIECES }, { "register", registration, 1ull << 40 },
		{ "create", creation, 10000 },	  { "connect", connection, 10000 },
		{ "memory", footprint, 10000 },
	};

	for (const struct job *job = jobs; argc == 5 && job < jobs + ARRAY_SIZE(jobs); job++) {
		if (strcmp(argv[1], job->name))
			continue;
		server_address = parse_address(argv[3]);
		client_address = parse_address(argv[4]);
		printf("%f\n", job->run(parse_number("AMOUNT", argv[2], 1, job->most)));
		return 0;
	}
	fail(USAGE);
}
