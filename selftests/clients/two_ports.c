// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The paths between two HCAs that each have two ports in one subnet, with an
 * LMC of 2.
 */
#include "lib/client.h"

#define LMC 2
#define LIDS (1 << LMC)

static struct ibv_port_attr port_of(const struct endpoint *end, uint8_t port)
{
	struct ibv_port_attr attr;

	CHECK(!ibv_query_port(end->context, port, &attr));
	CHECK_EQ(attr.lmc, LMC);
	return attr;
}

/* From a port to the peer's port of the same number. */
static struct ibv_ah_attr path(const struct endpoint *peer, uint8_t port, int from, int to)
{
	return (struct ibv_ah_attr){ .dlid = port_of(peer, port).lid + to,
				     .src_path_bits = from,
				     .port_num = port };
}

static void every_lid_sends_and_receives(void)
{
	struct pair pair = pair_open((struct shape){ .type = IBV_QPT_UD });

	for (int i = 0; i < LIDS * LIDS; i++) {
		struct ibv_ah_attr to = path(&pair.b, PORT, i / LIDS, i % LIDS);

		CHECK(pair.a.ah = ibv_create_ah(pair.a.pd, &to));
		post_recv(&pair.b, i, 0, GRH_BYTES);
		post_send(pair.a.qp, request(&pair, IBV_WR_SEND, i, NULL));
		expect_completion(pair.a.cq, i, IBV_WC_SUCCESS);
		struct ibv_wc wc = expect_completion(pair.b.cq, i, IBV_WC_SUCCESS);

		CHECK_EQ(wc.slid, pair.a.port.lid + i / LIDS);
		CHECK_EQ(wc.dlid_path_bits, i % LIDS);
	}
}

static struct ibv_qp_attr query(const struct endpoint *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK(!ibv_query_qp(end->qp, &attr, IBV_QP_PORT | IBV_QP_PATH_MIG_STATE, &init));
	return attr;
}

static void load_alternate(const struct endpoint *end, struct ibv_ah_attr path)
{
	struct ibv_qp_attr attr = { .path_mig_state = IBV_MIG_REARM,
				    .alt_ah_attr = path,
				    .alt_port_num = path.port_num,
				    .alt_timeout = end->shape.timeout };

	CHECK_EQ(ibv_modify_qp(end->qp, &attr, IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE), 0);
}

/* Gives both QPs an alternate path, between other LIDs than the ports' first. */
static void arm(struct pair *pair, uint8_t port)
{
	load_alternate(&pair->a, path(&pair->b, port, 1, 3));
	load_alternate(&pair->b, path(&pair->a, port, 3, 1));
	expect_traffic(pair);
	CHECK_EQ(query(&pair->a).path_mig_state, IBV_MIG_ARMED);
	CHECK_EQ(query(&pair->b).path_mig_state, IBV_MIG_ARMED);
}

static void expect_migration(struct pair *pair, uint8_t port)
{
	expect_traffic(pair);
	for (struct endpoint *end = &pair->a; end; end = end == &pair->a ? &pair->b : NULL) {
		CHECK(await_event(end->context, IBV_EVENT_PATH_MIG, PATIENCE_MS));
		CHECK_EQ(query(end).path_mig_state, IBV_MIG_MIGRATED);
		CHECK_EQ(query(end).port_num, port);
	}
	expect_traffic(pair);
}

static void set_link(const char *state, const char *device)
{
	char *command;

	CHECK(asprintf(&command, "softib link %s %s:%d", state, device, PORT) > 0);
	CHECK_EQ(system(command), 0);
}

/* A cable fails and the QPs move by themselves. When it is back, they are told to return. */
static void migrate(enum ibv_qp_type type, const char *device)
{
	struct pair pair = pair_open((struct shape){ .type = type });
	struct ibv_qp_attr force = { .path_mig_state = IBV_MIG_MIGRATED };

	arm(&pair, 2);
	set_link("down", device);
	expect_migration(&pair, 2);
	set_link("up", device);
	arm(&pair, 1);
	CHECK_EQ(ibv_modify_qp(pair.a.qp, &force, IBV_QP_PATH_MIG_STATE), 0);
	expect_migration(&pair, 1);
}

static void rc_survives_the_loss_of_its_own_port(void)
{
	migrate(IBV_QPT_RC, device_a);
}

static void xrc_survives_the_loss_of_the_peers_port(void)
{
	migrate(IBV_QPT_XRC_SEND, device_b);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		TEST_CASE(every_lid_sends_and_receives),
		TEST_CASE(rc_survives_the_loss_of_its_own_port),
		TEST_CASE(xrc_survives_the_loss_of_the_peers_port),
	};

	return run_cases(argc, argv, cases, ARRAY_SIZE(cases));
}
