// SPDX-License-Identifier: GPL-2.0-only

#include <unistd.h>

#include "control.h"

#define REVOKE_RETRY_US	10000

/**
 * struct pin - the registrations of a window, which they outlive
 * @work: makes them agree with @wanted
 * @node: among the open windows
 * @memory: of the window
 * @len: its size
 * @addr: its I/O address
 * @wanted: a bit for each device that it should be registered with
 * @ready: those of @wanted that it is known to be registered with
 * @held: those that it may be registered with, and is counted for
 * @closed: it is freed once it is registered with none
 * @revoking: it is counted as such
 * @hurried: a request waits for a key, so @work is urgent
 * @error: why a device of @wanted is not @ready, once @work has ended
 * @fill: the memory has no pages yet
 * @registered: the devices that have an entry in @keys
 * @result: of the latest run of @work
 * @keys: by device
 *
 * From @fill on the fields belong to @work, but for the keys of devices that are @ready.
 */
struct pin {
	struct work work;
	struct list_head node;
	void *memory;
	size_t len;
	u64 addr;
	u32 wanted;
	u32 ready;
	u32 held;
	bool closed;
	bool revoking;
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
 * A NIC may give a new window an old rkey, so it is the address that tells them apart.
 * It is as aligned as the memory is, so that the NIC can use huge pages.
 */
u64 window_new_address(struct server *server, const void *memory)
{
	struct windows *windows = &server->windows;

	if (!++windows->generation)
		windows->generation = 1;
	return (u64)windows->generation << YONDER_WIRE_GENERATION_SHIFT |
	       (uintptr_t)memory % YONDER_WIRE_SEGMENT_MAX;
}

/* The memory may be about to get another owner, so nothing goes on until the device lets go. */
static void deregister(struct server *server, struct pin *pin, u32 device)
{
	while (server->ops->revoke(server, device, &pin->keys[device]) &&
	       !READ_ONCE(server->exiting))
		usleep(REVOKE_RETRY_US);
	pin->registered &= ~BIT(device);
}

static void pin_run(struct server *server, struct work *work)
{
	struct pin *pin = container_of(work, struct pin, work);
	u32 wanted = READ_ONCE(pin->wanted);

	pin->result = 0;
	for_each_device(device, pin->registered & ~wanted)
		deregister(server, pin, device);

	if (pin->fill && wanted) {
		pin->result = store_segment_fill(server->store, pin->memory, pin->len);
		if (pin->result)
			return;
		pin->fill = false;
	}
	for_each_device(device, wanted & ~pin->registered) {
		int err = server->ops->expose(server, device, pin->memory, pin->len, pin->addr,
					      &pin->keys[device]);

		if (err)
			pin->result = err;
		else
			pin->registered |= BIT(device);
	}
}

static void set_held(struct windows *windows, struct pin *pin, u32 held)
{
	for_each_device(device, pin->held)
		windows->holders[device]--;
	pin->held = held;
	for_each_device(device, pin->held)
		windows->holders[device]++;
}

static void pin_end(struct server *server, struct work *work)
{
	struct pin *pin = container_of(work, struct pin, work);

	pin->ready = pin->registered & pin->wanted;
	if (work_is_waiting(work))
		return;
	pin->error = pin->result;
	pin->hurried = false;
	set_held(&server->windows, pin, pin->registered);
	if (!pin->closed)
		return;
	server->windows.revoking -= pin->revoking;
	free(pin);
}

static void pin_update(struct server *server, struct pin *pin, u32 wanted,
		       enum work_priority priority)
{
	WRITE_ONCE(pin->wanted, wanted);
	pin->ready &= wanted;
	pin->error = 0;
	pin->hurried = priority == WORK_URGENT;
	set_held(&server->windows, pin, pin->held | wanted);
	work_queue(&server->workqueues[WORKQUEUE_MEMORY], &pin->work, priority);
}

int window_open(struct server *server, struct window *window, void *memory, size_t len, bool fill)
{
	struct pin *pin = malloc(sizeof(*pin));

	if (!pin)
		return -ENOMEM;
	*window = (struct window){ .addr = window_new_address(server, memory), .pin = pin };
	*pin = (struct pin){ .memory = memory, .len = len, .addr = window->addr, .fill = fill };
	work_init(&pin->work, pin_run, pin_end);
	list_add_tail(&pin->node, &server->windows.open);
	if (server->windows.devices)
		pin_update(server, pin, server->windows.devices, WORK_URGENT);
	return 0;
}

int window_key(struct server *server, const struct window *window, u32 device, u32 *rkey)
{
	struct pin *pin = window->pin;
	int err = pin->error;

	if (pin->ready & BIT(device)) {
		*rkey = pin->keys[device].rkey;
		return 0;
	}
	pin->error = 0;
	if (err)
		return err;
	if (!pin->hurried)
		pin_update(server, pin, pin->wanted, WORK_URGENT);
	return -EAGAIN;
}

static void close_window(struct server *server, struct window *window, enum work_priority priority)
{
	struct pin *pin = window->pin;

	if (!pin)
		return;
	window->pin = NULL;
	list_del(&pin->node);
	pin->closed = true;
	pin->revoking = priority == WORK_URGENT;
	server->windows.revoking += pin->revoking;
	pin_update(server, pin, 0, priority);
}

void window_close(struct server *server, struct window *window)
{
	close_window(server, window, WORK_ORDINARY);
}

void window_revoke(struct server *server, struct window *window)
{
	close_window(server, window, WORK_URGENT);
}

bool windows_are_revoked(const struct server *server)
{
	return !server->windows.revoking;
}

static void set_devices(struct server *server, u32 devices, enum work_priority priority)
{
	struct pin *pin;

	if (devices == server->windows.devices)
		return;
	server->windows.devices = devices;
	list_for_each_entry(pin, &server->windows.open, node)
		pin_update(server, pin, devices, priority);
}

bool windows_fit(const struct server *server, u64 size, u32 devices)
{
	u64 lockable = server->config->lockable;

	return !lockable || size * max_t(u32, hweight64(devices), 1) <= lockable;
}

static u32 devices_with_sessions(const struct server *server)
{
	struct session *session;
	u32 devices = 0;

	list_for_each_entry(session, &server->sessions, node)
		if (session->state == SESSION_READY)
			devices |= BIT(session->device);
	return devices;
}

int windows_add_device(struct server *server, u32 device)
{
	u32 devices = server->windows.devices | BIT(device);

	if (devices == server->windows.devices)
		return 0;
	/* Each registration is charged to the limit again, so devices that are idle make way. */
	if (!windows_fit(server, server->store->size, devices)) {
		devices = devices_with_sessions(server) | BIT(device);
		if (!windows_fit(server, server->store->size, devices))
			return -ENOMEM;
		set_devices(server, devices, WORK_URGENT);
	}
	set_devices(server, devices, WORK_ORDINARY);
	return 0;
}

void windows_remove_device(struct server *server, u32 device)
{
	set_devices(server, server->windows.devices & ~BIT(device), WORK_URGENT);
}
