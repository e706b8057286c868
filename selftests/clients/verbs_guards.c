// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What an unprivileged user gets wrong earns an error, and touches nothing. */
#include "lib/client.h"

#include <grp.h>
#include <rdma/ib_user_verbs.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define NOBODY 65534
#define LENGTH 64
#define QKEY_PRIVILEGED 0x80010000
#define LID_PERMISSIVE 0xffff
#define MAD_BYTES 256
#define STALE_WORD 0x5a5a5a5a5a5a5a5a

enum { PATTERN_A, PATTERN_B };
/* Both their QP numbers and their QP types. */
enum { SMI, GSI };

static struct pair open_marked(enum ibv_qp_type type)
{
	struct pair pair = pair_open((struct shape){ .type = type });

	pattern_fill(pair.a.buffer, pair.a.shape.bytes, PATTERN_A);
	pattern_fill(pair.b.buffer, pair.b.shape.bytes, PATTERN_B);
	return pair;
}

static void expect_untouched(const struct pair *pair)
{
	pattern_check(pair->a.buffer, pair->a.shape.bytes, PATTERN_A);
	pattern_check(pair->b.buffer, pair->b.shape.bytes, PATTERN_B);
}

static void expect_failure(struct pair *pair, struct ibv_send_wr wr, enum ibv_wc_status status)
{
	post_send(pair->a.qp, wr);
	expect_completion(pair->a.cq, wr.wr_id, status);
	expect_untouched(pair);
	pair_connect(pair);
}

static void expect_local_refusal(struct pair *pair, uint64_t addr, uint32_t lkey)
{
	struct ibv_sge sge = { addr, LENGTH, lkey };

	expect_failure(pair, request(pair, IBV_WR_RDMA_WRITE, 1, &sge), IBV_WC_LOC_PROT_ERR);
	expect_failure(pair, request(pair, IBV_WR_RDMA_READ, 2, &sge), IBV_WC_LOC_PROT_ERR);
}

static void expect_remote_refusal(struct pair *pair, uint64_t addr, uint32_t rkey)
{
	struct ibv_sge sge = sge_at(&pair->a, 0, LENGTH);
	struct ibv_send_wr wr = request(pair, IBV_WR_RDMA_WRITE, 3, &sge);

	wr.wr.rdma.remote_addr = addr;
	wr.wr.rdma.rkey = rkey;
	expect_failure(pair, wr, IBV_WC_REM_ACCESS_ERR);
	wr.opcode = IBV_WR_RDMA_READ;
	expect_failure(pair, wr, IBV_WC_REM_ACCESS_ERR);
}

static void expect_keys_refused(struct pair *pair, uint32_t lkey, uint32_t rkey)
{
	expect_local_refusal(pair, (uintptr_t)pair->a.buffer, lkey);
	expect_remote_refusal(pair, (uintptr_t)pair->b.buffer, rkey);
}

static struct ibv_mr *register_again(const struct endpoint *end, struct ibv_pd *pd, int access)
{
	CHECK(pd);
	struct ibv_mr *mr = ibv_reg_mr(pd, end->buffer, end->shape.bytes, access);

	CHECK(mr);
	return mr;
}

static void key_of_another_pd(void)
{
	struct pair pair = open_marked(IBV_QPT_RC);

	expect_keys_refused(
		&pair, register_again(&pair.a, ibv_alloc_pd(pair.a.context), ACCESS_ALL)->lkey,
		register_again(&pair.b, ibv_alloc_pd(pair.b.context), ACCESS_ALL)->rkey);
}

/* To the kernel, a second context is what another process has. */
static void key_of_another_context(void)
{
	struct pair pair = open_marked(IBV_QPT_RC), other = open_marked(IBV_QPT_RC);

	expect_local_refusal(&pair, (uintptr_t)other.a.buffer, other.a.mr->lkey);
	expect_remote_refusal(&pair, (uintptr_t)other.b.buffer, other.b.mr->rkey);
	expect_untouched(&other);
}

