// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Passes if there are two adapters or more, each with an active InfiniBand port. */

#include <err.h>
#include <infiniband/verbs.h>
#include <stdio.h>

int main(void)
{
	int count = 0;
	struct ibv_device **devices = ibv_get_device_list(&count);

	if (count < 2)
		errx(1, "%d adapters, not two", count);
	for (int i = 0; i < count; i++) {
		const char *name = ibv_get_device_name(devices[i]);
		struct ibv_context *context = ibv_open_device(devices[i]);
		struct ibv_port_attr port;

		if (!context || ibv_query_port(context, 1, &port))
			err(1, "%s", name);
		if (port.state != IBV_PORT_ACTIVE || port.link_layer != IBV_LINK_LAYER_INFINIBAND)
			errx(1, "%s has no active InfiniBand port", name);
		printf("%s is active, with LID %d\n", name, port.lid);
		ibv_close_device(context);
	}
	ibv_free_device_list(devices);
	return 0;
}
