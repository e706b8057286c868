// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Usage: rds SERVER_ADDRESS CLIENT_ADDRESS CASE
 *
 * Opens an RDS socket on each address, and checks one kind of traffic between
 * them. on_demand, atomics and masked_atomics run in a directory on a DAX file system.
 */
#define _GNU_SOURCE
#include "lib/client.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/rds.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define BYTES (64 * 1024)

struct rds_socket {
	int fd;
	struct sockaddr_in address;
};

/* A control message: RDS takes its RDMA requests in these, and reports in them. */
struct control {
	int type;
	void *data;
	size_t bytes;
};

#define CONTROL(type, value) ((struct control){ type, &(value), sizeof(value) })
#define NO_CONTROL ((struct control){ 0 })

union control_buffer {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(struct rds_atomic_args))];
};

static struct rds_socket server, client;

static struct rds_socket open_socket(const char *address)
{
	struct rds_socket end = { socket(AF_RDS, SOCK_SEQPACKET, 0), { .sin_family = AF_INET } };
	int transport = RDS_TRANS_IB;

	if (end.fd < 0)
		fail("there are no RDS sockets; modprobe rds_rdma provides them");
	if (inet_pton(AF_INET, address, &end.address.sin_addr) != 1)
		fail("%s is not an IPv4 address", address);
	CHECK(!setsockopt(end.fd, SOL_RDS, SO_RDS_TRANSPORT, &transport, sizeof(transport)));
	CHECK(!bind(end.fd, (struct sockaddr *)&end.address, sizeof(end.address)));
	CHECK(!getsockname(end.fd, (struct sockaddr *)&end.address,
			   &(socklen_t){ sizeof(end.address) }));
	return end;
}

static void send_message(struct rds_socket from, struct rds_socket to, struct iovec data,
			 struct control control)
{
	union control_buffer buffer = {
		.header = { CMSG_LEN(control.bytes), SOL_RDS, control.type },
	};
	struct msghdr message = {
		.msg_name = &to.address,
		.msg_namelen = sizeof(to.address),
		.msg_iov = &data,
		.msg_iovlen = 1,
	};

	if (control.data) {
		memcpy(CMSG_DATA(&buffer.header), control.data, control.bytes);
		message.msg_control = &buffer;
		message.msg_controllen = CMSG_SPACE(control.bytes);
	}
	CHECK_EQ(sendmsg(from.fd, &message, 0), data.iov_len);
}

/* The next message must fill `data` exactly, and come with the control message if there is one. */
static void receive_message(struct rds_socket end, struct iovec data, struct control control)
{
	union control_buffer buffer = { 0 };
	struct msghdr message = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &buffer,
		.msg_controllen = sizeof(buffer),
	};

	CHECK_EQ(poll(&(struct pollfd){ .fd = end.fd, .events = POLLIN }, 1, PATIENCE_MS), 1);
	CHECK_EQ(recvmsg(end.fd, &message, MSG_TRUNC), data.iov_len);
	CHECK_EQ(buffer.header.cmsg_type, control.type);
	if (control.data)
		memcpy(control.data, CMSG_DATA(&buffer.header), control.bytes);
}

static void check_message(struct rds_socket from, struct rds_socket to, size_t length)
{
	static char sent[BYTES], received[BYTES];
	static uint64_t seed;

	pattern_fill(sent, length, ++seed);
	send_message(from, to, (struct iovec){ sent, length }, NO_CONTROL);
	receive_message(to, (struct iovec){ received, length }, NO_CONTROL);
	pattern_check(received, length, seed);
}

/* RDS cuts a message into fragments of 4 KiB. */
static void messages(void)
{
	const size_t lengths[] = { 0, 1, 4095, 4096, 4097, BYTES };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		check_message(client, server, lengths[i]);
		check_message(server, client, lengths[i]);
	}
}

/* Registers the server's memory, and returns the cookie by which the client names it. */
static rds_rdma_cookie_t expose(void *memory, size_t bytes)
{
	struct rds_get_mr_args region = { .vec = { (uintptr_t)memory, bytes },
					  .flags = RDS_RDMA_READWRITE };
	rds_rdma_cookie_t cookie;

	/* Registration is a work request, so it needs the connection that a first message makes. */
	check_message(server, client, 1);
	send_message(server, client, (struct iovec){ 0 }, CONTROL(RDS_CMSG_RDMA_MAP, region));
	receive_message(client, (struct iovec){ 0 }, CONTROL(RDS_CMSG_RDMA_DEST, cookie));
	return cookie;
}

/* Has the client carry out a request with RDS_RDMA_NOTIFY_ME, and returns its status. */
static int perform(struct control operation)
{
	struct rds_rdma_notify result;

	send_message(client, server, (struct iovec){ 0 }, operation);
	receive_message(client, (struct iovec){ 0 }, CONTROL(RDS_CMSG_RDMA_STATUS, result));
	return result.status;
}

