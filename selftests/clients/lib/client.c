// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "client.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#define CASE_SECONDS 120

const char *device_a = "softib0", *device_b = "softib1";

void fail(const char *format, ...)
{
	va_list arguments;

	fflush(stdout);
	va_start(arguments, format);
	fputs("# ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
	_exit(1);
}

pid_t spawn(void)
{
	fflush(stdout);
	pid_t child = fork();

	CHECK(child >= 0);
	if (!child)
		CHECK(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	return child;
}

static bool exits_cleanly(pid_t child)
{
	int status;

	CHECK(waitpid(child, &status, 0) > 0);
	if (WIFSIGNALED(status))
		printf("# %s\n",
		       WTERMSIG(status) == SIGALRM ? "timed out" : strsignal(WTERMSIG(status)));
	return !status;
}

void expect_clean_exit(pid_t child)
{
	CHECK(exits_cleanly(child));
}

static bool passes(const struct test_case *test)
{
	pid_t child = spawn();

	if (!child) {
		alarm(CASE_SECONDS);
		test->run();
		exit(0);
	}
	return exits_cleanly(child);
}

int run_cases(int argc, char **argv, const struct test_case *cases, size_t count)
{
	char **rest = argv + 1;
	struct test_case chosen[count];
	int failures = 0;

	if (argc >= 3 && !strcmp(rest[0], "--case")) {
		size_t all = count;

		count = 0;
		for (size_t i = 0; i < all; i++)
			if (strstr(cases[i].name, rest[1]))
				chosen[count++] = cases[i];
		if (!count)
			fail("there is no case %s; a run without --case lists them", rest[1]);
		cases = chosen;
		rest += 2;
	}
	if (rest[0]) {
		if (!rest[1] || rest[2])
			fail("usage: %s [--case TEXT] [DEV_A DEV_B]", argv[0]);
		device_a = rest[0];
		device_b = rest[1];
	}
	printf("KTAP version 1\n1..%zu\n", count);
	for (size_t i = 0; i < count; i++) {
		bool ok = passes(&cases[i]);

		printf("%s %zu %s\n", ok ? "ok" : "not ok", i + 1, cases[i].name);
		failures += !ok;
	}
	return failures != 0;
}

static void *map_zeros(size_t bytes, int sharing)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

void *shared_memory(size_t bytes)
{
	return map_zeros(bytes, MAP_SHARED);
}

double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

uint64_t parse_number(const char *name, const char *text, uint64_t least, uint64_t most)
{
	char *end;

	errno = 0;
	uint64_t value = strtoull(text, &end, 10);

	if (errno || *text < '0' || *text > '9' || *end || value < least || value > most)
		fail("%s is '%s', not a number from %" PRIu64 " to %" PRIu64, name, text, least,
		     most);
	return value;
}

static uint64_t pattern_word(uint64_t seed, size_t offset)
{
	uint64_t word = ((seed + 1) * 0x9e3779b97f4a7c15 + offset) * 0xd6e8feb86659fd93;

	return word ^ word >> 32;
}

void pattern_fill(void *buffer, size_t length, uint64_t seed)
{
	size_t offset = 0;
	uint64_t word;

	for (; word = pattern_word(seed, offset), offset + 8 <= length; offset += 8)
		memcpy((char *)buffer + offset, &word, 8);
	memcpy((char *)buffer + offset, &word, length - offset);
}

void pattern_check(const void *buffer, size_t length, uint64_t seed)
{
	for (size_t offset = 0; offset < length; offset += 8) {
		uint64_t expected = pattern_word(seed, offset), actual = expected;

		if (offset + 8 <= length)
			memcpy(&actual, (const char *)buffer + offset, 8);
		else
			memcpy(&actual, (const char *)buffer + offset, length - offset);
		if (actual != expected)
			fail("wrong data at byte %zu of %zu (pattern %" PRIu64 "): %016" PRIx64
			     ", not %016" PRIx64,
			     offset, length, seed, actual, expected);
	}
}

size_t for_each_ring(void (*visit)(uint64_t *words, size_t count))
{
	FILE *maps = fopen("/proc/self/maps", "r");
	size_t start, end, bytes = 0;
	char line[512];

	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		if (!strstr(line, "/dev/infiniband/uverbs") || !strstr(line, " rw-s "))
			continue;
		CHECK_EQ(sscanf(line, "%zx-%zx", &start, &end), 2);
		if (visit)
			visit((uint64_t *)start, (end - start) / 8);
		bytes += end - start;
	}
	fclose(maps);
	return bytes;
}

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL), **device = devices;

	while (devices && *device && strcmp(ibv_get_device_name(*device), name))
		device++;
	if (!devices || !*device)
		fail("there is no RDMA device %s; ibv_devices lists them", name);
	struct ibv_context *context = ibv_open_device(*device);

	CHECK(context);
	ibv_free_device_list(devices);
	return context;
}

