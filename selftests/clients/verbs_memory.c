// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Each kind of memory carries exact bytes, and may go away under traffic. */
#include "lib/client.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#define BYTES (256 << 10)
#define HUGE_PAGE (2 << 20)
#define ON_DEMAND (ACCESS_ALL | IBV_ACCESS_ON_DEMAND)

/* A second for each try, since a page fault may have to wait for a CPU. */
#define ACK_TIMEOUT 18

struct remote {
	uint64_t addr;
	uint32_t rkey;
};

static struct pair open_pair(enum ibv_qp_type type)
{
	return pair_open((struct shape){ .type = type, .bytes = BYTES, .timeout = ACK_TIMEOUT });
}

static struct remote buffer_of(const struct endpoint *end)
{
	return (struct remote){ (uintptr_t)end->buffer, end->mr->rkey };
}

static void *map(void *place, size_t bytes, int flags)
{
	void *memory = mmap(place, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

/* Replaces an endpoint's region by one of `bytes` at `start`. */
static void register_anew(struct endpoint *end, void *start, size_t bytes, int access)
{
	CHECK(!ibv_dereg_mr(end->mr));
	CHECK(end->mr = ibv_reg_mr(end->pd, start, bytes, access));
}

static enum ibv_wc_status move(struct pair *pair, enum ibv_wr_opcode opcode, struct remote remote,
			       uint32_t length)
{
	struct ibv_sge sge = sge_at(&pair->a, 0, length);
	struct ibv_send_wr wr = request(pair, opcode, 1, &sge);

	wr.wr.rdma.remote_addr = remote.addr;
	wr.wr.rdma.rkey = remote.rkey;
	post_send(pair->a.qp, wr);
	return next_completion(pair->a.cq).status;
}

/* Writes a new pattern and reads it back. Returns its seed. */
static uint64_t round_trip(struct pair *pair, struct remote remote, uint32_t length)
{
	static uint64_t seed;

	pattern_fill(pair->a.buffer, length, ++seed);
	CHECK_EQ(move(pair, IBV_WR_RDMA_WRITE, remote, length), IBV_WC_SUCCESS);
	memset(pair->a.buffer, 0, length);
	CHECK_EQ(move(pair, IBV_WR_RDMA_READ, remote, length), IBV_WC_SUCCESS);
	pattern_check(pair->a.buffer, length, seed);
	return seed;
}

static void expect_reaches(struct pair *pair, struct remote remote, void *bytes, uint32_t length)
{
	pattern_check(bytes, length, round_trip(pair, remote, length));
}

static void expect_buffer_works(struct pair *pair)
{
	expect_reaches(pair, buffer_of(&pair->b), pair->b.buffer, BYTES);
}

static void expect_refused(struct pair *pair, struct remote remote, uint32_t length)
{
	CHECK_EQ(move(pair, IBV_WR_RDMA_WRITE, remote, length), IBV_WC_REM_ACCESS_ERR);
	pair_connect(pair);
}

/* A thread that runs a step over and over. */
static struct {
	pthread_t thread;
	atomic_int rounds;
	atomic_bool stop;
	void (*step)(struct pair *pair);
} background;

static void *repeat(void *pair)
{
	for (; !background.stop; background.rounds++)
		background.step(pair);
	return NULL;
}

static void start_background(void (*step)(struct pair *pair), struct pair *pair)
{
	background.step = step;
	background.stop = false;
	CHECK(!pthread_create(&background.thread, NULL, repeat, pair));
}

static void await_rounds(int count)
{
	for (int goal = background.rounds + count; background.rounds < goal;)
		usleep(100);
}

static void stop_background(void)
{
	background.stop = true;
	CHECK(!pthread_join(background.thread, NULL));
}

static struct remote doomed;
static atomic_bool refused;

static void write_until_refused(struct pair *pair)
{
	if (refused)
		return;
	enum ibv_wc_status status = move(pair, IBV_WR_RDMA_WRITE, doomed, BYTES);

	if (status != IBV_WC_SUCCESS) {
		CHECK_EQ(status, IBV_WC_REM_ACCESS_ERR);
		refused = true;
	}
}

static void withdraw_under_traffic(struct pair *pair, void (*withdraw)(struct endpoint *end))
{
	doomed = buffer_of(&pair->b);
	start_background(write_until_refused, pair);
	await_rounds(3);
	CHECK(!refused);
	withdraw(&pair->b);
	await_rounds(2);
	stop_background();
	CHECK(refused);
	pair_connect(pair);
}

static struct pair open_on_demand(enum ibv_qp_type type, bool implicit)
{
	struct pair pair = open_pair(type);
	size_t bytes = implicit ? pair.a.limits.max_mr_size : BYTES;

	register_anew(&pair.a, implicit ? NULL : pair.a.buffer, bytes, ON_DEMAND);
	register_anew(&pair.b, implicit ? NULL : pair.b.buffer, bytes, ON_DEMAND);
	return pair;
}

static void discard(struct pair *pair)
{
	CHECK(!madvise(pair->a.buffer, BYTES, MADV_DONTNEED));
	CHECK(!madvise(pair->b.buffer, BYTES, MADV_DONTNEED));
}

static void page_on_demand(enum ibv_qp_type type, bool implicit)
{
	struct pair pair = open_on_demand(type, implicit);
	struct ibv_sge sge = sge_at(&pair.a, 0, 8);
	struct ibv_send_wr add = request(&pair, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, &sge);
	uint64_t faults = port_counter(&pair.b, "page_faults");

	expect_buffer_works(&pair);
	CHECK(port_counter(&pair.b, "page_faults") > faults);

	/* The old pages have left both ends, so only zeros can come back. */
	discard(&pair);
	CHECK_EQ(move(&pair, IBV_WR_RDMA_READ, buffer_of(&pair.b), BYTES), IBV_WC_SUCCESS);
	CHECK(!pair.a.buffer[0] && !memcmp(pair.a.buffer, pair.a.buffer + 1, BYTES - 1));

	discard(&pair);
	add.wr.atomic.compare_add = 7;
	post_send(pair.a.qp, add);
	expect_completion(pair.a.cq, 1, IBV_WC_SUCCESS);
	CHECK_EQ(*(uint64_t *)pair.b.buffer, 7);

	discard(&pair);
	expect_traffic(&pair);
}

static void on_demand_explicit(void)
{
	page_on_demand(IBV_QPT_RC, false);
	page_on_demand(IBV_QPT_XRC_SEND, false);
}

static void on_demand_implicit(void)
{
	page_on_demand(IBV_QPT_RC, true);
	page_on_demand(IBV_QPT_XRC_SEND, true);
}

static void on_demand_unreliable_sends(void)
{
	const enum ibv_qp_type types[] = { IBV_QPT_UC, IBV_QPT_UD };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct pair pair = open_pair(types[i]);
		struct ibv_sge sge;

		register_anew(&pair.a, pair.a.buffer, BYTES, ON_DEMAND);
		sge = sge_at(&pair.a, 0, 1000);
		pattern_fill(pair.a.buffer, sge.length, i);
		post_recv(&pair.b, 1, 0, BYTES);
		post_send(pair.a.qp, request(&pair, IBV_WR_SEND, 1, &sge));
		uint32_t header =
			expect_completion(pair.b.cq, 1, IBV_WC_SUCCESS).byte_len - sge.length;

		pattern_check(pair.b.buffer + header, sge.length, i);
	}
}

static void prefetch_spares_the_faults(void)
{
	struct pair pair = open_on_demand(IBV_QPT_RC, false);
	struct ibv_sge sge = sge_at(&pair.b, 0, BYTES);
	uint64_t faults = port_counter(&pair.b, "page_faults");

	CHECK(!ibv_advise_mr(pair.b.pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
			     IBV_ADVISE_MR_FLAG_FLUSH, &sge, 1));
	expect_buffer_works(&pair);
	CHECK_EQ(port_counter(&pair.b, "page_faults"), faults);
}

static void on_demand_spares_a_forked_child(void)
{
	struct pair pair = open_on_demand(IBV_QPT_RC, false);
	uint64_t seed = round_trip(&pair, buffer_of(&pair.b), BYTES);
	atomic_bool *overwritten = shared_memory(sizeof(*overwritten));
	pid_t child = spawn();

	if (!child) {
		while (!*overwritten)
			usleep(1000);
		pattern_check(pair.b.buffer, BYTES, seed);
		exit(0);
	}
	expect_buffer_works(&pair);
	*overwritten = true;
	expect_clean_exit(child);
}

/* Shared memory keeps its bytes when its pages are taken from the process. */
static void on_demand_loses_pages_under_traffic(void)
{
	struct pair pair = open_on_demand(IBV_QPT_RC, true);

	pair.a.buffer = shared_memory(BYTES);
	pair.b.buffer = shared_memory(BYTES);
	start_background(expect_buffer_works, &pair);
	for (int i = 0; i < 100; i++) {
		discard(&pair);
		usleep(i % 10 * 300);
	}
	await_rounds(2);
	stop_background();
}

static void unmap_buffer(struct endpoint *end)
{
	CHECK(!munmap(end->buffer, BYTES));
}

static void unmap_under_traffic(bool implicit)
{
	struct pair pair = open_on_demand(IBV_QPT_RC, implicit);

	withdraw_under_traffic(&pair, unmap_buffer);
	map(pair.b.buffer, BYTES, MAP_PRIVATE | MAP_FIXED_NOREPLACE);
	expect_buffer_works(&pair);
	unmap_buffer(&pair.a);
	CHECK_EQ(move(&pair, IBV_WR_RDMA_WRITE, buffer_of(&pair.b), BYTES), IBV_WC_LOC_PROT_ERR);
}

static void on_demand_explicit_unmapped_under_traffic(void)
{
	unmap_under_traffic(false);
}

static void on_demand_implicit_unmapped_under_traffic(void)
{
	unmap_under_traffic(true);
}

static void on_demand_obeys_mprotect(void)
{
	struct pair pair = open_on_demand(IBV_QPT_RC, false);
	uint64_t seed = round_trip(&pair, buffer_of(&pair.b), BYTES);

	CHECK(!mprotect(pair.b.buffer, BYTES, PROT_READ));
	memset(pair.a.buffer, 0, BYTES);
	expect_refused(&pair, buffer_of(&pair.b), BYTES);
	pattern_check(pair.b.buffer, BYTES, seed);
}

/* Each refusal leaves the pager in a different state, so there are several. */
static void on_demand_forgets_a_refusal(void)
{
	struct pair pair = open_on_demand(IBV_QPT_RC, false);

	for (int i = 0; i < 10; i++) {
		CHECK(!mprotect(pair.b.buffer, BYTES, PROT_NONE));
		expect_refused(&pair, buffer_of(&pair.b), BYTES);
		CHECK(!mprotect(pair.b.buffer, BYTES, PROT_READ | PROT_WRITE));
		expect_buffer_works(&pair);
	}
}

/* A page that the process has only read is clean, and reclaim discards those. */
static void on_demand_writes_survive_reclaim(void)
{
	struct pair pair = open_on_demand(IBV_QPT_RC, true);
	volatile uint8_t *memory = map(NULL, BYTES, MAP_SHARED);

	for (size_t i = 0; i < BYTES; i += 4096)
		CHECK_EQ(memory[i], 0);
	uint64_t seed =
		round_trip(&pair, (struct remote){ (uintptr_t)memory, pair.b.mr->rkey }, BYTES);

	CHECK(!madvise((void *)memory, BYTES, MADV_PAGEOUT));
	pattern_check((void *)memory, BYTES, seed);
}

static void deregister(struct endpoint *end)
{
	CHECK(!ibv_dereg_mr(end->mr));
	unmap_buffer(end);
}

static void pinned_deregistered_under_traffic(void)
{
	struct pair pair = open_pair(IBV_QPT_RC);

	withdraw_under_traffic(&pair, deregister);
}

static void on_demand_deregistered_under_traffic(void)
{
	struct pair pair = open_on_demand(IBV_QPT_RC, false);

	withdraw_under_traffic(&pair, deregister);
}

/* The region starts in mid-page, and crosses from one huge page to the next. */
static void huge_pages(void)
{
	const int accesses[] = { ACCESS_ALL, ON_DEMAND, ON_DEMAND | IBV_ACCESS_HUGETLB };
	struct pair pair = open_pair(IBV_QPT_RC);

	for (size_t i = 0; i < ARRAY_SIZE(accesses); i++) {
		uint8_t *pages = map(NULL, 2 * HUGE_PAGE, MAP_PRIVATE | MAP_HUGETLB);

		pair.b.buffer = pages + HUGE_PAGE - BYTES / 2 + 1;
		register_anew(&pair.b, pair.b.buffer, BYTES, accesses[i]);
		expect_buffer_works(&pair);
		CHECK(!pair.b.buffer[-1] && !pair.b.buffer[BYTES]);
		CHECK(!munmap(pages, 2 * HUGE_PAGE));
	}
}

static void reregistration(void)
{
	struct pair pair = open_pair(IBV_QPT_RC);
	struct endpoint *b = &pair.b;
	struct remote old = buffer_of(b);
	const int accesses[] = { ON_DEMAND, ACCESS_ALL };

	for (size_t i = 0; i < ARRAY_SIZE(accesses); i++) {
		b->buffer = map(NULL, BYTES, MAP_PRIVATE);
		CHECK(!ibv_rereg_mr(b->mr,
				    IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_ACCESS,
				    NULL, b->buffer, BYTES, accesses[i]));
		expect_buffer_works(&pair);
		expect_refused(&pair, old, 8);
	}
	CHECK(!ibv_rereg_mr(b->mr, IBV_REREG_MR_CHANGE_PD, ibv_alloc_pd(b->context), NULL, 0, 0));
	expect_refused(&pair, buffer_of(b), 8);
}

#define WINDOW_OFFSET 4000
#define WINDOW_BYTES 5000

/* Binds a new window to a part of b's buffer, and checks that it reaches just that. */
static struct ibv_mw *bind_window(struct pair *pair, enum ibv_mw_type type)
{
	struct endpoint *b = &pair->b;
	struct ibv_mw *mw = ibv_alloc_mw(b->pd, type);
	uint8_t *start = b->buffer + WINDOW_OFFSET;
	struct ibv_mw_bind_info info = { b->mr, (uintptr_t)start, WINDOW_BYTES, ACCESS_REMOTE };

	CHECK(mw);
	if (type == IBV_MW_TYPE_1) {
		CHECK(!ibv_bind_mw(b->qp, mw, &(struct ibv_mw_bind){ 1, IBV_SEND_SIGNALED, info }));
	} else {
		struct ibv_send_wr wr = { .wr_id = 1,
					  .opcode = IBV_WR_BIND_MW,
					  .send_flags = IBV_SEND_SIGNALED,
					  .bind_mw = { mw, ibv_inc_rkey(mw->rkey), info } };

		post_send(b->qp, wr);
		mw->rkey = wr.bind_mw.rkey;
	}
	CHECK_EQ(expect_completion(b->cq, 1, IBV_WC_SUCCESS).opcode, IBV_WC_BIND_MW);
	expect_reaches(pair, (struct remote){ info.addr, mw->rkey }, start, WINDOW_BYTES);
	return mw;
}

static struct pair open_for_windows(int access)
{
	struct pair pair = open_pair(IBV_QPT_RC);

	register_anew(&pair.b, pair.b.buffer, BYTES,
		      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | access);
	return pair;
}

static struct remote window_of(const struct pair *pair, const struct ibv_mw *mw)
{
	return (struct remote){ (uintptr_t)pair->b.buffer + WINDOW_OFFSET, mw->rkey };
}

static void window_of_type_1(void)
{
	struct pair pair = open_for_windows(0);
	struct ibv_mw *mw = bind_window(&pair, IBV_MW_TYPE_1);
	struct remote window = window_of(&pair, mw);

	expect_refused(&pair, window, WINDOW_BYTES + 1);
	CHECK_EQ(ibv_dereg_mr(pair.b.mr), EBUSY);
	round_trip(&pair, window, WINDOW_BYTES);
	CHECK(!ibv_dealloc_mw(mw));
	expect_refused(&pair, window, 8);
	CHECK(!ibv_dereg_mr(pair.b.mr));
}

static void window_of_type_2(void)
{
	struct pair pair = open_for_windows(IBV_ACCESS_ON_DEMAND);
	struct ibv_mw *mw = bind_window(&pair, IBV_MW_TYPE_2);
	struct ibv_send_wr wr = request(&pair, IBV_WR_SEND_WITH_INV, 1, NULL);

	wr.invalidate_rkey = mw->rkey;
	post_recv(&pair.b, 1, 0, 8);
	post_send(pair.a.qp, wr);
	expect_completion(pair.a.cq, 1, IBV_WC_SUCCESS);
	struct ibv_wc wc = expect_completion(pair.b.cq, 1, IBV_WC_SUCCESS);

	CHECK(wc.wc_flags & IBV_WC_WITH_INV && wc.invalidated_rkey == mw->rkey);
	expect_refused(&pair, window_of(&pair, mw), 8);

	mw = bind_window(&pair, IBV_MW_TYPE_2);
	wr.opcode = IBV_WR_LOCAL_INV;
	wr.invalidate_rkey = mw->rkey;
	post_send(pair.b.qp, wr);
	expect_completion(pair.b.cq, 1, IBV_WC_SUCCESS);
	expect_refused(&pair, window_of(&pair, mw), 8);
}

/* At the exit the kernel meets a region that is busy, and warns if it cannot free it. */
static void exit_with_windows_bound(void)
{
	struct pair pair = open_for_windows(0);

	bind_window(&pair, IBV_MW_TYPE_1);
	bind_window(&pair, IBV_MW_TYPE_2);
}

static void device_memory_seen_by_an_importer(void)
{
	const uint32_t offset = 100, length = 10000;
	struct pair pair = open_pair(IBV_QPT_RC);
	struct endpoint *b = &pair.b;
	struct ibv_dm *dm =
		ibv_alloc_dm(b->context, &(struct ibv_alloc_dm_attr){ .length = BYTES });

	CHECK(dm);
	struct ibv_mr *mr =
		ibv_reg_dm_mr(b->pd, dm, offset, length, ACCESS_ALL | IBV_ACCESS_ZERO_BASED);

	CHECK(mr);
	uint64_t seed = round_trip(&pair, (struct remote){ 0, mr->rkey }, length);
	pid_t importer = spawn();

	if (!importer) {
		struct ibv_context *context = ibv_import_device(dup(b->context->cmd_fd));

		CHECK(context);
		struct ibv_pd *pd = ibv_import_pd(context, b->pd->handle);
		struct ibv_dm *same_dm = ibv_import_dm(context, dm->handle);

		CHECK(pd && same_dm);
		struct ibv_mr *same_mr = ibv_import_mr(pd, mr->handle);

		CHECK(same_mr && same_mr->rkey == mr->rkey && same_mr->length == length);
		CHECK(!ibv_memcpy_from_dm(b->buffer, same_dm, offset, length));
		pattern_check(b->buffer, length, seed);
		exit(0);
	}
	expect_clean_exit(importer);
	expect_refused(&pair, (struct remote){ 1, mr->rkey }, length);
	CHECK_EQ(ibv_free_dm(dm), EBUSY);
	CHECK(!ibv_dereg_mr(mr) && !ibv_free_dm(dm));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		TEST_CASE(on_demand_explicit),
		TEST_CASE(on_demand_implicit),
		TEST_CASE(on_demand_unreliable_sends),
		TEST_CASE(prefetch_spares_the_faults),
		TEST_CASE(on_demand_spares_a_forked_child),
		TEST_CASE(on_demand_loses_pages_under_traffic),
		TEST_CASE(on_demand_explicit_unmapped_under_traffic),
		TEST_CASE(on_demand_implicit_unmapped_under_traffic),
		TEST_CASE(on_demand_obeys_mprotect),
		TEST_CASE(on_demand_forgets_a_refusal),
		TEST_CASE(on_demand_writes_survive_reclaim),
		TEST_CASE(pinned_deregistered_under_traffic),
		TEST_CASE(on_demand_deregistered_under_traffic),
		TEST_CASE(huge_pages),
		TEST_CASE(reregistration),
		TEST_CASE(window_of_type_1),
		TEST_CASE(window_of_type_2),
		TEST_CASE(exit_with_windows_bound),
		TEST_CASE(device_memory_seen_by_an_importer),
	};

	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
