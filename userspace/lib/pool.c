// SPDX-License-Identifier: MIT
/* Managing servers and objects. */

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "internal.h"

/* Room for the first try at a list, and slack for what appears before the next. */
#define LIST_SLACK	16

static int manage(unsigned long command, void *arg, const char *why)
{
	int fd = yonder_device_open();
	int err;

	if (fd < 0)
		return fd;
	err = yonder_request(fd, command, arg, why);
	close(fd);
	return err;
}

/* Repeats a request until @array, which is part of @arg, has room for it all. */
static int fetch(unsigned long command, void *arg, const char *why, struct yonder_array *array,
		 size_t entry_size, void **result)
{
	void *entries = NULL;
	int err;

	do {
		free(entries);
		array->room = array->total + LIST_SLACK;
		array->total = 0;
		entries = calloc(array->room, entry_size);
		if (!entries)
			return yonder_fail_errno(-ENOMEM);
		array->entries = (uintptr_t)entries;
		err = manage(command, arg, why);
	} while (!err && array->total > array->room);

	if (err) {
		free(entries);
		return err;
	}
	*result = entries;
	return (int)array->total;
}

static int set_addr(char field[YONDER_ADDR_SIZE], const char *addr)
{
	size_t len = strlen(addr);

	if (len >= YONDER_ADDR_SIZE)
		return yonder_fail(-EINVAL, "an address of %zu characters is past the limit of %d",
				   len, YONDER_ADDR_SIZE - 1);
	memcpy(field, addr, len + 1);
	return 0;
}

int yonder_module_version(struct yonder_version *version)
{
	return manage(YONDER_IOC_VERSION, version, NULL);
}

static int change_server(unsigned long command, const char *addr, unsigned int flags)
{
	struct yonder_server_change req = { .flags = flags };
	int err = set_addr(req.addr, addr);

	if (err)
		return err;
	return manage(command, &req, req.why);
}

int yonder_server_add(const char *addr)
{
	return change_server(YONDER_IOC_SERVER_ADD, addr, 0);
}

int yonder_server_remove(const char *addr)
{
	return change_server(YONDER_IOC_SERVER_REMOVE, addr, 0);
}

int yonder_server_force_remove(const char *addr)
{
	return change_server(YONDER_IOC_SERVER_REMOVE, addr, YONDER_SERVER_FORCE);
}

int yonder_loss_list(struct yonder_server_info **servers)
{
	struct yonder_list list = {};

	return fetch(YONDER_IOC_LOSS_LIST, &list, list.why, &list.array, sizeof(**servers),
		     (void **)servers);
}

int yonder_loss_accept(void)
{
	struct yonder_accept_loss req = {};

	return manage(YONDER_IOC_ACCEPT_LOSS, &req, req.why);
}

int yonder_server_attach(const char *addr, const char *path)
{
	struct yonder_server_store req = { .fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY) };
	int err;

	if (req.fd < 0)
		return yonder_fail(-errno, "cannot open %s: %s", path, strerror(errno));
	err = set_addr(req.addr, addr);
	if (!err)
		err = manage(YONDER_IOC_SERVER_ATTACH, &req, req.why);
	close(req.fd);
	return err;
}

int yonder_server_detach(const char *addr)
{
	struct yonder_server_store req = {};
	int err = set_addr(req.addr, addr);

	if (err)
		return err;
	return manage(YONDER_IOC_SERVER_DETACH, &req, req.why);
}

int yonder_server_release(const char *addr, const char *host)
{
	struct yonder_server_store req = {};
	size_t len = strlen(host);
	int err;

	if (len >= sizeof(req.host))
		return yonder_fail(-EINVAL, "a host's name has at most %d characters",
				   YONDER_HOST_SIZE - 1);
	memcpy(req.host, host, len);
	err = set_addr(req.addr, addr);
	if (err)
		return err;
	return manage(YONDER_IOC_SERVER_RELEASE, &req, req.why);
}

static int drain(struct yonder_drain *req, yonder_progress_fn *progress, void *arg)
{
	int fd = yonder_device_open();
	int err = 0;

	if (fd < 0)
		return fd;
	while (!err && !req->done) {
		err = yonder_request(fd, YONDER_IOC_SERVER_DRAIN, req, req->why);
		if (!err && progress && progress(req->moved, req->total, arg) && !req->done)
			err = yonder_fail(-ECANCELED, "stopped, with %llu of %llu bytes moved",
					  req->moved, req->total);
	}
	close(fd);
	return err;
}

int yonder_server_drain(const char *addr, yonder_progress_fn *progress, void *arg)
{
	struct yonder_drain req = {};
	int err = set_addr(req.addr, addr);

	if (err)
		return err;
	return drain(&req, progress, arg);
}

int yonder_server_resize(const char *addr, uint64_t size, yonder_progress_fn *progress, void *arg)
{
	struct yonder_drain req = { .size = size, .flags = YONDER_DRAIN_RESIZE };
	int err = set_addr(req.addr, addr);

	if (err)
		return err;
	return drain(&req, progress, arg);
}

int yonder_server_list(struct yonder_server_info **servers)
{
	struct yonder_list req = {};

	return fetch(YONDER_IOC_SERVER_LIST, &req, req.why, &req.array, sizeof(**servers),
		     (void **)servers);
}

static int create(struct yonder_create *req, const char *name, const char *on, mode_t mode)
{
	int err = yonder_set_name(req->name, name);

	if (err)
		return err;
	err = set_addr(req->on, on ?: "");
	if (err)
		return err;
	req->flags |= YONDER_CREATE_MODE;
	req->mode = mode;
	return manage(YONDER_IOC_CREATE, req, req->why);
}