void endpoint_open(struct endpoint *end, const char *device, struct shape shape)
{
	shape.type = shape.type ?: IBV_QPT_RC;
	shape.bytes = shape.bytes ?: 65536;
	shape.depth = shape.depth ?: 64;
	shape.cq_depth = shape.cq_depth ?: 2 * shape.depth;
	shape.sge = shape.sge ?: 1;
	shape.rnr_retry = shape.rnr_retry ?: 7;
	shape.timeout = shape.timeout ?: 14;
	*end = (struct endpoint){ .shape = shape, .context = open_device(device) };
	CHECK(!ibv_query_device(end->context, &end->limits));
	CHECK(!ibv_query_port(end->context, PORT, &end->port));
	if (end->port.state != IBV_PORT_ACTIVE)
		fail("port %d of %s is not active", PORT, device);
	CHECK(end->pd = ibv_alloc_pd(end->context));
	CHECK(end->cq = ibv_create_cq(end->context, shape.cq_depth, NULL, NULL, 0));
	end->buffer = map_zeros(shape.bytes, MAP_PRIVATE);
	CHECK(end->mr = ibv_reg_mr(end->pd, end->buffer, shape.bytes, ACCESS_ALL));
}

uint64_t port_counter(const struct endpoint *end, const char *name)
{
	char path[512];
	uint64_t value;

	snprintf(path, sizeof(path), "%s/ports/%d/hw_counters/%s", end->context->device->ibdev_path,
		 PORT, name);
	FILE *file = fopen(path, "r");

	CHECK(file && fscanf(file, "%" SCNu64, &value) == 1);
	fclose(file);
	return value;
}

void endpoint_add_srq(struct endpoint *end)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = end->shape.depth,
						    .max_sge = end->shape.sge } };

	CHECK(end->srq = ibv_create_srq(end->pd, &init));
}

void endpoint_add_xrc_srq(struct endpoint *end, int fd)
{
	struct ibv_xrcd_init_attr domain = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = fd,
		.oflags = O_CREAT,
	};

	CHECK(end->xrcd = ibv_open_xrcd(end->context, &domain));
	struct ibv_srq_init_attr_ex init = {
		.attr = { .max_wr = end->shape.depth, .max_sge = end->shape.sge },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = end->pd,
		.xrcd = end->xrcd,
		.cq = end->cq,
	};

	CHECK(end->srq = ibv_create_srq_ex(end->context, &init));
	CHECK(!ibv_get_srq_num(end->srq, &end->srq_number));
}

struct ibv_qp_init_attr_ex qp_attributes(const struct endpoint *end, enum ibv_qp_type type)
{
	const struct shape *shape = &end->shape;
	struct ibv_qp_init_attr_ex init = { .qp_type = type };

	if (type == IBV_QPT_XRC_RECV) {
		init.comp_mask = IBV_QP_INIT_ATTR_XRCD;
		init.xrcd = end->xrcd;
		return init;
	}
	init.comp_mask = IBV_QP_INIT_ATTR_PD;
	init.pd = end->pd;
	init.send_cq = end->cq;
	init.cap = (struct ibv_qp_cap){ shape->depth, shape->depth, shape->sge, shape->sge,
					shape->inline_bytes };
	if (type != IBV_QPT_XRC_SEND) {
		init.recv_cq = end->cq;
		init.srq = end->srq;
	}
	return init;
}