static void srq_and_key_of_another_xrc_domain(void)
{
	struct pair pair = open_marked(IBV_QPT_XRC_SEND), other = open_marked(IBV_QPT_XRC_SEND);
	struct ibv_sge sge = sge_at(&pair.a, 0, LENGTH);
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE };

	expect_remote_refusal(&pair, (uintptr_t)other.b.buffer, other.b.mr->rkey);
	post_recv(&other.b, 1, 0, LENGTH);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		post_send(pair.a.qp, request(&other, opcodes[i], 1, &sge));
		enum ibv_wc_status status = next_completion(pair.a.cq).status;

		CHECK(status == IBV_WC_REM_INV_REQ_ERR || status == IBV_WC_REM_ACCESS_ERR);
		pair_connect(&pair);
	}
	expect_no_completion(other.b.cq);
	expect_untouched(&other);
}

/* The key of a region that has gone, and whose place a new one may have taken. */
static uint32_t stale_key_of(const struct endpoint *end)
{
	struct ibv_mr *mr = register_again(end, end->pd, ACCESS_ALL);
	uint32_t key = mr->rkey;

	CHECK(!ibv_dereg_mr(mr));
	register_again(end, end->pd, ACCESS_ALL);
	return key;
}

static void stale_key(void)
{
	struct pair pair = open_marked(IBV_QPT_RC);

	expect_keys_refused(&pair, stale_key_of(&pair.a), stale_key_of(&pair.b));
}

static void key_without_the_right(void)
{
	struct pair pair = open_marked(IBV_QPT_RC);
	struct ibv_sge sge = sge_at(&pair.a, 0, 8);
	struct ibv_send_wr add = request(&pair, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, &sge);

	add.wr.atomic.compare_add = 1;
	add.wr.atomic.rkey = register_again(&pair.b, pair.b.pd, IBV_ACCESS_LOCAL_WRITE)->rkey;
	expect_failure(&pair, add, IBV_WC_REM_ACCESS_ERR);
	expect_remote_refusal(&pair, (uintptr_t)pair.b.buffer, add.wr.atomic.rkey);
	sge.lkey = register_again(&pair.a, pair.a.pd, 0)->lkey;
	expect_failure(&pair, request(&pair, IBV_WR_RDMA_READ, 2, &sge), IBV_WC_LOC_PROT_ERR);
}

/* Keys are handed out in order, so the kernel's are all below those of a new region. */
static void kernel_dma_key(void)
{
	const uint64_t kernel_address = 0xffff888000100000;
	const uint32_t next_key = 1 << 8;
	struct pair pair = open_marked(IBV_QPT_RC);
	struct ibv_send_wr invalidate = request(&pair, IBV_WR_LOCAL_INV, 1, NULL);

	CHECK(register_again(&pair.a, pair.a.pd, 0)->lkey == pair.a.mr->lkey + next_key);
	for (uint32_t key = 0; key < pair.a.mr->lkey; key += next_key) {
		expect_local_refusal(&pair, kernel_address, key);
		invalidate.invalidate_rkey = key;
		expect_failure(&pair, invalidate, IBV_WC_MW_BIND_ERR);
	}
	for (uint32_t key = 0; key < pair.b.mr->rkey; key += next_key)
		expect_remote_refusal(&pair, kernel_address, key);
}

static void range_outside_the_region(void)
{
	struct pair pair = open_marked(IBV_QPT_RC);
	const uint64_t a = (uintptr_t)pair.a.buffer, b = (uintptr_t)pair.b.buffer;
	const uint64_t past_the_end = pair.a.shape.bytes - LENGTH + 1, wraps = -LENGTH / 2;
	const uint64_t addresses[][2] = { { a - 1, b - 1 },
					  { a + past_the_end, b + past_the_end },
					  { wraps, wraps } };

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		expect_local_refusal(&pair, addresses[i][0], pair.a.mr->lkey);
		expect_remote_refusal(&pair, addresses[i][1], pair.b.mr->rkey);
	}
	CHECK(!ibv_reg_mr(pair.a.pd, pair.a.buffer, -a + LENGTH, ACCESS_ALL));
}

/* Runs a uverbs command, which libibverbs would not send, and returns its errno. */
static int command(struct ibv_context *context, uint32_t number, const void *body, size_t size,
		   size_t response_size)
{
	struct ib_uverbs_cmd_hdr header = { number, (sizeof(header) + size) / 4,
					    response_size / 4 };
	uint8_t bytes[sizeof(header) + size];

	memcpy(bytes, &header, sizeof(header));
	memcpy(bytes + sizeof(header), body, size);
	return write(context->cmd_fd, bytes, sizeof(bytes)) < 0 ? errno : 0;
}

