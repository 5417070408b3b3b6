// SPDX-License-Identifier: GPL-2.0-only

#include <linux/capability.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/uaccess.h>
#include <yonder/redo.h>

#include "admin/catalog.h"
#include "admin/list.h"
#include "api/index.h"
#include "api/manage.h"
#include "api/perm.h"
#include "api/pool.h"
#include "api/region.h"
#include "base/deadline.h"
#include "cluster/member_change.h"
#include "cluster/membership.h"
#include "cluster/sync.h"
#include "disk/disk.h"
#include "region/dax/store.h"

/* A listing of servers is wanted most when one of them hangs. */
#define STATUS_MS	1000
#define LIST_TRIES	3

static int check_address(const char *addr, char *why)
{
	if (memchr(addr, 0, YONDER_ADDR_SIZE))
		return 0;
	return yonder_why(why, -EINVAL, "an address has at most %d characters",
			  YONDER_ADDR_SIZE - 1);
}

static int append(struct yonder_array *array, const void *entry, size_t size)
{
	u64 at = array->entries + (u64)array->total * size;

	if (array->total++ >= array->room)
		return 0;
	return copy_to_user(u64_to_user_ptr(at), entry, size) ? -EFAULT : 0;
}

int yonder_manage_version(struct yonder_version *version)
{
	version->abi = YONDER_ABI_VERSION;
	version->protocol = YONDER_WIRE_VERSION;
	version->features = YONDER_FEATURE_INDEX | YONDER_FEATURE_LEASES |
			    YONDER_FEATURE_REGIONS | YONDER_FEATURE_URING | YONDER_FEATURE_DISKS |
			    YONDER_FEATURE_TASKS | YONDER_FEATURE_ATTACH;
	strscpy(version->release, YONDER_VERSION, sizeof(version->release));
	return 0;
}

int yonder_manage_server(struct yonder_server_change *change, bool add)
{
	if (!capable(CAP_SYS_ADMIN))
		return yonder_why(change->why, -EPERM, "changing servers needs CAP_SYS_ADMIN");
	if (change->flags & ~(add ? 0 : YONDER_SERVER_FORCE) || !yonder_is_zero(change->reserved) ||
	    check_address(change->addr, change->why))
		return -EINVAL;
	if (add)
		return yonder_members_add(change->addr, change->why);
	return yonder_members_remove(change->addr, change->flags & YONDER_SERVER_FORCE,
				     change->why);
}

int yonder_manage_accept_loss(struct yonder_accept_loss *accept)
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