struct ibv_qp *qp_create(const struct endpoint *end, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr_ex init = qp_attributes(end, type);
	struct ibv_qp *qp = ibv_create_qp_ex(end->context, &init);

	CHECK(qp);
	return qp;
}

void qp_connect(const struct endpoint *end, struct ibv_qp *qp, uint16_t lid, uint32_t qpn)
{
	int masks[] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT, 0, IBV_QP_SQ_PSN };
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = qp->qp_type == IBV_QPT_UC ? IBV_ACCESS_REMOTE_WRITE :
							       ACCESS_REMOTE,
		.ah_attr = { .dlid = lid, .port_num = PORT },
		.path_mtu = end->port.active_mtu,
		.dest_qp_num = qpn,
		/* Every test crosses the wrap of the PSN. */
		.rq_psn = 0xfffffe,
		.sq_psn = 0xfffffe,
		.max_rd_atomic = end->limits.max_qp_init_rd_atom,
		.max_dest_rd_atomic = end->limits.max_qp_rd_atom,
		.min_rnr_timer = 1,
		.timeout = end->shape.timeout,
		.retry_cnt = 7,
		.rnr_retry = end->shape.rnr_retry,
	};

	if (qp->qp_type == IBV_QPT_UD) {
		masks[0] |= IBV_QP_QKEY;
	} else {
		masks[0] |= IBV_QP_ACCESS_FLAGS;
		masks[1] |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	}
	if (qp->qp_type != IBV_QPT_UD && qp->qp_type != IBV_QPT_UC) {
		masks[1] |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		masks[2] |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			    IBV_QP_MAX_QP_RD_ATOMIC;
	}
	for (size_t step = 0; step < ARRAY_SIZE(masks); step++) {
		attr.qp_state = IBV_QPS_INIT + step;
		CHECK_EQ(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[step]), 0);
	}
}

void qp_set_state(struct ibv_qp *qp, enum ibv_qp_state state)
{
	CHECK_EQ(ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE), 0);
}

struct pair pair_open(struct shape shape)
{
	struct pair pair;
	struct endpoint *a = &pair.a, *b = &pair.b;
	bool xrc = shape.type == IBV_QPT_XRC_SEND;

	endpoint_open(a, device_a, shape);
	endpoint_open(b, device_b, shape);
	if (xrc)
		endpoint_add_xrc_srq(b, -1);
	else if (shape.srq)
		endpoint_add_srq(b);
	a->qp = qp_create(a, a->shape.type);
	b->qp = qp_create(b, xrc ? IBV_QPT_XRC_RECV : b->shape.type);
	if (shape.type == IBV_QPT_UD)
		CHECK(a->ah = ibv_create_ah(a->pd, &(struct ibv_ah_attr){ .dlid = b->port.lid,
									  .port_num = PORT }));
	pair_connect(&pair);
	return pair;
}

void pair_connect(struct pair *pair)
{
	struct endpoint *a = &pair->a, *b = &pair->b;

	qp_set_state(a->qp, IBV_QPS_RESET);
	qp_set_state(b->qp, IBV_QPS_RESET);
	qp_connect(a, a->qp, b->port.lid, b->qp->qp_num);
	qp_connect(b, b->qp, a->port.lid, a->qp->qp_num);
}

struct ibv_sge sge_at(const struct endpoint *end, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)end->buffer + offset, length, end->mr->lkey };
}

struct ibv_send_wr request(const struct pair *pair, enum ibv_wr_opcode opcode, uint64_t id,
			   struct ibv_sge *sge)
{
	const struct endpoint *b = &pair->b;
	struct ibv_send_wr wr = {
		.wr_id = id,
		.opcode = opcode,
		.sg_list = sge,
		.num_sge = sge != NULL,
		.send_flags = IBV_SEND_SIGNALED,
		.qp_type.xrc.remote_srqn = b->srq_number,
	};

