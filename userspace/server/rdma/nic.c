// SPDX-License-Identifier: GPL-2.0-only

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rdma/nic.h"
#include "util/log.h"

struct ibv_comp_channel *nic_create_channel(const struct nic *nic)
{
	struct ibv_comp_channel *channel = ibv_create_comp_channel(nic->context);

	if (channel)
		fcntl(channel->fd, F_SETFL, O_NONBLOCK);
	return channel;
}

/* The library still counts the queues that a dead device would not destroy. */
void nic_destroy_channel(struct ibv_comp_channel *channel)
{
	if (channel && ibv_destroy_comp_channel(channel))
		close(channel->fd);
}

struct ibv_cq *nic_create_cq(struct nic *nic, u32 size, void *context,
			     struct ibv_comp_channel *channel)
{
	return ibv_create_cq(nic->context, size, context, channel,
			     nic->cqs++ % nic->context->num_comp_vectors);
}

static void node_path(const struct nic *nic, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "/dev/infiniband/%s", nic->context->device->dev_name);
}

/*
 * The removal of a software device waits for its users to close it. If rdma_cm was
 * loaded before ib_uverbs, that wait comes before the connection manager's event, and
 * the only news is that the device's node has gone.
 */
static int watch_node(struct nic *nic)
{
	char path[PATH_MAX];

	node_path(nic, path);
	nic->watch_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	return nic->watch_fd < 0 ? -1 : inotify_add_watch(nic->watch_fd, path, IN_ATTRIB);
}

void nic_check_node(struct nic *nic)
{
	char path[PATH_MAX];
	struct stat node;

	while (read(nic->watch_fd, path, sizeof(path)) > 0)
		;
	node_path(nic, path);
	/* The last event comes after the node has lost its link, but before its name has gone. */
	if (stat(path, &node) ? errno == ENOENT : !node.st_nlink)
		nic->removed = true;
}

/*
 * While a driver is taken from its users, their verbs fail first, and only then does the
 * kernel destroy what they had. The device leaves sysfs after that.
 */
bool nic_has_released(struct nic *nic, int err)
{
	if (!err)
		return true;
	WRITE_ONCE(nic->failed, true);
	return faccessat(nic->sysfs_fd, "node_guid", F_OK, 0) && errno == ENOENT;
}

int nic_open(struct nic *nic, struct ibv_context *context, u32 index)
{
	int err;

	*nic = (struct nic){ .context = context, .index = index, .watch_fd = -1 };
	snprintf(nic->name, sizeof(nic->name), "%s", ibv_get_device_name(context->device));
	nic->sysfs_fd = open(context->device->ibdev_path, O_PATH | O_CLOEXEC);
	if (nic->sysfs_fd < 0 || fcntl(context->async_fd, F_SETFL, O_NONBLOCK))
		goto fail;
	errno = ibv_query_device_ex(context, NULL, &nic->attr);
	if (errno)
		goto fail;
	nic->control_pd = ibv_alloc_pd(context);
	if (!nic->control_pd)
		goto fail;
	nic->store_pd = ibv_alloc_pd(context);
	if (!nic->store_pd)
		goto fail;
	nic->completions = nic_create_channel(nic);
	if (!nic->completions)
		goto fail;
	if (watch_node(nic) < 0)
		log_line("cannot watch for the removal of %s: %m", nic->name);
	return 0;

fail:
	err = errno ?: EIO;
	log_limited("cannot open %s: %s", nic->name, strerror(err));
	nic_close(nic);
	return -err;
}

/*
 * librdmacm may close the context of a device that has gone as soon as no identifier is on
 * it, and only an identifier hears of the removal. So the first to come here is kept.
 */
void nic_put_id(struct nic *nic, struct rdma_cm_id *id)
{
	id->context = NULL;
	if (nic->anchor)
		rdma_destroy_id(id);
	else
		nic->anchor = id;
}

/*
 * The context is librdmacm's, which closes it only once it sees some other device, and
 * the removal may be waiting for that. Leave it descriptors that hold nothing.
 */
static void detach_context(struct ibv_context *context)
{
	int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);

	dup3(fd, context->async_fd, O_CLOEXEC);
	dup3(fd, context->cmd_fd, O_CLOEXEC);
	close(fd);
}

void nic_close(struct nic *nic)
{
	nic_destroy_channel(nic->completions);
	if (nic->store_pd)
		ibv_dealloc_pd(nic->store_pd);
	if (nic->control_pd)
		ibv_dealloc_pd(nic->control_pd);
	if (nic->removed)
		detach_context(nic->context);
	if (nic->anchor)
		rdma_destroy_id(nic->anchor);
	if (nic->watch_fd >= 0)
		close(nic->watch_fd);
	if (nic->sysfs_fd >= 0)
		close(nic->sysfs_fd);
	nic->context = NULL;
}

int device_numa_node(const struct ibv_device *device)
{
	char path[PATH_MAX];
	struct phrase line;

	snprintf(path, sizeof(path), "%s/device/numa_node", device->ibdev_path);
	line = text_first_line(path);
	return *line.text ? strtol(line.text, NULL, 10) : -1;
}
