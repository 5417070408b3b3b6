/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Windows: the memory of segments, as lanes reach it. A window is registered with each
 * RDMA device that is in use, at the same I/O address on all of them but with a key for
 * each. A device comes into use when a host proves the pool's key through it.
 *
 * Registering and deregistering take time for every page, so the memory workqueue does
 * both. A window has its address as soon as it is opened, and its keys later.
 */
#ifndef _YONDERD_WINDOW_H
#define _YONDERD_WINDOW_H

#include <linux/list.h>
#include <yonder/wire.h>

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
	struct list_head open;
	u32 generation;				/* of the latest address */
	u32 devices;				/* a bit for each that is in use */
	u32 revoking;				/* windows that window_revoke() has yet to close */
	u32 holders[SERVER_DEVICES_MAX];	/* windows that are or may be registered there */
};

static inline u32 window_generation(const struct window *window)
{
	return window->addr >> YONDER_WIRE_GENERATION_SHIFT;
}

/* An I/O address for @memory that nothing has had before. */
u64 window_new_address(struct server *server, const void *memory);

/* With @fill the memory is newly allocated, and is first given zeroed pages. */
int window_open(struct server *server, struct window *window, void *memory, size_t len, bool fill);

/* -EAGAIN until the window is registered with @device. After an error, the next call retries. */
int window_key(struct server *server, const struct window *window, u32 device, u32 *rkey);

/* Verbs lose the window before any ordinary work that is queued later. It may be closed. */
void window_close(struct server *server, struct window *window);

/* Close the window ahead of all ordinary work. */
void window_revoke(struct server *server, struct window *window);

/* Whether verbs have lost every window that was given to window_revoke(). */
bool windows_are_revoked(const struct server *server);

/* Register all windows with @device. -ENOMEM if this process may not lock that much. */
int windows_add_device(struct server *server, u32 device);

/* Deregister all windows from @device. */
void windows_remove_device(struct server *server, u32 device);

/* Whether this process may lock @size once for each of @devices, which has a bit for each. */
bool windows_fit(const struct server *server, u64 size, u32 devices);

#endif /* _YONDERD_WINDOW_H */