/* Rings the doorbell, with one request if there is one. */
static int doorbell(struct ibv_qp *qp, const struct ib_uverbs_send_wr *wr)
{
	struct ib_uverbs_post_send_resp response;
	struct ib_uverbs_post_send post = {
		.response = (uintptr_t)&response,
		.qp_handle = qp->handle,
		.wr_count = wr != NULL,
		.wqe_size = sizeof(*wr),
	};
	uint8_t body[sizeof(post) + sizeof(*wr)];

	memcpy(body, &post, sizeof(post));
	if (wr)
		memcpy(body + sizeof(post), wr, sizeof(*wr));
	return command(qp->context, IB_USER_VERBS_CMD_POST_SEND, body,
		       wr ? sizeof(body) : sizeof(post), sizeof(response));
}

static void request_list_passed_to_the_doorbell(void)
{
	const struct ib_uverbs_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE,
					      .send_flags = IBV_SEND_SIGNALED };
	struct pair pair = open_marked(IBV_QPT_RC);

	CHECK_EQ(doorbell(pair.a.qp, NULL), 0);
	CHECK(doorbell(pair.a.qp, &wr));
	expect_no_completion(pair.a.cq);
	expect_traffic(&pair);
}

/* Small numbers pass for positions, opcodes and counts, and so get further than wild ones. */
static void scribble(uint64_t *words, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t wild = (uint64_t)random() << 33 ^ random();

		words[i] = wild % 4 ? wild % 17 : wild;
	}
}

static void rubbish_in_the_rings(void)
{
	const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_XRC_SEND, IBV_QPT_UC };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct pair pair = open_marked(types[i]);

		for (int round = 0; round < 50; round++) {
			CHECK(for_each_ring(scribble));
			CHECK_EQ(doorbell(pair.a.qp, NULL), 0);
			/* Whatever the engine made of that, these must return. */
			ibv_poll_cq(pair.a.cq, 1, &(struct ibv_wc){ 0 });
			try_recv(&pair.b, 1, NULL, 0);
			pair_connect(&pair);
		}
		expect_untouched(&pair);
		CHECK(!ibv_destroy_qp(pair.a.qp) && !ibv_destroy_qp(pair.b.qp));
	}
	struct pair fresh = pair_open((struct shape){ 0 });

	expect_traffic(&fresh);
}

static void management_qps(void)
{
	struct endpoint end;
	uint64_t response[32];

	endpoint_open(&end, device_a, (struct shape){ 0 });
	struct ib_uverbs_create_qp create = {
		.response = (uintptr_t)response,
		.pd_handle = end.pd->handle,
		.send_cq_handle = end.cq->handle,
		.recv_cq_handle = end.cq->handle,
		.max_send_wr = 1,
		.max_recv_wr = 1,
	};

	for (create.qp_type = SMI; create.qp_type <= IBV_QPT_RC; create.qp_type++)
		CHECK_EQ(command(end.context, IB_USER_VERBS_CMD_CREATE_QP, &create, sizeof(create),
				 sizeof(response)),
			 create.qp_type <= GSI ? EINVAL : 0);
}

/* ib_core's rule, by which a newer provider learns what a kernel lacks. */
static void command_longer_than_the_driver_knows(void)
{
	struct endpoint end;
	struct {
		struct ib_uverbs_alloc_pd_resp core;
		uint32_t unknown;
	} response = { .unknown = 1 };
	uint64_t body[] = { (uintptr_t)&response, 1 };

	endpoint_open(&end, device_a, (struct shape){ 0 });
	CHECK_EQ(command(end.context, IB_USER_VERBS_CMD_ALLOC_PD, body, sizeof(body),
			 sizeof(response)),
		 EOPNOTSUPP);
	body[1] = 0;
	CHECK_EQ(command(end.context, IB_USER_VERBS_CMD_ALLOC_PD, body, sizeof(body),
			 sizeof(response)),
		 0);
	CHECK_EQ(response.unknown, 0);
}

