// SPDX-License-Identifier: GPL-2.0-only
/* The ioctls that list and change the pool's servers. */

#include <linux/capability.h>
#include <linux/file.h>
#include <yonder/redo.h>

#include "api/args.h"
#include "api/ioctl.h"
#include "base/deadline.h"
#include "cluster/membership.h"
#include "cluster/peer.h"
#include "cluster/sync.h"
#include "region/dax/store.h"

/* A listing of servers is wanted most when one of them hangs. */
#define STATUS_MS	1000
#define LIST_TRIES	3

int yonder_ioctl_server_change(struct yonder_server_change *change, bool add)
{
	if (!capable(CAP_SYS_ADMIN))
		return yonder_why(change->why, -EPERM, "changing servers needs CAP_SYS_ADMIN");
	if (change->flags & ~(add ? 0 : YONDER_SERVER_FORCE) || !yonder_is_zero(change->reserved) ||
	    yonder_check_address(change->addr, change->why))
		return -EINVAL;
	if (add)
		return yonder_members_add(change->addr, change->why);
	return yonder_members_remove(change->addr, change->flags & YONDER_SERVER_FORCE,
				     change->why);
}

int yonder_ioctl_accept_loss(struct yonder_accept_loss *accept)
{
	if (!capable(CAP_SYS_ADMIN))
		return yonder_why(accept->why, -EPERM, "accepting a loss needs CAP_SYS_ADMIN");
	if (!yonder_is_zero(accept->reserved))
		return -EINVAL;
	return yonder_members_accept_loss(accept->why);
}

static int attach_store(struct yonder_server *server, int fd, char *why)
{
	struct file *file = fget(fd);
	int err;

	if (!file)
		return -EBADF;
	err = yonder_dax_store_attach(server, file, why);
	fput(file);
	return err;
}

int yonder_ioctl_server_store(struct yonder_server_store *store, unsigned int cmd)
{
	struct yonder_server *server;
	int err;

	if (!capable(CAP_SYS_ADMIN))
		return yonder_why(store->why, -EPERM, "load/store access needs CAP_SYS_ADMIN");
	if (!yonder_is_zero(store->reserved) || !memchr(store->host, 0, sizeof(store->host)) ||
	    yonder_check_address(store->addr, store->why))
		return -EINVAL;
	server = yonder_server_find(store->addr, store->why);
	if (IS_ERR(server))
		return PTR_ERR(server);

	if (cmd == YONDER_IOC_SERVER_ATTACH)
		err = attach_store(server, store->fd, store->why);
	else if (cmd == YONDER_IOC_SERVER_DETACH)
		err = yonder_dax_store_detach(server, store->why);
	else
		err = yonder_dax_store_release(server, store->host, store->why);
	yonder_server_put(server);
	return err;
}

static void describe_server(const struct yonder_peer *peer, const struct yonder_answer *answer,
			    struct yonder_server_info *info)
{
	const struct yonder_wire_status *status = &answer->status;
	struct yonder_server *server = peer->server;
	struct yonder_server_report report;

	memset(info, 0, sizeof(*info));
	if (peer->conn) {
		const struct yonder_conn_info *conn_info = yonder_conn_info(peer->conn);

		if (!answer->err) {
			info->capacity = le64_to_cpu(status->size);
			info->free = le64_to_cpu(status->free);
			info->held = le64_to_cpu(status->held);
			if (le32_to_cpu(status->flags) & YONDER_WIRE_CLOSED)
				info->flags |= YONDER_SERVER_CLOSED;
		}
		info->status = YONDER_STATUS_UP;
		info->lock_words = yonder_conn_link(peer->conn)->lock_groups *
				   YONDER_LOCK_GROUP_WORDS;
		if (conn_info->device_locks)
			info->flags |= YONDER_SERVER_DEVICE_LOCKS;
		if (yonder_conn_link(peer->conn)->served_locks)
			info->flags |= YONDER_SERVER_SERVED_LOCKS;
		info->inline_test = conn_info->inline_test;
		info->atomics_test = conn_info->atomics_test;
	}

	yonder_server_report(server, &report);
	if (!report.up || !peer->conn)
		info->status = report.why[0] ? YONDER_STATUS_DOWN : YONDER_STATUS_CONNECTING;
	info->id = READ_ONCE(server->id);
	if (yonder_dax_store_attached(info->id))
		info->flags |= YONDER_SERVER_ATTACHED;
	strscpy_pad(info->addr, server->name, sizeof(info->addr));
	strscpy_pad(info->error, report.why, sizeof(info->error));
}

static int describe_servers(struct yonder_array *array)
{
	struct yonder_members *servers = yonder_members_get_listed();
	struct yonder_server_info info;
	unsigned int i;
	int err;

	if (!servers)
		return -ENOMEM;
	array->total = 0;
	err = yonder_status_all(servers, 0, yonder_deadline_ms(STATUS_MS));
	for (i = 0; i < servers->nr && !err; i++) {
		describe_server(&servers->peers[i], &servers->answers[i], &info);
		err = yonder_array_append(array, &info, sizeof(info));
	}
	yonder_members_put(servers);
	return err;
}

int yonder_ioctl_server_list(struct yonder_list *list)
{
	unsigned int tries = LIST_TRIES;
	unsigned long epoch;
	int err;

	if (yonder_list_begin(list, 0))
		return -EINVAL;
	yonder_members_sync(NULL);
	/* The servers' answers may tell of other members. */
	do {
		epoch = yonder_servers_epoch();
		err = describe_servers(&list->array);
		yonder_members_sync(NULL);
	} while (!err && epoch != yonder_servers_epoch() && --tries);
	return err;
}

int yonder_ioctl_loss_list(struct yonder_list *list)
{
	struct yonder_server_info info;
	unsigned int nr;
	int err;

	if (yonder_list_begin(list, 0))
		return -EINVAL;
	err = yonder_members_sync(list->why);
	for (nr = 0; !err && yonder_membership_loss(nr, &info); nr++)
		err = yonder_array_append(&list->array, &info, sizeof(info));
	return err;
}