	if (pair->a.ah) {
		wr.wr.ud.ah = pair->a.ah;
		wr.wr.ud.remote_qpn = b->qp->qp_num;
		wr.wr.ud.remote_qkey = QKEY;
	} else if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = (uintptr_t)b->buffer;
		wr.wr.atomic.rkey = b->mr->rkey;
	} else {
		wr.wr.rdma.remote_addr = (uintptr_t)b->buffer;
		wr.wr.rdma.rkey = b->mr->rkey;
	}
	return wr;
}

int try_send(struct ibv_qp *qp, struct ibv_send_wr wr)
{
	struct ibv_send_wr *bad = NULL;
	int error = ibv_post_send(qp, &wr, &bad);

	CHECK(!error || bad == &wr);
	return error;
}

int try_recv(const struct endpoint *end, uint64_t id, struct ibv_sge *sges, int count)
{
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = sges, .num_sge = count }, *bad = NULL;
	int error = end->srq ? ibv_post_srq_recv(end->srq, &wr, &bad) :
			       ibv_post_recv(end->qp, &wr, &bad);

	CHECK(!error || bad == &wr);
	return error;
}

void post_send(struct ibv_qp *qp, struct ibv_send_wr wr)
{
	CHECK_EQ(try_send(qp, wr), 0);
}

void post_recv(const struct endpoint *end, uint64_t id, size_t offset, uint32_t length)
{
	struct ibv_sge sge = sge_at(end, offset, length);

	CHECK_EQ(try_recv(end, id, &sge, 1), 0);
}

static bool poll_for(struct ibv_cq *cq, struct ibv_wc *wc, int milliseconds)
{
	double deadline = 0;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, wc))) {
		deadline = deadline ?: seconds() + milliseconds / 1e3;
		if (seconds() > deadline)
			return false;
		sched_yield();
	}
	CHECK_EQ(count, 1);
	return true;
}

struct ibv_wc next_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	if (!poll_for(cq, &wc, PATIENCE_MS))
		fail("no completion on %s in %d ms", ibv_get_device_name(cq->context->device),
		     PATIENCE_MS);
	return wc;
}

struct ibv_wc expect_completion(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc wc = next_completion(cq);

	if (wc.wr_id != id || wc.status != status)
		fail("request %" PRIu64 " completed with '%s'; expected request %" PRIu64
		     " with '%s'",
		     wc.wr_id, ibv_wc_status_str(wc.status), id, ibv_wc_status_str(status));
	return wc;
}

void expect_no_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	if (poll_for(cq, &wc, QUIET_MS))
		fail("request %" PRIu64 " completed unexpectedly, with '%s'", wc.wr_id,
		     ibv_wc_status_str(wc.status));
}

bool await_event(struct ibv_context *context, enum ibv_event_type type, int milliseconds)
{
	struct pollfd events = { .fd = context->async_fd, .events = POLLIN };
	struct ibv_async_event event;

	while (poll(&events, 1, milliseconds) == 1) {
		CHECK(!ibv_get_async_event(context, &event));
		ibv_ack_async_event(&event);
		if (event.event_type == type)
			return true;
	}
	return false;
}

void expect_traffic(struct pair *pair)
{
	static uint64_t id = 1000;
	const uint32_t length = 100;
	struct ibv_sge sge = sge_at(&pair->a, 0, length);

	pattern_fill(pair->a.buffer, length, ++id);
	post_recv(&pair->b, id, 0, length);
	post_send(pair->a.qp, request(pair, IBV_WR_SEND, id, &sge));
	expect_completion(pair->a.cq, id, IBV_WC_SUCCESS);
	CHECK_EQ(expect_completion(pair->b.cq, id, IBV_WC_SUCCESS).byte_len, length);
	pattern_check(pair->b.buffer, length, id);
}
