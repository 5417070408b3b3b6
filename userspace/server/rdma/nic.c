// SPDX-License-Identifier: GPL-2.0-only

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "../log.h"
#include "nic.h"

const char *nic_name(const struct nic *nic)
{
	return ibv_get_device_name(nic->context->device);
}

int nic_open(struct nic *nic, struct ibv_context *context, u8 port, const union ibv_gid *gid)
{
	int err;

	*nic = (struct nic){ .context = context, .port = port, .gid = *gid };
	err = ibv_query_device_ex(context, NULL, &nic->attr);
	if (err)
		return log_error(err, "cannot query %s: %s", nic_name(nic), strerror(err));
	if (nic->attr.orig_attr.atomic_cap == IBV_ATOMIC_NONE)
		return log_error(EOPNOTSUPP,
				 "cannot serve through %s: locks need RDMA atomics, which it lacks",
				 nic_name(nic));

	nic->control_pd = ibv_alloc_pd(context);
	nic->store_pd = nic->control_pd ? ibv_alloc_pd(context) : NULL;
	if (nic->store_pd)
		return 0;
	err = log_error(ENOMEM, "cannot get a protection domain on %s: %m", nic_name(nic));
	nic_close(nic);
	return err;
}

void nic_close(struct nic *nic)
{
	if (nic->store_pd)
		ibv_dealloc_pd(nic->store_pd);
	if (nic->control_pd)
		ibv_dealloc_pd(nic->control_pd);
}

int nic_numa_node(const struct nic *nic)
{
	char path[PATH_MAX], line[16];
	int node = -1;
	FILE *file;

	snprintf(path, sizeof(path), "%s/device/numa_node", nic->context->device->ibdev_path);
	file = fopen(path, "re");
	if (!file)
		return -1;
	if (fgets(line, sizeof(line), file))
		node = strtol(line, NULL, 10);
	fclose(file);
	return node;
}