static void privileged_qkey(void)
{
	struct pair pair = open_marked(IBV_QPT_UD);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS, .qkey = QKEY_PRIVILEGED };
	struct ibv_send_wr wr = request(&pair, IBV_WR_SEND, 1, NULL);

	CHECK_EQ(ibv_modify_qp(pair.a.qp, &attr, IBV_QP_STATE | IBV_QP_QKEY), EPERM);
	post_recv(&pair.b, 1, 0, LENGTH);
	wr.wr.ud.remote_qkey = QKEY + 1;
	post_send(pair.a.qp, wr);
	expect_no_completion(pair.b.cq);
	/* It arrives only if the QP's own Q_Key went out in place of the privileged one. */
	wr.wr.ud.remote_qkey = QKEY_PRIVILEGED;
	post_send(pair.a.qp, wr);
	expect_completion(pair.b.cq, 1, IBV_WC_SUCCESS);
}

static void memory_is_charged(void)
{
	const size_t limit = 1 << 20;
	struct endpoint end;

	CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ limit, limit }));
	endpoint_open(&end, device_a, (struct shape){ 0 });
	CHECK_REFUSED(ibv_reg_mr(end.pd, shared_memory(2 * limit), 2 * limit, ACCESS_ALL), ENOMEM);
}

static uint64_t refused_packets(const struct pair *pair, const char *reason)
{
	return port_counter(&pair->a, reason) + port_counter(&pair->b, reason) +
	       port_counter(&pair->a, "dropped_by_port");
}

/* Sends as much as a management packet holds, and waits until one of the HCAs has dropped it. */
static void expect_dropped(struct pair *pair, struct ibv_send_wr wr, const char *reason)
{
	struct ibv_sge sge = sge_at(&pair->a, 0, MAD_BYTES);
	uint64_t before = refused_packets(pair, reason);
	double deadline = seconds() + PATIENCE_MS / 1e3;

	wr.sg_list = &sge;
	wr.num_sge = 1;
	post_send(pair->a.qp, wr);
	expect_completion(pair->a.cq, wr.wr_id, IBV_WC_SUCCESS);
	while (refused_packets(pair, reason) == before)
		CHECK(seconds() < deadline);
}

/* QP0 takes only what comes on VL15, and no service level puts a user's packet there. */
static void management_qps_as_destinations(void)
{
	struct pair pair = open_marked(IBV_QPT_UD), connected = open_marked(IBV_QPT_UC);
	const uint16_t lids[] = { pair.a.port.lid, pair.b.port.lid, LID_PERMISSIVE };
	struct ibv_send_wr wr = request(&pair, IBV_WR_SEND, 1, NULL);

	wr.wr.ud.remote_qpn = GSI;
	wr.wr.ud.remote_qkey = QKEY_PRIVILEGED;
	expect_dropped(&pair, wr, "dropped_bad_qkey");
	wr.wr.ud.remote_qpn = SMI;
	for (size_t i = 0; i < ARRAY_SIZE(lids); i++) {
		struct ibv_ah_attr address = { .dlid = lids[i], .port_num = PORT };

		for (address.sl = 0; address.sl < 16; address.sl++) {
			CHECK(wr.wr.ud.ah = ibv_create_ah(pair.a.pd, &address));
			expect_dropped(&pair, wr, "dropped_malformed");
		}
	}
	qp_set_state(connected.a.qp, IBV_QPS_RESET);
	qp_connect(&connected.a, connected.a.qp, connected.b.port.lid, SMI);
	expect_dropped(&connected, request(&connected, IBV_WR_SEND, 1, NULL), "dropped_malformed");
}

static size_t pinned_bytes(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];
	size_t kib;

	do
		CHECK(status && fgets(line, sizeof(line), status));
	while (sscanf(line, "VmPin: %zu", &kib) != 1);
	fclose(status);
	return kib << 10;
}

/* One of each object whose memory the kernel provides. */
struct queues {
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_dm *dm;
};

/* An object that the kernel refuses is null. Each takes at least 16 bytes for an entry. */
static struct queues create_queues(const struct endpoint *end, uint32_t depth)
{
	struct ibv_qp_init_attr_ex qp = qp_attributes(end, IBV_QPT_RC);
	struct ibv_srq_init_attr srq = { .attr = { depth, 1 } };