int yonder_index_create_mode(const char *name, const char *on, enum yonder_lease_policy policy,
			     mode_t mode)
{
	struct yonder_create req = { .kind = YONDER_KIND_INDEX, .lease_policy = policy };

	return create(&req, name, on, mode);
}

int yonder_index_create(const char *name, const char *on, enum yonder_lease_policy policy)
{
	return yonder_index_create_mode(name, on, policy, YONDER_MODE_DEFAULT);
}

int yonder_region_create_mode(const char *name, uint64_t size, const char *on,
			      const char *apart_from, unsigned int flags, mode_t mode)
{
	struct yonder_create req = { .kind = YONDER_KIND_REGION, .flags = flags, .size = size };
	int err = yonder_set_name(req.apart_from, apart_from ?: "");

	if (err)
		return err;
	return create(&req, name, on, mode);
}

int yonder_region_create(const char *name, uint64_t size, const char *on, const char *apart_from,
			 unsigned int flags)
{
	return yonder_region_create_mode(name, size, on, apart_from, flags, YONDER_MODE_DEFAULT);
}

static int resize(const char *name, uint64_t size, unsigned int flags)
{
	struct yonder_resize req = { .size = size, .flags = flags };
	int err = yonder_set_name(req.name, name);

	if (err)
		return err;
	return manage(YONDER_IOC_RESIZE, &req, req.why);
}

int yonder_region_resize(const char *name, uint64_t size)
{
	return resize(name, size, 0);
}

int yonder_region_shrink(const char *name, uint64_t size)
{
	return resize(name, size, YONDER_RESIZE_SHRINK);
}

int yonder_object_drop(const char *name, unsigned int kind)
{
	struct yonder_drop req = { .kind = kind };
	int err = yonder_set_name(req.name, name);

	if (err)
		return err;
	return manage(YONDER_IOC_DROP, &req, req.why);
}

int yonder_object_list(unsigned int kind, struct yonder_object_info **objects, bool *partial)
{
	struct yonder_list req = { .kind = kind };
	void *entries = NULL;
	int nr, err = 0;

	nr = fetch(YONDER_IOC_LIST, &req, req.why, &req.array, sizeof(**objects), &entries);
	if (nr < 0)
		return nr;
	if (req.result_flags & YONDER_LIST_PARTIAL)
		err = yonder_fail(-EHOSTDOWN, "%.*s", YONDER_WHY_SIZE, req.why);
	if (partial) {
		*partial = err;
	} else if (err) {
		free(entries);
		return err;
	}
	*objects = entries;
	return nr;
}

int yonder_object_stat(const char *name, unsigned int kind, struct yonder_object_info *info)
{
	struct yonder_info req = { .kind = kind };
	int err;

	err = yonder_set_name(req.name, name);
	if (err)
		return err;
	err = manage(YONDER_IOC_INFO, &req, req.why);
	if (!err)
		*info = req.object;
	return err;
}

int yonder_object_shares(const char *name, struct yonder_share **shares)
{
	struct yonder_info req = {};
	int err = yonder_set_name(req.name, name);

	if (err)
		return err;
	return fetch(YONDER_IOC_INFO, &req, req.why, &req.shares, sizeof(**shares),
		     (void **)shares);
}

int yonder_object_holders(const char *name, struct yonder_holder **holders)
{
	struct yonder_info req = {};
	int err = yonder_set_name(req.name, name);

	if (err)
		return err;
	return fetch(YONDER_IOC_INFO, &req, req.why, &req.holders, sizeof(**holders),
		     (void **)holders);
}

int yonder_object_chmod(const char *name, mode_t mode)
{
	struct yonder_setattr req = { .valid = YONDER_ATTR_MODE, .mode = mode };
	int err = yonder_set_name(req.name, name);

	if (err)
		return err;
	return manage(YONDER_IOC_SETATTR, &req, req.why);
}

int yonder_object_chown(const char *name, uid_t uid, gid_t gid)
{
	struct yonder_setattr req = {};
	int err;

	if (uid != (uid_t)-1) {
		req.valid |= YONDER_ATTR_UID;
		req.uid = uid;
	}
	if (gid != (gid_t)-1) {
		req.valid |= YONDER_ATTR_GID;
		req.gid = gid;
	}
	err = yonder_set_name(req.name, name);
	if (err)
		return err;
	return manage(YONDER_IOC_SETATTR, &req, req.why);
}

int yonder_disk_attach(const char *region, unsigned int flags, unsigned int timeout)
{
	struct yonder_attach req = { .flags = flags, .timeout = timeout };
	int err;

	err = yonder_set_name(req.region, region);
	if (err)
		return err;
	err = manage(YONDER_IOC_DISK_ATTACH, &req, req.why);
	if (err)
		return err;
	return (int)req.number;
}

static int detach_disk(const char *region, unsigned int flags)
{
	struct yonder_attach req = { .flags = flags };
	int err = yonder_set_name(req.region, region);

	if (err)
		return err;
	return manage(YONDER_IOC_DISK_DETACH, &req, req.why);
}

int yonder_disk_detach(const char *region)
{
	return detach_disk(region, 0);
}

int yonder_disk_force_detach(const char *region)
{
	return detach_disk(region, YONDER_DISK_FORCE);
}

int yonder_disk_list(struct yonder_disk_info **disks)
{
	struct yonder_list req = {};

	return fetch(YONDER_IOC_DISK_LIST, &req, req.why, &req.array, sizeof(**disks),
		     (void **)disks);
}
