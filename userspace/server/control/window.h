/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Windows: the memory of segments, as lanes reach it. A window is registered with each
 * RDMA device that is in use, at the same I/O address on all of them but with a key for
 * each. A device comes into use when a host proves the pool's key through it.
 *
 * Registering and deregistering take time for every page, so the memory workqueue does
 * both. A window has its address as soon as it is opened, and its keys later. A device
 * that fails to deregister a window is asked again now and then, and holds up no other.
 */
#ifndef _YONDERD_WINDOW_H
#define _YONDERD_WINDOW_H

#include <linux/list.h>
#include <yonder/wire/segment.h>

#include "idmap.h"
#include "work.h"

/* The transport numbers its devices from zero. */
#define SERVER_DEVICES_MAX	16

struct pin;

/* Of some memory with one device. */
struct registration {
	void *handle;
	u32 rkey;
};

struct window {
	u64 addr;		/* of its first byte, for verbs */
	struct pin *pin;	/* NULL while it is closed */
};

struct windows {
	struct idmap pins;			/* by memory, which has one at a time */
	struct list_head revoking;		/* pins that window_revoke() has yet to be rid of */
	struct list_head stuck;			/* pins that a device has failed to deregister */
	u64 retry_at;				/* for those */
	u32 generation;				/* of the latest address */
	u32 devices;				/* a bit for each that is in use */
	u32 holders[SERVER_DEVICES_MAX];	/* windows that are or may be registered there */
};

static inline u32 window_generation(const struct window *window)
{
	return window->addr >> YONDER_WIRE_GENERATION_SHIFT;
}

void windows_init(struct windows *windows);
void windows_run(struct server *server);

/* Once all windows are closed: finish the memory work, and give up on devices that are stuck. */
void windows_exit(struct server *server);

/*
 * An I/O address for @memory that is not used again while the server runs. Generations
 * start afresh with the process, which no queue pair outlives.
 */
u64 window_new_address(struct server *server, const void *memory);

/* With @fill the memory is newly allocated, and is first given zeroed pages. */
int window_open(struct server *server, struct window *window, void *memory, size_t len, bool fill);

/* -EAGAIN until the window is registered with @device. After an error, the next call retries. */
int window_key(struct server *server, const struct window *window, u32 device, u32 *rkey);

/* Start taking the window from verbs. It may be closed already. */
void window_close(struct server *server, struct window *window);

/* Close a window of the object with that id, ahead of all ordinary work. */
void window_revoke(struct server *server, struct window *window, u64 object);

/* Whether verbs have lost every window of @object that was given to window_revoke(). */
bool windows_are_revoked(const struct server *server, u64 object);

/* Queue ordinary work once no verb reaches @memory, whose window is closed if it had one. */
void window_queue_after(struct server *server, const void *memory, struct work *work);

/* The size of the windows that such work waits for, and that a device fails to deregister. */
u64 windows_stuck_bytes(const struct server *server);

/* A bit for each device that is in use, or that has yet to deregister a window. */
u32 windows_held_devices(const struct server *server);

/* Register all windows with @device. -ENOMEM if this process may not lock that much. */
int windows_add_device(struct server *server, u32 device);

/* Deregister all windows from @device. */
void windows_remove_device(struct server *server, u32 device);

/* Whether this process may lock @size once for each of @devices, which has a bit for each. */
bool windows_fit(const struct server *server, u64 size, u32 devices);

#endif /* _YONDERD_WINDOW_H */