	qp.cap.max_recv_wr = depth;
	return (struct queues){
		ibv_create_cq(end->context, depth, NULL, NULL, 0),
		ibv_create_srq(end->pd, &srq),
		ibv_create_qp_ex(end->context, &qp),
		ibv_alloc_dm(end->context, &(struct ibv_alloc_dm_attr){ .length = 16 * depth }),
	};
}

static void destroy_queues(struct queues queues)
{
	CHECK(queues.cq && queues.srq && queues.qp && queues.dm);
	CHECK(!ibv_destroy_cq(queues.cq) && !ibv_destroy_srq(queues.srq));
	CHECK(!ibv_destroy_qp(queues.qp) && !ibv_free_dm(queues.dm));
}

static void queues_are_charged_and_given_back(void)
{
	const uint32_t depth = 4096;
	struct endpoint end;

	endpoint_open(&end, device_a, (struct shape){ 0 });
	const size_t before = pinned_bytes(), limit = before + 16 * depth / 2;

	CHECK_EQ(before, end.shape.bytes + for_each_ring(NULL) - DOORBELL_PAGE_BYTES);
	struct queues queues = create_queues(&end, depth);

	CHECK(!ibv_resize_cq(queues.cq, 2 * depth));
	CHECK_EQ(pinned_bytes(), end.shape.bytes + for_each_ring(NULL) - DOORBELL_PAGE_BYTES);
	destroy_queues(queues);
	CHECK_EQ(pinned_bytes(), before);

	CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ limit, limit }));
	queues = create_queues(&end, depth);
	CHECK(!queues.cq && !queues.srq && !queues.qp && !queues.dm);
	CHECK_EQ(ibv_resize_cq(end.cq, depth), ENOMEM);
	CHECK_EQ(pinned_bytes(), before);
	destroy_queues(create_queues(&end, 1));
}

static void limit_address_space(rlim_t bytes)
{
	CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){ bytes, RLIM_INFINITY }));
}

static void queues_survive_a_ring_that_cannot_be_mapped(void)
{
	const int sent = 4, posted = 8, depth = 4096;
	struct pair pair = pair_open((struct shape){ .srq = true });
	struct ibv_srq_attr larger = { .max_wr = depth, .srq_limit = 1 }, after;
	const size_t pinned = pinned_bytes();

	for (int id = 0; id < posted; id++)
		post_recv(&pair.b, id, 0, 8);
	for (int id = 0; id < sent; id++) {
		post_send(pair.a.qp, request(&pair, IBV_WR_SEND, id, NULL));
		expect_completion(pair.a.cq, id, IBV_WC_SUCCESS);
	}

	limit_address_space(0);
	CHECK_EQ(ibv_resize_cq(pair.b.cq, depth), ENOMEM);
	CHECK_EQ(ibv_modify_srq(pair.b.srq, &larger, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), ENOMEM);
	struct queues queues = create_queues(&pair.b, depth);

	limit_address_space(RLIM_INFINITY);
	CHECK(!queues.cq && !queues.srq && !queues.qp && !queues.dm);
	CHECK_EQ(pinned_bytes(), pinned);
	CHECK_EQ(pair.b.cq->cqe, pair.b.shape.cq_depth);
	CHECK(!ibv_query_srq(pair.b.srq, &after));
	CHECK(after.max_wr == pair.b.shape.depth && after.srq_limit == 0);

	for (int id = sent; id < posted; id++) {
		post_send(pair.a.qp, request(&pair, IBV_WR_SEND, id, NULL));
		expect_completion(pair.a.cq, id, IBV_WC_SUCCESS);
	}
	for (int id = 0; id < posted; id++)
		expect_completion(pair.b.cq, id, IBV_WC_SUCCESS);
	CHECK_EQ(ibv_resize_cq(pair.b.cq, depth), 0);
	CHECK_EQ(pair.b.cq->cqe, depth);
	CHECK_EQ(ibv_modify_srq(pair.b.srq, &larger, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), 0);
	CHECK(!ibv_query_srq(pair.b.srq, &after));
	CHECK(after.max_wr == larger.max_wr && after.srq_limit == 1);
	expect_traffic(&pair);
}

static struct {
	uint8_t *start;
	size_t bytes;
} rings[32];
static size_t ring_count;

