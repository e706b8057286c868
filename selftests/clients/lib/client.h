/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What the test clients share. A helper that fails ends the process, and the
 * kernel frees what it held.
 */
#ifndef SOFTIB_CLIENT_H
#define SOFTIB_CLIENT_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define PORT 1
#define QKEY 0x11111111
#define GRH_BYTES 40
#define ACCESS_REMOTE (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define ACCESS_ALL (IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE)

/* How long to wait for what must happen, and for what must not. */
#define PATIENCE_MS 30000
#define QUIET_MS 100

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define CHECK(condition)   \
	((condition) ?     \
		 (void)0 : \
		 fail("%s:%d: not true: %s (errno %d)", __FILE__, __LINE__, #condition, errno))

#define CHECK_EQ(actual, expected)                                                                \
	do {                                                                                      \
		long long actual_ = (actual), expected_ = (expected);                             \
		if (actual_ != expected_)                                                         \
			fail("%s:%d: %s is %lld, not %lld", __FILE__, __LINE__, #actual, actual_, \
			     expected_);                                                          \
	} while (0)

/* For a verb that makes an object. */
#define CHECK_REFUSED(call, error)      \
	do {                            \
		CHECK(!(call));         \
		CHECK_EQ(errno, error); \
	} while (0)

struct test_case {
	const char *name;
	void (*run)(void);
};

#define TEST_CASE(function) { #function, function }

/* The two HCAs: softib0 and softib1, unless the command line names others. */
extern const char *device_a, *device_b;

/*
 * The main function of "PROGRAM [--case TEXT] [DEV_A DEV_B]". Runs each case
 * whose name has the text in a process of its own, with a time limit, and
 * prints KTAP.
 */
int run_cases(int argc, char **argv, const struct test_case *cases, size_t count);

/* Forks a child that dies with its parent. */
pid_t spawn(void);
void expect_clean_exit(pid_t child);
/* Zeroed memory that children share. */
void *shared_memory(size_t bytes);
double seconds(void);
uint64_t parse_number(const char *name, const char *text, uint64_t least, uint64_t most);

/* Bytes that depend on the seed and on their offset. */
void pattern_fill(void *buffer, size_t length, uint64_t seed);
void pattern_check(const void *buffer, size_t length, uint64_t seed);

/* The page in which a context puts off doorbells. It is no queue, and is not locked memory. */
#define DOORBELL_PAGE_BYTES 4096

/* Calls visit for each ring and doorbell page that the process has mapped, and returns their bytes. */
size_t for_each_ring(void (*visit)(uint64_t *words, size_t count));

/* A zero takes the default. */
struct shape {
	enum ibv_qp_type type; /* RC. XRC_SEND gives a pair an XRC target too. */
	size_t bytes; /* 64 KiB */
	uint32_t depth; /* 64 */
	uint32_t cq_depth; /* enough for both queues */
	uint32_t sge; /* 1 */
	uint32_t inline_bytes;
	uint8_t rnr_retry; /* 7, which is endless */
	uint8_t timeout; /* 14, which is 67 ms */
	bool srq;
};

struct endpoint {
	struct shape shape;
	struct ibv_context *context;
	struct ibv_device_attr limits;
	struct ibv_port_attr port;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	uint8_t *buffer;
	struct ibv_xrcd *xrcd;
	struct ibv_srq *srq;
	uint32_t srq_number;
	struct ibv_qp *qp;
	struct ibv_ah *ah;
};

/* A requester on device_a, and its responder on device_b. */
struct pair {
	struct endpoint a, b;
};

/* Opens a device, with a PD, a CQ and a registered buffer of zeros. */
void endpoint_open(struct endpoint *end, const char *device, struct shape shape);
/* One of the hw_counters of the endpoint's port. */
uint64_t port_counter(const struct endpoint *end, const char *name);
void endpoint_add_srq(struct endpoint *end);
/* Joins the XRC domain of a file, or with -1 a private one, and adds an SRQ in it. */
void endpoint_add_xrc_srq(struct endpoint *end, int fd);
struct ibv_qp_init_attr_ex qp_attributes(const struct endpoint *end, enum ibv_qp_type type);
struct ibv_qp *qp_create(const struct endpoint *end, enum ibv_qp_type type);
/* Takes a QP from Reset to RTS, with the shortest RNR timer. */
void qp_connect(const struct endpoint *end, struct ibv_qp *qp, uint16_t lid, uint32_t qpn);
void qp_set_state(struct ibv_qp *qp, enum ibv_qp_state state);

struct pair pair_open(struct shape shape);
/* Resets both QPs, and connects them. */
void pair_connect(struct pair *pair);

struct ibv_sge sge_at(const struct endpoint *end, size_t offset, uint32_t length);
/* A signalled request from a to b. Its remote address is the start of b's buffer. */
struct ibv_send_wr request(const struct pair *pair, enum ibv_wr_opcode opcode, uint64_t id,
			   struct ibv_sge *sge);
int try_send(struct ibv_qp *qp, struct ibv_send_wr wr);
/* Posts to the endpoint's SRQ if it has one. */
int try_recv(const struct endpoint *end, uint64_t id, struct ibv_sge *sges, int count);
void post_send(struct ibv_qp *qp, struct ibv_send_wr wr);
void post_recv(const struct endpoint *end, uint64_t id, size_t offset, uint32_t length);

struct ibv_wc next_completion(struct ibv_cq *cq);
struct ibv_wc expect_completion(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status);
void expect_no_completion(struct ibv_cq *cq);
/* Waits for an event of this type, passing over others. */
bool await_event(struct ibv_context *context, enum ibv_event_type type, int milliseconds);
/* Sends a message from a to b, and checks that it arrives. */
void expect_traffic(struct pair *pair);

#endif
