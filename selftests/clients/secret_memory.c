// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The kernel has no mapping of memfd_secret's pages, so no region may reach them. */
#include "lib/client.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#define BYTES 4096

int main(void)
{
	/* A second for each try, since a page fault may have to wait for a CPU. */
	struct pair pair = pair_open((struct shape){ .timeout = 18 });
	int fd = syscall(SYS_memfd_secret, 0);

	CHECK(fd >= 0 && !ftruncate(fd, BYTES));
	void *secret = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	CHECK(secret != MAP_FAILED);
	pattern_fill(secret, BYTES, 1);
	CHECK_REFUSED(ibv_reg_mr(pair.b.pd, secret, BYTES, ACCESS_ALL), EFAULT);

	struct ibv_mr *mr = ibv_reg_mr(pair.b.pd, secret, BYTES, ACCESS_ALL | IBV_ACCESS_ON_DEMAND);
	struct ibv_sge sge = sge_at(&pair.a, 0, BYTES);
	struct ibv_send_wr wr = request(&pair, IBV_WR_RDMA_WRITE, 1, &sge);

	CHECK(mr);
	wr.wr.rdma.remote_addr = (uintptr_t)secret;
	wr.wr.rdma.rkey = mr->rkey;
	post_send(pair.a.qp, wr);
	expect_completion(pair.a.cq, 1, IBV_WC_REM_ACCESS_ERR);
	pattern_check(secret, BYTES, 1);
	return 0;
}