static void note_ring(uint64_t *words, size_t count)
{
	CHECK(ring_count < ARRAY_SIZE(rings));
	rings[ring_count].start = (uint8_t *)words;
	rings[ring_count++].bytes = count * sizeof(*words);
}

/* The bytes that can still be reached at the places that note_ring noted. */
static size_t reachable_bytes(void)
{
	size_t bytes = 0;

	for (size_t i = 0; i < ring_count; i++)
		for (size_t offset = 0; offset < rings[i].bytes; offset += 4096)
			if (!madvise(rings[i].start + offset, 4096, MADV_POPULATE_READ))
				bytes += 4096;
	return bytes;
}

/* A child inherits the mappings, and keeps them when its parent destroys the queues. */
static void destroyed_queues_leave_no_pages_behind(void)
{
	struct pair bystander = pair_open((struct shape){ 0 });
	struct endpoint end;
	int destroyed[2];

	endpoint_open(&end, device_a, (struct shape){ 0 });
	const size_t lasting = for_each_ring(NULL);
	struct queues queues = create_queues(&end, 1024);
	const size_t all = for_each_ring(note_ring);

	CHECK(all > lasting && !pipe(destroyed));
	CHECK_EQ(reachable_bytes(), all);
	pid_t keeper = spawn();

	if (!keeper) {
		CHECK_EQ(read(destroyed[0], &(char){ 0 }, 1), 1);
		CHECK_EQ(for_each_ring(NULL), all);
		CHECK_EQ(reachable_bytes(), lasting);
		exit(0);
	}
	CHECK(!ibv_resize_cq(queues.cq, 2048));
	destroy_queues(queues);
	CHECK_EQ(write(destroyed[1], "", 1), 1);
	expect_clean_exit(keeper);
	expect_traffic(&bystander);
}

static void mark(uint64_t *words, size_t count)
{
	memset(words, STALE_WORD & 0xff, count * sizeof(*words));
}

static void expect_no_mark(uint64_t *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		CHECK(words[i] != STALE_WORD);
}

/* The kernel hands out first the pages that it was given back last. */
static void new_queues_hold_nothing_of_old_ones(void)
{
	for (int round = 0; round < 4; round++) {
		struct endpoint end;

		endpoint_open(&end, device_a, (struct shape){ 0 });
		struct queues queues = create_queues(&end, 1024);

		CHECK(for_each_ring(expect_no_mark));
		for_each_ring(mark);
		destroy_queues(queues);
		CHECK(!ibv_destroy_cq(end.cq) && !ibv_close_device(end.context));
	}
}

/* Every process of the HCA reads this page. */
static void poll_hint_cannot_be_written(void)
{
	struct endpoint end;

	endpoint_open(&end, device_a, (struct shape){ 0 });
	const int fd = end.context->cmd_fd;
	void *hint = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0);

	CHECK(hint != MAP_FAILED);
	CHECK(mprotect(hint, 4096, PROT_READ | PROT_WRITE) && errno == EACCES);
	CHECK(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		TEST_CASE(kernel_dma_key),
		TEST_CASE(key_of_another_pd),
		TEST_CASE(key_of_another_context),
		TEST_CASE(srq_and_key_of_another_xrc_domain),
		TEST_CASE(stale_key),
		TEST_CASE(key_without_the_right),
		TEST_CASE(range_outside_the_region),
		TEST_CASE(request_list_passed_to_the_doorbell),
		TEST_CASE(rubbish_in_the_rings),
		TEST_CASE(management_qps),
		TEST_CASE(management_qps_as_destinations),
		TEST_CASE(command_longer_than_the_driver_knows),
		TEST_CASE(privileged_qkey),
		TEST_CASE(memory_is_charged),
		TEST_CASE(queues_are_charged_and_given_back),
		TEST_CASE(queues_survive_a_ring_that_cannot_be_mapped),
		TEST_CASE(destroyed_queues_leave_no_pages_behind),
		TEST_CASE(new_queues_hold_nothing_of_old_ones),
		TEST_CASE(poll_hint_cannot_be_written),
	};

	if (!geteuid())
		CHECK(!setgroups(0, NULL) && !setgid(NOBODY) && !setuid(NOBODY));
	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
