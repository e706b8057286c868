// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Two QPs on each of three HCAs join and leave a multicast group through the
 * subnet administrator. Each member gets one copy of each datagram, and
 * nobody else gets any.
 */
#include "lib/client.h"

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#define HCAS 3
#define QPS (2 * HCAS)
#define LENGTH 256
#define MULTICAST_QPN 0xffffff

/* Member N is on HCA N % HCAS. */
static struct member {
	struct endpoint end;
	struct rdma_cm_id *id;
	struct ibv_ah_attr group;
	bool joined;
} members[QPS];

static struct sockaddr_in group_address;

static struct sockaddr_in address(const char *text)
{
	struct sockaddr_in address = { .sin_family = AF_INET };

	if (!inet_aton(text, &address.sin_addr))
		fail("'%s' is not an IPv4 address", text);
	return address;
}

static void open_member(struct member *member, struct sockaddr_in local)
{
	struct endpoint *end = &member->end;

	CHECK(!rdma_create_id(NULL, &member->id, NULL, RDMA_PS_UDP));
	CHECK(!rdma_bind_addr(member->id, (struct sockaddr *)&local));
	endpoint_open(end, ibv_get_device_name(member->id->verbs->device),
		      (struct shape){ .type = IBV_QPT_UD });
	end->qp = qp_create(end, IBV_QPT_UD);
	qp_connect(end, end->qp, 0, 0);
	/* The second is there for a copy that should not come. */
	for (int i = 0; i < 2; i++)
		post_recv(end, 0, 0, GRH_BYTES + LENGTH);
}

static void take_copy(struct member *member, struct ibv_wc wc, uint64_t serial)
{
	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	CHECK(wc.wc_flags & IBV_WC_GRH);
	CHECK_EQ(wc.imm_data, serial);
	pattern_check(member->end.buffer + GRH_BYTES, LENGTH, serial);
	post_recv(&member->end, 0, 0, GRH_BYTES + LENGTH);
}

/* Sends a datagram, takes each member's copy, and returns its serial number. */
static uint64_t send_to_group(struct member *sender)
{
	static uint64_t serial;
	struct endpoint *end = &sender->end;
	struct ibv_sge sge = sge_at(end, 4096, LENGTH);

	pattern_fill(end->buffer + 4096, LENGTH, ++serial);
	post_send(end->qp, (struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_IMM,
						 .imm_data = serial,
						 .sg_list = &sge,
						 .num_sge = 1,
						 .send_flags = IBV_SEND_SIGNALED,
						 .wr.ud = { end->ah, MULTICAST_QPN, QKEY } });
	for (struct member *member = members; member < members + QPS; member++) {
		for (int due = member->joined + (member == sender); due; due--) {
			struct ibv_wc wc = next_completion(member->end.cq);

			CHECK_EQ(wc.status, IBV_WC_SUCCESS);
			if (wc.opcode == IBV_WC_RECV)
				take_copy(member, wc, serial);
		}
	}
	return serial;
}

/* The administrator answers a join before it has told the switches. */
static void await_route(struct member *member, struct member *sender)
{
	struct ibv_wc wc;
	uint64_t serial;

	do {
		serial = send_to_group(sender);
		usleep(10000);
	} while (!ibv_poll_cq(member->end.cq, 1, &wc));
	for (; wc.imm_data != serial; wc = next_completion(member->end.cq))
		post_recv(&member->end, 0, 0, GRH_BYTES + LENGTH);
	take_copy(member, wc, serial);
}

static void join(struct member *member, struct member *sender)
{
	struct ibv_ah_attr *group = &member->group;

	CHECK(!rdma_join_multicast(member->id, (struct sockaddr *)&group_address, NULL));
	*group = member->id->event->param.ud.ah_attr;
	CHECK(!rdma_ack_cm_event(member->id->event));
	member->id->event = NULL;
	CHECK(member->end.ah = ibv_create_ah(member->end.pd, group));
	CHECK_EQ(ibv_attach_mcast(member->end.qp, &group->grh.dgid, group->dlid), 0);
	if (sender)
		await_route(member, sender);
	member->joined = true;
}

static void leave(struct member *member)
{
	CHECK_EQ(ibv_detach_mcast(member->end.qp, &member->group.grh.dgid, member->group.dlid), 0);
	CHECK(!rdma_leave_multicast(member->id, (struct sockaddr *)&group_address));
	member->joined = false;
}

static struct member *any_member(void)
{
	for (struct member *member = members; member < members + QPS; member++)
		if (member->joined)
			return member;
	return NULL;
}

int main(int argc, char **argv)
{
	/* Each HCA has none, one and two members, and loses them all while the group lives on. */
	static const int changes[] = { 0, 1, 2, 3, 4, 5, 1, 4, 0, 3, 1, 2, 5, 0, 2, 1 };

	if (argc != 1 + HCAS)
		fail("usage: group_members ADDRESS ADDRESS ADDRESS");
	group_address = address("239.73.0.1");
	for (int i = 0; i < QPS; i++)
		open_member(&members[i], address(argv[1 + i % HCAS]));
	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		struct member *member = &members[changes[i]];
		struct ibv_wc wc;

		if (member->joined)
			leave(member);
		else
			join(member, any_member());
		for (member = members; member < members + QPS; member++)
			if (member->joined)
				send_to_group(member);
		for (member = members; member < members + QPS; member++)
			CHECK_EQ(ibv_poll_cq(member->end.cq, 1, &wc), 0);
	}
	for (int i = 0; i < QPS; i++)
		expect_no_completion(members[i].end.cq);
	return 0;
}
