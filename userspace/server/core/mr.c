// SPDX-License-Identifier: GPL-2.0-only

#include "core/server.h"

#define REVOKE_RETRY_NS	(100 * NSEC_PER_MSEC)

/**
 * struct pin - the registrations of an MR, which they outlive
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
 * @held: those that it may be registered with, and is counted for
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
struct pin {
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

static void pin_work(struct server *server, struct work *work)
{
	struct pin *pin = container_of(work, struct pin, work);
	u32 wanted = READ_ONCE(pin->wanted);

	pin->result = 0;
	for_each_device(device, pin->registered & ~wanted)
		if (!server->ops->dereg_mr(server, device, &pin->keys[device]))
			pin->registered &= ~BIT(device);
	if (READ_ONCE(server->exiting))
		return;

	if (pin->fill && wanted) {
		pin->result = store_segment_fill(server->store, pin->memory, pin->len);
		if (pin->result)
			return;
		pin->fill = false;
	}
	for_each_device(device, wanted & ~pin->registered) {
		int err = server->ops->reg_mr(server, device, pin->memory, pin->len, pin->addr,
					      &pin->keys[device]);

		if (err)
			pin->result = err;
		else
			pin->registered |= BIT(device);
	}
}

static void set_held(struct mr_table *mrs, struct pin *pin, u32 held)
{
	for_each_device(device, pin->held)
		mrs->holders[device]--;
	pin->held = held;
	for_each_device(device, pin->held)
		mrs->holders[device]++;
}

static void queue_memory_work(struct server *server, struct work *work, enum work_priority priority)
{
	work_queue(&server->workqueues[WORKQUEUE_MEMORY], work, priority);
}

static void pin_free(struct server *server, struct pin *pin)
{
	if (pin->next)
		queue_memory_work(server, pin->next, WORK_ORDINARY);
	idmap_remove(&server->mrs.pins, (uintptr_t)pin->memory);
	list_del(&pin->stuck);
	list_del(&pin->revoking);
	free(pin);
}

static void pin_done(struct server *server, struct work *work)
{
	struct pin *pin = container_of(work, struct pin, work);

	pin->ready = pin->registered & pin->wanted;
	if (work_is_waiting(work))
		return;
	pin->error = pin->hurried ? pin->result : 0;
	pin->hurried = false;
	set_held(&server->mrs, pin, pin->registered);
	list_del_init(&pin->stuck);
	if (pin->registered & ~pin->wanted)
		list_add_tail(&pin->stuck, &server->mrs.stuck);
	else if (pin->closed)
		pin_free(server, pin);
}

static void pin_update(struct server *server, struct pin *pin, u32 wanted,
		       enum work_priority priority)
{
	WRITE_ONCE(pin->wanted, wanted);
	pin->ready &= wanted;
	pin->error = 0;
	pin->hurried = priority == WORK_URGENT;
	set_held(&server->mrs, pin, pin->held | wanted);
	queue_memory_work(server, &pin->work, priority);
}

int mr_open(struct server *server, struct mr *mr, void *memory, size_t len, bool fill)
{
	struct pin *pin = malloc(sizeof(*pin));

	if (!pin || !idmap_add(&server->mrs.pins, (uintptr_t)memory, pin)) {
		free(pin);
		return -ENOMEM;
	}
	*mr = (struct mr){ .addr = mr_new_address(server, memory), .pin = pin };
	*pin = (struct pin){ .memory = memory, .len = len, .addr = mr->addr, .fill = fill };
	work_init(&pin->work, pin_work, pin_done);
	INIT_LIST_HEAD(&pin->stuck);
	INIT_LIST_HEAD(&pin->revoking);
	if (server->mrs.devices)
		pin_update(server, pin, server->mrs.devices, WORK_URGENT);
	return 0;
}

int mr_rkey(struct server *server, const struct mr *mr, u32 device, u32 *rkey)
{
	struct pin *pin = mr->pin;
	int err = pin->error;

	pin->error = 0;
	if (pin->ready & BIT(device)) {
		*rkey = pin->keys[device].rkey;
		return 0;
	}
	if (err)
		return err;
	if (!pin->hurried)
		pin_update(server, pin, pin->wanted, WORK_URGENT);
	return -EAGAIN;
}

static void close_mr(struct server *server, struct mr *mr, enum work_priority priority)
{
	mr->pin->closed = true;
	pin_update(server, mr->pin, 0, priority);
	mr->pin = NULL;
}

void mr_close(struct server *server, struct mr *mr)
{
	if (mr->pin)
		close_mr(server, mr, WORK_ORDINARY);
}

void mr_revoke(struct server *server, struct mr *mr, u64 object)
{
	if (!mr->pin)
		return;
	mr->pin->object = object;
	list_add_tail(&mr->pin->revoking, &server->mrs.revoking);
	close_mr(server, mr, WORK_URGENT);
}

bool mrs_are_revoked(const struct server *server, u64 object)
{
	struct pin *pin;

	list_for_each_entry(pin, &server->mrs.revoking, revoking)
		if (pin->object == object)
			return false;
	return true;
}

void mr_queue_after(struct server *server, const void *memory, struct work *work)
{
	struct pin *pin = idmap_find(&server->mrs.pins, (uintptr_t)memory);

	if (pin)
		pin->next = work;
	else
		queue_memory_work(server, work, WORK_ORDINARY);
}

u64 mrs_stuck_bytes(const struct server *server)
{
	struct pin *pin;
	u64 bytes = 0;

	list_for_each_entry(pin, &server->mrs.stuck, stuck)
		bytes += pin->next ? pin->len : 0;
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
	struct pin *pin;

	if (list_empty(&mrs->stuck))
		return;
	if (server->now >= mrs->retry_at) {
		mrs->retry_at = server->now + REVOKE_RETRY_NS;
		list_for_each_entry(pin, &mrs->stuck, stuck)
			if (!work_is_waiting(&pin->work))
				queue_memory_work(server, &pin->work, WORK_ORDINARY);
	}
	server_wake_at(server, mrs->retry_at);
}

void mrs_exit(struct server *server)
{
	struct pin *pin, *ahead;

	workqueue_flush(&server->workqueues[WORKQUEUE_MEMORY]);
	list_for_each_entry_safe(pin, ahead, &server->mrs.stuck, stuck)
		pin_free(server, pin);
	workqueue_flush(&server->workqueues[WORKQUEUE_MEMORY]);
}

/*
 * A pin is deregistered before it is registered. So in whatever order the pins run, none is
 * on more devices than were in use either before or after, and the memlock limit holds.
 */
static void set_devices(struct server *server, u32 devices)
{
	struct pin *pin;

	if (devices == server->mrs.devices)
		return;
	server->mrs.devices = devices;
	idmap_for_each(pin, &server->mrs.pins)
		if (!pin->closed)
			pin_update(server, pin, devices, WORK_ORDINARY);
}

u32 mrs_held_devices(const struct server *server)
{
	u32 devices = server->mrs.devices;

	for (u32 device = 0; device < SERVER_DEVICES_MAX; device++)
		if (server->mrs.holders[device])
			devices |= BIT(device);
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
