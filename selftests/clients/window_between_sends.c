// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Queues a send, a bind, a send and an invalidation at once. If the first send is lost, both sends
 * are repeated, but the requests between them must not be.
 */
#include "lib/client.h"

enum { FIRST_SEND, BIND, SECOND_SEND, INVALIDATE, REQUESTS };

int main(void)
{
	struct pair pair = pair_open((struct shape){ 0 });
	struct endpoint *a = &pair.a;
	struct ibv_mr *mr = ibv_reg_mr(a->pd, a->buffer, 64, ACCESS_ALL | IBV_ACCESS_MW_BIND);
	struct ibv_mw *mw = ibv_alloc_mw(a->pd, IBV_MW_TYPE_2);
	struct ibv_send_wr wrs[REQUESTS];

	CHECK(mr && mw);
	for (int id = 0; id < REQUESTS; id++) {
		wrs[id] = request(&pair, IBV_WR_SEND, id, NULL);
		wrs[id].next = id == INVALIDATE ? NULL : &wrs[id + 1];
	}
	wrs[BIND].opcode = IBV_WR_BIND_MW;
	wrs[BIND].bind_mw.mw = mw;
	wrs[BIND].bind_mw.bind_info =
		(struct ibv_mw_bind_info){ mr, (uintptr_t)a->buffer, 64, ACCESS_REMOTE };
	wrs[INVALIDATE].opcode = IBV_WR_LOCAL_INV;
	wrs[INVALIDATE].invalidate_rkey = wrs[BIND].bind_mw.rkey = ibv_inc_rkey(mw->rkey);

	post_recv(&pair.b, FIRST_SEND, 0, 8);
	post_recv(&pair.b, SECOND_SEND, 0, 8);
	post_send(a->qp, wrs[FIRST_SEND]);
	for (int id = 0; id < REQUESTS; id++)
		expect_completion(a->cq, id, IBV_WC_SUCCESS);
	expect_completion(pair.b.cq, FIRST_SEND, IBV_WC_SUCCESS);
	expect_completion(pair.b.cq, SECOND_SEND, IBV_WC_SUCCESS);
	expect_no_completion(a->cq);
	/* A bind that came again would have failed, or would have left the region busy. */
	CHECK_EQ(ibv_dereg_mr(mr), 0);
	return 0;
}
