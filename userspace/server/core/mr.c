// SPDX-License-Identifier: GPL-2.0-only

#include "core/server.h"

#define REVOKE_RETRY_NS	(100 * NSEC_PER_MSEC)

/**
 * struct mr - some memory, and its registration with each device
 * @work: makes them agree with @wanted
 * @stuck: in that list of struct mr_table, while a device fails to deregister it
 * @revoking: in that list of struct mr_table, once mr_revoke() has closed it
 * @object: what mr_revoke() was given
 * @next: is queued when it is freed, or NULL
 * @memory: of the MR
 * @len: its size
 * @addr: its I/O address
 * @wanted: a bit for each device that it should be registered with
 * @ready: those of @wanted that it is known to be registered with
 * @held: those that it may be registered with
 * @closed: it is freed once it is registered with none
 * @hurried: a request waits for a key, so @work is urgent
 * @error: why a device of @wanted is not @ready, for the request that waited
 * @fill: the memory has no pages yet
 * @registered: the devices that have an entry in @keys
 * @result: of the latest run of @work
 * @keys: by device
 *
 * From @fill on the fields belong to @work, but for the keys of devices that are @ready.
 */
struct mr {
	struct work work;
	struct list_head stuck;
	struct list_head revoking;
	u64 object;
	struct work *next;
	void *memory;
	size_t len;
	u64 addr;
	u32 wanted;
	u32 ready;
	u32 held;
	bool closed;
	bool hurried;
	int error;

	bool fill;
	u32 registered;
	int result;
	struct registration keys[SERVER_DEVICES_MAX];
};

/* The lowest device in @mask from @first on, or SERVER_DEVICES_MAX. */
static u32 next_device(u32 mask, u32 first)
{
	return mask >> first ? first + __ffs(mask >> first) : SERVER_DEVICES_MAX;
}

#define for_each_device(device, mask)						\
	for (u32 device = next_device(mask, 0); device < SERVER_DEVICES_MAX;	\
	     device = next_device(mask, device + 1))

/*
 * A NIC may give a new MR an old rkey, so it is the address that tells them apart.
 * It is as aligned as the memory is, so that the NIC can use huge pages.
 */
u64 mr_new_address(struct server *server, const void *memory)
{
	struct mr_table *mrs = &server->mrs;

	if (!++mrs->generation)
		mrs->generation = 1;
	return (u64)mrs->generation << YONDER_WIRE_GENERATION_SHIFT |
	       (uintptr_t)memory % YONDER_WIRE_SEGMENT_MAX;
}

static void mr_work(struct server *server, struct work *work)
{
	struct mr *mr = container_of(work, struct mr, work);
	u32 wanted = READ_ONCE(mr->wanted);

	mr->result = 0;
	for_each_device(device, mr->registered & ~wanted)
		if (!server->ops->dereg_mr(server, device, &mr->keys[device]))
			mr->registered &= ~BIT(device);
	if (READ_ONCE(server->exiting))
		return;

	if (mr->fill && wanted) {
		mr->result = store_segment_fill(server->store, mr->memory, mr->len);
		if (mr->result)
			return;
		mr->fill = false;
	}
	for_each_device(device, wanted & ~mr->registered) {
		int err = server->ops->reg_mr(server, device, mr->memory, mr->len, mr->addr,
					      &mr->keys[device]);

		if (err)
			mr->result = err;
		else
			mr->registered |= BIT(device);
	}
}

static void queue_memory_work(struct server *server, struct work *work, enum work_priority priority)
{
	work_queue(&server->workqueues[WORKQUEUE_MEMORY], work, priority);
}

static void mr_free(struct server *server, struct mr *mr)
{
	if (mr->next)
		queue_memory_work(server, mr->next, WORK_ORDINARY);
	idmap_remove(&server->mrs.all, (uintptr_t)mr->memory);
	list_del(&mr->stuck);
	list_del(&mr->revoking);
	free(mr);
}

static void mr_done(struct server *server, struct work *work)
{
	struct mr *mr = container_of(work, struct mr, work);

	mr->ready = mr->registered & mr->wanted;
	if (work_is_waiting(work))
		return;
	mr->error = mr->hurried ? mr->result : 0;
	mr->hurried = false;
	mr->held = mr->registered;
	list_del_init(&mr->stuck);
	if (mr->registered & ~mr->wanted)
		list_add_tail(&mr->stuck, &server->mrs.stuck);
	else if (mr->closed)
		mr_free(server, mr);
}

static void mr_update(struct server *server, struct mr *mr, u32 wanted,
		      enum work_priority priority)
{
	WRITE_ONCE(mr->wanted, wanted);
	mr->ready &= wanted;
	mr->error = 0;
	mr->hurried = priority == WORK_URGENT;
	mr->held |= wanted;
	queue_memory_work(server, &mr->work, priority);
}

struct mr *mr_open(struct server *server, void *memory, size_t len, bool fill)
{
	struct mr *mr = malloc(sizeof(*mr));