int yonder_manage_store(struct yonder_server_store *store, unsigned int cmd)
{
	struct yonder_server *server;
	int err;

	if (!capable(CAP_SYS_ADMIN))
		return yonder_why(store->why, -EPERM, "load/store access needs CAP_SYS_ADMIN");
	if (!yonder_is_zero(store->reserved) || !memchr(store->host, 0, sizeof(store->host)) ||
	    check_address(store->addr, store->why))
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

static void describe_server(struct yonder_server *server, struct yonder_server_info *info)
{
	struct yonder_peer peer = { .server = server, .conn = yonder_server_conn(server) };
	struct yonder_server_report report;
	struct yonder_wire_status status;

	memset(info, 0, sizeof(*info));
	if (peer.conn) {
		const struct yonder_conn_info *conn_info = yonder_conn_info(peer.conn);

		if (!yonder_peer_status(&peer, &status, yonder_deadline_ms(STATUS_MS))) {
			info->capacity = le64_to_cpu(status.size);
			info->free = le64_to_cpu(status.free);
			info->held = le64_to_cpu(status.held);
			if (le32_to_cpu(status.flags) & YONDER_WIRE_CLOSED)
				info->flags |= YONDER_SERVER_CLOSED;
		}
		info->status = YONDER_STATUS_UP;
		info->lock_words = yonder_conn_link(peer.conn)->lock_groups *
				   YONDER_LOCK_GROUP_WORDS;
		if (conn_info->device_locks)
			info->flags |= YONDER_SERVER_DEVICE_LOCKS;
		if (conn_info->served_locks)
			info->flags |= YONDER_SERVER_SERVED_LOCKS;
		info->inline_test = conn_info->inline_test;
		info->atomics_test = conn_info->atomics_test;
		yonder_conn_put(peer.conn);
	}

	yonder_server_report(server, &report);
	if (!report.up || !peer.conn)
		info->status = report.why[0] ? YONDER_STATUS_DOWN : YONDER_STATUS_CONNECTING;
	info->id = READ_ONCE(server->id);
	if (yonder_dax_store_attached(info->id))
		info->flags |= YONDER_SERVER_ATTACHED;
	strscpy_pad(info->addr, server->name, sizeof(info->addr));
	strscpy_pad(info->error, report.why, sizeof(info->error));
}

static int describe_servers(struct yonder_array *array)
{
	struct yonder_server_info info;
	struct yonder_server *server;
	unsigned int slot;
	int err = 0;

	array->total = 0;
	for (slot = 0; !err && (server = yonder_server_next(&slot)); slot++) {
		describe_server(server, &info);
		yonder_server_put(server);
		err = append(array, &info, sizeof(info));
	}
	return err;
}

int yonder_manage_list_servers(struct yonder_list *list)
{
	unsigned int tries = LIST_TRIES;
	unsigned long epoch;
	int err;

	if (list->kind || !yonder_is_zero(list->reserved))
		return -EINVAL;
	list->result_flags = 0;
	yonder_members_sync(NULL);
	/* The servers' answers may tell of other members. */
	do {
		epoch = yonder_servers_epoch();
		err = describe_servers(&list->array);
		yonder_members_sync(NULL);
	} while (!err && epoch != yonder_servers_epoch() && --tries);
	return err;
}

int yonder_manage_list_losses(struct yonder_list *list)
{
	struct yonder_server_info info;
	unsigned int nr;
	int err;

	if (list->kind || !yonder_is_zero(list->reserved))
		return -EINVAL;
	list->array.total = 0;
	list->result_flags = 0;
	err = yonder_members_sync(list->why);
	for (nr = 0; !err && yonder_membership_loss(nr, &info); nr++)
		err = append(&list->array, &info, sizeof(info));
	return err;
}

int yonder_manage_create(struct yonder_create *create)
{
	struct yonder_descriptor desc = { .info.lease_policy = create->lease_policy };
	int err;

	if (create->flags & ~(YONDER_CREATE_MODE | YONDER_CREATE_SWAP) ||
	    !yonder_is_zero(create->reserved))
		return -EINVAL;
	err = yonder_name_check(create->name, create->why) ?:
	      check_address(create->on, create->why);
	if (err)
		return err;
	if (create->kind != YONDER_KIND_INDEX && create->kind != YONDER_KIND_REGION)
		return yonder_why(create->why, -EINVAL, "%u is no kind of object", create->kind);
	if (create->lease_policy > YONDER_LEASES_OFF)
		return yonder_why(create->why, -EINVAL, "%u is no lease policy",
				  create->lease_policy);
	if (create->mode & ~0777)
		return yonder_why(create->why, -EINVAL, "a mode is at most 0777");

	strscpy(desc.info.name, create->name, sizeof(desc.info.name));
	yonder_perm_init(&desc.info, create->flags & YONDER_CREATE_MODE ? create->mode :
			 YONDER_MODE_DEFAULT);
	if (create->kind == YONDER_KIND_REGION)
		return yonder_api_region_create(&desc, create);
	if (create->size || create->apart_from[0] || create->flags & YONDER_CREATE_SWAP)
		return yonder_why(create->why, -EINVAL,
				  "only regions have a size, keep apart, or are for swap");
	return yonder_index_create(&desc, create->on, create->why);
}

static int emit_object(const void *entry, void *array)
{
	struct yonder_object_info info = *(const struct yonder_object_info *)entry;

	yonder_perm_show(&info);
	return append(array, &info, sizeof(info));
}

int yonder_manage_list(struct yonder_list *list)
{
	bool partial = false;
	int err;

	if (list->kind > YONDER_KIND_REGION || !yonder_is_zero(list->reserved))
		return -EINVAL;
	list->array.total = 0;
	err = yonder_list_objects(list->kind, emit_object, &list->array, &partial, list->why);
	list->result_flags = partial ? YONDER_LIST_PARTIAL : 0;
	return err;
}

static int emit_share(const void *share, void *array)
{
	return append(array, share, sizeof(struct yonder_share));
}

static int emit_holder(const void *holder, void *array)
{
	return append(array, holder, sizeof(struct yonder_holder));
}

int yonder_manage_info(struct yonder_info *info)
{
	struct yonder_descriptor desc;
	int err;

	if (info->kind > YONDER_KIND_REGION || info->reserved)
		return -EINVAL;
	info->shares.total = 0;
	info->holders.total = 0;
	err = yonder_catalog_peek(info->name, info->kind, &desc, info->why);
	if (err)
		return err;

	if (desc.info.kind == YONDER_KIND_INDEX && desc.info.health == YONDER_HEALTH_OK &&
	    !yonder_perm_access(&desc.info, MAY_READ, NULL))
		err = yonder_list_holders(&desc, emit_holder, &info->holders, info->why);
	if (!err)
		err = yonder_list_shares(&desc, emit_share, &info->shares, info->why);
	info->object = desc.info;
	yonder_perm_show(&info->object);
	return err;
}

int yonder_manage_drop(struct yonder_drop *drop)
{
	struct yonder_descriptor desc;

	if (drop->kind > YONDER_KIND_REGION || drop->flags || !yonder_is_zero(drop->reserved))
		return -EINVAL;
	return yonder_catalog_find(drop->name, drop->kind, &desc, drop->why) ?:
	       yonder_perm_drop(&desc.info, drop->why) ?:
	       yonder_catalog_drop(&desc, drop->why);
}

static u32 if_valid(const struct yonder_setattr *attr, u32 which, u32 value)
{
	return attr->valid & which ? value : YONDER_WIRE_UNCHANGED;
}

static bool is_attached(u64 id)
{
	struct yonder_disk_info disk;
	u32 from;

	for (from = 0; yonder_disk_next(from, &disk); from = disk.number + 1)
		if (disk.id == id)
			return true;
	return false;
}

int yonder_manage_setattr(struct yonder_setattr *attr)
{
	struct yonder_setattr mapped = *attr;
	struct yonder_descriptor desc;
	int err;

	if (attr->valid & ~(YONDER_ATTR_MODE | YONDER_ATTR_UID | YONDER_ATTR_GID) ||
	    !yonder_is_zero(attr->reserved))
		return -EINVAL;
	if (attr->valid & YONDER_ATTR_MODE && attr->mode & ~0777)
		return yonder_why(attr->why, -EINVAL, "a mode is at most 0777");

	err = yonder_catalog_find(attr->name, 0, &desc, attr->why) ?:
	      yonder_catalog_need_home(&desc, attr->why);
	if (err)
		return err;
	err = yonder_perm_setattr(&desc.info, &mapped);
	if (err)
		return yonder_why(attr->why, err, "%s", mapped.why);
	if (yonder_perm_shares(&desc.info, &mapped) && is_attached(desc.info.id))
		return yonder_why(attr->why, -EBUSY,
				  "'%s' is attached as a disk, and must stay private; detach it first",
				  desc.info.name);
	return yonder_catalog_setattr(&desc, if_valid(attr, YONDER_ATTR_UID, mapped.uid),
				      if_valid(attr, YONDER_ATTR_GID, mapped.gid),
				      if_valid(attr, YONDER_ATTR_MODE, mapped.mode), attr->why);
}

static int check_attach(struct yonder_attach *attach, u32 flags)
{
	if (!capable(CAP_SYS_ADMIN))
		return yonder_why(attach->why, -EPERM,
				  "attaching and detaching disks needs CAP_SYS_ADMIN");
	if (attach->flags & ~flags || !yonder_is_zero(attach->reserved))
		return -EINVAL;
	if (attach->timeout > YONDER_DISK_TIMEOUT_MAX)
		return yonder_why(attach->why, -EINVAL, "a time-out is at most %d seconds",
				  YONDER_DISK_TIMEOUT_MAX);
	return yonder_name_check(attach->region, attach->why);
}

int yonder_manage_attach(struct yonder_attach *attach)
{
	bool read_only = attach->flags & YONDER_DISK_READ_ONLY;
	struct yonder_descriptor desc;
	int err, number;

	err = check_attach(attach, YONDER_DISK_READ_ONLY) ?:
	      yonder_catalog_find(attach->region, YONDER_KIND_REGION, &desc, attach->why) ?:
	      yonder_catalog_need_home(&desc, attach->why) ?:
	      yonder_perm_access(&desc.info, MAY_READ | (read_only ? 0 : MAY_WRITE), attach->why);
	if (err)
		return err;
	err = yonder_perm_attach(&desc.info, attach->why);
	if (err)
		return err;
	number = yonder_disk_attach(&desc, read_only, attach->timeout, attach->why);
	if (number < 0)
		return number;
	attach->number = number;
	return 0;
}

int yonder_manage_detach(struct yonder_attach *attach)
{
	int err = check_attach(attach, YONDER_DISK_READ_ONLY | YONDER_DISK_FORCE);

	if (err)
		return err;
	return yonder_disk_detach(attach->region, attach->flags & YONDER_DISK_FORCE, attach->why);
}

int yonder_manage_list_disks(struct yonder_list *list)
{
	struct yonder_disk_info info;
	int err = 0;
	u32 from;

	if (list->kind || !yonder_is_zero(list->reserved))
		return -EINVAL;
	list->array.total = 0;
	list->result_flags = 0;
	for (from = 0; !err && yonder_disk_next(from, &info); from = info.number + 1)
		err = append(&list->array, &info, sizeof(info));
	return err;
}
