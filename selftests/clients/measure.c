// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The benchmarks that perftest lacks. Each prints one number. They connect
 * through rdma_cm, which is the one way that InfiniBand, RoCE and iWARP share.
 */
#include "lib/client.h"

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#define USAGE "usage: measure gather|spread|register|create|connect|memory AMOUNT SERVER CLIENT"
#define DEPTH 64
#define PIECE_BYTES 512
#define MAX_PIECES 32
#define MAX_QPS 1000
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
		/* siw refuses a queue at offset SIW_INVAL_UOBJ_KEY, so map 1 MiB over that. */
		if (end->context->device->transport_type == IBV_TRANSPORT_IWARP)
			CHECK(ibv_create_cq(end->context, 1 << 15, NULL, NULL, 0));
		end->buffer = shared_memory(end->shape.bytes);
		CHECK(end->pd = ibv_alloc_pd(end->context));
		CHECK(end->cq = ibv_create_cq(end->context, MAX_QPS, NULL, NULL, 0));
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

/* Writes a second, over QPs that all have some under way. Each gathers pieces that lie apart. */
static double write_rate(size_t count, size_t pieces, uint32_t piece_bytes)
{
	struct ibv_sge sges[MAX_PIECES];
	struct ibv_qp *qps[MAX_QPS];

	open_pair(pieces);
	for (size_t i = 0; i < count; i++) {
		if (i)
			add_connection();
		qps[i] = pair.a.qp;
	}
	for (size_t i = 0; i < pieces; i++)
		sges[i] = sge_at(&pair.a, 2 * i * piece_bytes, piece_bytes);
	struct ibv_send_wr wr = request(&pair, IBV_WR_RDMA_WRITE, 0, sges);
	const size_t window = count > DEPTH / 2 ? count : DEPTH / 2;
	const double start = seconds();
	bool is_over = false;
	uint64_t posted = 0;

	wr.num_sge = pieces;
	for (; posted < window; posted++) {
		wr.wr_id = posted % count;
		post_send(qps[wr.wr_id], wr);
	}
	for (uint64_t done = 0; done < posted; done++) {
		struct ibv_wc wc = next_completion(pair.a.cq);

		CHECK_EQ(wc.status, IBV_WC_SUCCESS);
		/* Reading the clock is slow under emulation. */
		is_over |= done % DEPTH == 0 && seconds() > start + RUN_SECONDS;
		if (is_over)
			continue;
		wr.wr_id = wc.wr_id;
		post_send(qps[wr.wr_id], wr);
		posted++;
	}
	return posted / (seconds() - start);
}

/* Gb/s of writes from this many SGEs. */
static double gather(uint64_t pieces)
{
	return write_rate(1, pieces, PIECE_BYTES) * pieces * PIECE_BYTES * 8 / 1e9;
}

/* Thousands of small writes a second over this many QPs. perftest cannot give siw several. */
static double spread(uint64_t count)
{
	return write_rate(count, 1, 64) / 1e3;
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
		{ "gather", gather, MAX_PIECES },
		{ "spread", spread, MAX_QPS },
		{ "register", registration, 1ull << 40 },
		{ "create", creation, MAX_QPS },
		{ "connect", connection, MAX_QPS },
		{ "memory", footprint, MAX_QPS },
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