static void transfer(rds_rdma_cookie_t cookie, void *local, uint64_t direction)
{
	struct rds_iovec vector = { (uintptr_t)local, BYTES };
	struct rds_rdma_args arguments = {
		.cookie = cookie,
		.remote_vec = { 0, BYTES },
		.local_vec_addr = (uintptr_t)&vector,
		.nr_local = 1,
		.flags = direction | RDS_RDMA_NOTIFY_ME | RDS_RDMA_FENCE,
	};

	CHECK_EQ(perform(CONTROL(RDS_CMSG_RDMA_ARGS, arguments)), RDS_RDMA_SUCCESS);
	receive_message(server, (struct iovec){ 0 }, NO_CONTROL);
}

static void write_and_read(rds_rdma_cookie_t cookie, char *remote, char *local)
{
	pattern_fill(local, BYTES, 1);
	transfer(cookie, local, RDS_RDMA_READWRITE);
	pattern_check(remote, BYTES, 1);
	pattern_fill(remote, BYTES, 2);
	transfer(cookie, local, 0);
	pattern_check(local, BYTES, 2);
}

/* Both buffers start in mid-page, at different offsets. */
static void rdma(void)
{
	char *remote = (char *)shared_memory(2 * BYTES) + 1000;
	char *local = (char *)shared_memory(2 * BYTES) + 3001;

	write_and_read(expose(remote, BYTES), remote, local);
}

/* RDS registers memory on demand only if it may not pin it, as with a file on a DAX file system. */
static void *unpinnable_memory(size_t bytes)
{
	int fd = open(".", O_TMPFILE | O_RDWR, 0600);

	CHECK(fd >= 0 && !ftruncate(fd, bytes));
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

static void on_demand(void)
{
	char *remote = unpinnable_memory(BYTES);
	rds_rdma_cookie_t cookie = expose(remote, BYTES);

	/* RDS has prefetched the pages, but the HCA is to fault them in. */
	CHECK(!madvise(remote, BYTES, MADV_DONTNEED));
	write_and_read(cookie, remote, unpinnable_memory(BYTES));
}

static int try_atomic(int type, struct rds_atomic_args arguments, uint64_t *remote,
		      uint64_t *fetched)
{
	arguments.cookie = expose(remote, sizeof(*remote));
	arguments.local_addr = (uintptr_t)fetched;
	arguments.flags = RDS_RDMA_NOTIFY_ME | RDS_RDMA_SILENT;
	return perform(CONTROL(type, arguments));
}

/* The operation must fetch `before` from a word of the server's, and leave `after` in it. */
static void check_atomic(int type, struct rds_atomic_args arguments, uint64_t before,
			 uint64_t after)
{
	uint64_t *remote = unpinnable_memory(sizeof(*remote)), fetched = 0;

	*remote = before;
	CHECK_EQ(try_atomic(type, arguments, remote, &fetched), RDS_RDMA_SUCCESS);
	CHECK_EQ(fetched, before);
	CHECK_EQ(*remote, after);
}

static void atomics(void)
{
	struct rds_atomic_args add = { .fadd = { .add = 3 } };
	struct rds_atomic_args swap = { .cswp = { .compare = 5, .swap = 0x0102030405060708 } };

	check_atomic(RDS_CMSG_ATOMIC_FADD, add, 0xffffffff, 0x100000002);
	check_atomic(RDS_CMSG_ATOMIC_CSWP, swap, 5, 0x0102030405060708);
	check_atomic(RDS_CMSG_ATOMIC_CSWP, swap, 6, 6);
}

/* InfiniBand has no opcode for masks that select only a part of the word. */
static void masked_atomics(void)
{
	struct rds_atomic_args add = { .m_fadd = { .add = 0x100000003, .nocarry_mask = 0 } };
	struct rds_atomic_args swap = {
		.m_cswp = { .compare = 7, .swap = 9, .compare_mask = ~0ull, .swap_mask = ~0ull },
	};

	check_atomic(RDS_CMSG_MASKED_ATOMIC_FADD, add, 0x5ffffffff, 0x700000002);
	check_atomic(RDS_CMSG_MASKED_ATOMIC_CSWP, swap, 7, 9);
	check_atomic(RDS_CMSG_MASKED_ATOMIC_CSWP, swap, 0x100000007, 0x100000007);
}

/* RDS gives the right to atomics only to on-demand regions. The refusal ends the connection. */
static void refused_atomic(void)
{
	struct rds_atomic_args add = { .fadd = { .add = 1 } };
	uint64_t remote = 0, fetched;

	CHECK_EQ(try_atomic(RDS_CMSG_ATOMIC_FADD, add, &remote, &fetched), RDS_RDMA_REMOTE_ERROR);
	CHECK_EQ(remote, 0);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		TEST_CASE(messages),
		TEST_CASE(rdma),
		TEST_CASE(on_demand),
		TEST_CASE(atomics),
		TEST_CASE(masked_atomics),
		TEST_CASE(refused_atomic),
	};

	for (size_t i = 0; argc == 4 && i < ARRAY_SIZE(cases); i++) {
		if (strcmp(cases[i].name, argv[3]))
			continue;
		server = open_socket(argv[1]);
		client = open_socket(argv[2]);
		cases[i].run();
		return 0;
	}
	fail("usage: %s SERVER_ADDRESS CLIENT_ADDRESS "
	     "messages|rdma|on_demand|atomics|masked_atomics|refused_atomic",
	     argv[0]);
}