	if (!mr || !idmap_add(&server->mrs.all, (uintptr_t)memory, mr)) {
		free(mr);
		return NULL;
	}
	*mr = (struct mr){ .memory = memory, .len = len, .fill = fill };
	mr->addr = mr_new_address(server, memory);
	work_init(&mr->work, mr_work, mr_done);
	INIT_LIST_HEAD(&mr->stuck);
	INIT_LIST_HEAD(&mr->revoking);
	if (server->mrs.devices)
		mr_update(server, mr, server->mrs.devices, WORK_URGENT);
	return mr;
}

u64 mr_addr(const struct mr *mr)
{
	return mr->addr;
}

int mr_rkey(struct server *server, struct mr *mr, u32 device, u32 *rkey)
{
	int err = mr->error;

	mr->error = 0;
	if (mr->ready & BIT(device)) {
		*rkey = mr->keys[device].rkey;
		return 0;
	}
	if (err)
		return err;
	if (!mr->hurried)
		mr_update(server, mr, mr->wanted, WORK_URGENT);
	return -EAGAIN;
}

void mr_close(struct server *server, struct mr *mr, enum work_priority priority)
{
	mr->closed = true;
	mr_update(server, mr, 0, priority);
}

void mr_revoke(struct server *server, struct mr *mr, u64 object)
{
	mr->object = object;
	list_add_tail(&mr->revoking, &server->mrs.revoking);
	mr_close(server, mr, WORK_URGENT);
}

bool mrs_are_revoked(const struct server *server, u64 object)
{
	struct mr *mr;

	list_for_each_entry(mr, &server->mrs.revoking, revoking)
		if (mr->object == object)
			return false;
	return true;
}

void mr_queue_after(struct server *server, const void *memory, struct work *work)
{
	struct mr *mr = idmap_find(&server->mrs.all, (uintptr_t)memory);

	if (mr)
		mr->next = work;
	else
		queue_memory_work(server, work, WORK_ORDINARY);
}

u64 mrs_stuck_bytes(const struct server *server)
{
	struct mr *mr;
	u64 bytes = 0;

	list_for_each_entry(mr, &server->mrs.stuck, stuck)
		bytes += mr->next ? mr->len : 0;
	return bytes;
}

void mrs_init(struct mr_table *mrs)
{
	INIT_LIST_HEAD(&mrs->stuck);
	INIT_LIST_HEAD(&mrs->revoking);
}

void mrs_poll(struct server *server)
{
	struct mr_table *mrs = &server->mrs;
	struct mr *mr;

	if (list_empty(&mrs->stuck))
		return;
	if (server->now >= mrs->retry_at) {
		mrs->retry_at = server->now + REVOKE_RETRY_NS;
		list_for_each_entry(mr, &mrs->stuck, stuck)
			if (!work_is_waiting(&mr->work))
				queue_memory_work(server, &mr->work, WORK_ORDINARY);
	}
	server_wake_at(server, mrs->retry_at);
}

void mrs_exit(struct server *server)
{
	struct mr *mr, *ahead;

	workqueue_flush(&server->workqueues[WORKQUEUE_MEMORY]);
	list_for_each_entry_safe(mr, ahead, &server->mrs.stuck, stuck)
		mr_free(server, mr);
	workqueue_flush(&server->workqueues[WORKQUEUE_MEMORY]);
}

/*
 * An MR is deregistered before it is registered. So in whatever order their work runs, none is
 * on more devices than were in use either before or after, and the memlock limit holds.
 */
static void set_devices(struct server *server, u32 devices)
{
	struct mr *mr;

	if (devices == server->mrs.devices)
		return;
	server->mrs.devices = devices;
	idmap_for_each(mr, &server->mrs.all)
		if (!mr->closed)
			mr_update(server, mr, devices, WORK_ORDINARY);
}

u32 mrs_held_devices(const struct server *server)
{
	u32 devices = server->mrs.devices;
	struct mr *mr;

	idmap_for_each(mr, &server->mrs.all)
		devices |= mr->held;
	return devices;
}

bool mrs_fit(const struct server *server, u64 size, u32 devices)
{
	u64 lockable = server->config->lockable;

	return !lockable || size * max_t(u32, hweight64(devices), 1) <= lockable;
}

int mrs_add_device(struct server *server, u32 device, u32 busy)
{
	u32 devices = server->mrs.devices | BIT(device);

	if (devices == server->mrs.devices)
		return 0;
	/* Each registration is charged to the limit again, so devices that are idle make way. */
	if (!mrs_fit(server, server->store->size, devices)) {
		devices = busy | BIT(device);
		if (!mrs_fit(server, server->store->size, devices))
			return -ENOMEM;
	}
	set_devices(server, devices);
	return 0;
}

void mrs_remove_device(struct server *server, u32 device)
{
	set_devices(server, server->mrs.devices & ~BIT(device));
}
