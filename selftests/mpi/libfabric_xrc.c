// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Preloaded, this lets libfabric 2.1.0 and Open MPI 5 use XRC, which they cannot
 * on any adapter. It touches only the setting up of connections,
 * and suits only programs whose connections are all XRC.
 *
 * - vrb_create_ep() looks the peer up and makes an rdma_cm id, but nothing
 *   resolves the address before vrb_sched_ini_conn() uses the id.
 * - vrb_eq_cm_process_event() cuts from each request's private data a header
 *   that only RC requests have.
 * - Open MPI shares out an HCA's XRC and RC domains among a node's ranks as if
 *   they were two adapters, and those ranks cannot connect to each other.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <rdma/rdma_cma.h>

#define RESOLVE_MS 2000
#define RC_HEADER_BYTES 36
#define ORIGINAL(function) ((typeof(&function))dlsym(RTLD_NEXT, #function))

/* The id that this thread has just made. */
static __thread struct rdma_cm_id *newest;

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
		   enum rdma_port_space space)
{
	int error = ORIGINAL(rdma_create_id)(channel, id, context, space);

	newest = error || channel ? NULL : *id;
	return error;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
	newest = NULL;
	return ORIGINAL(rdma_destroy_id)(id);
}

/* vrb_create_ep() ends with this call. If resolving fails, so does the id's first use. */
void rdma_freeaddrinfo(struct rdma_addrinfo *info)
{
	struct rdma_cm_id *id = newest;

	newest = NULL;
	if (id && !id->verbs && info && info->ai_dst_addr)
		rdma_resolve_addr(id, info->ai_src_addr, info->ai_dst_addr, RESOLVE_MS);
	ORIGINAL(rdma_freeaddrinfo)(info);
}

/* The cut treats the length as a size_t, so it may also borrow from the field after it. */
int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *request)
{
	struct rdma_conn_param whole = *request;

	whole.private_data = (const char *)whole.private_data - RC_HEADER_BYTES;
	whole.private_data_len += RC_HEADER_BYTES;
	whole.responder_resources = RDMA_MAX_RESP_RES;
	return ORIGINAL(rdma_connect)(id, &whole);
}

/* The start of libfabric's structure. */
struct fi_info {
	struct fi_info *next;
};

/* Offers only the first choice, which FI_VERBS_PREFER_XRC makes the XRC domain. */
int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, struct fi_info **choices)
{
	void *libfabric = dlopen("libfabric.so.1", RTLD_LAZY);
	typeof(&fi_getinfo) get_info = dlsym(libfabric, "fi_getinfo");
	void (*free_info)(struct fi_info *) = dlsym(libfabric, "fi_freeinfo");
	int error = get_info(version, node, service, flags, hints, choices);

	if (!error) {
		free_info((*choices)->next);
		(*choices)->next = NULL;
	}
	return error;
}
