/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An MR is the memory of a segment, as lanes reach it. It is registered with each RDMA
 * device that is in use, at the same I/O address on all of them but with an rkey for
 * each. A device comes into use when a host proves the pool's key through it.
 *
 * Registering and deregistering take time for every page, so the memory workqueue does
 * both. An MR has its address as soon as it is opened, and its keys later. A device
 * that fails to deregister an MR is asked again now and then, and holds up no other.
 */
#ifndef _YONDERD_MR_H
#define _YONDERD_MR_H

#include <linux/list.h>
#include <yonder/wire/segment.h>

#include "core/workqueue.h"
#include "util/idmap.h"

/* The transport numbers its devices from zero. */
#define SERVER_DEVICES_MAX	16

struct mr;

/* The registration of some memory with one device. */
struct registration {
	void *handle;
	u32 rkey;
};

struct mr_table {
	struct idmap all;			/* by memory, which has one at a time */
	struct list_head revoking;		/* MRs that mr_revoke() has yet to be rid of */
	struct list_head stuck;			/* MRs that a device has failed to deregister */
	u64 retry_at;				/* when to try @stuck again */
	u32 generation;				/* of the latest address */
	u32 devices;				/* a bit for each that is in use */
};

void mrs_init(struct mr_table *mrs);
void mrs_poll(struct server *server);

/* Once all MRs are closed: finish the memory work, and give up on devices that are stuck. */
void mrs_exit(struct server *server);

/*
 * An I/O address for @memory that is not used again while the server runs. Generations
 * start afresh with the process, which no queue pair outlives.
 */
u64 mr_new_address(struct server *server, const void *memory);

/* Open an MR on @memory. With @fill that is newly allocated, and is first given zeroed pages. */
struct mr *mr_open(struct server *server, void *memory, size_t len, bool fill);

/* The I/O address of the MR's first byte. */
u64 mr_addr(const struct mr *mr);

/* Get the MR's rkey on @device; -EAGAIN until it is registered. A call after an error retries. */
int mr_rkey(struct server *server, struct mr *mr, u32 device, u32 *rkey);

/* Start taking the MR from verbs. It is freed once they have lost it. */
void mr_close(struct server *server, struct mr *mr, enum work_priority priority);

/* Close an MR of the object with that id, ahead of all ordinary work. */
void mr_revoke(struct server *server, struct mr *mr, u64 object);

/* Whether verbs have lost every MR of @object that was given to mr_revoke(). */
bool mrs_are_revoked(const struct server *server, u64 object);

/* Queue ordinary work once no verb reaches @memory, whose MR is closed if it had one. */
void mr_queue_after(struct server *server, const void *memory, struct work *work);

/* The size of the MRs that a device fails to deregister, and that mr_queue_after() waits for. */
u64 mrs_stuck_bytes(const struct server *server);

/* A bit for each device that is in use, or that has yet to deregister an MR. */
u32 mrs_held_devices(const struct server *server);

/*
 * Register all MRs with @device. If need be, devices that have no bit in @busy make way.
 * -ENOMEM if this process may not lock that much.
 */
int mrs_add_device(struct server *server, u32 device, u32 busy);

/* Deregister all MRs from @device. */
void mrs_remove_device(struct server *server, u32 device);

/* Whether this process may lock @size once for each of @devices, which has a bit for each. */
bool mrs_fit(const struct server *server, u64 size, u32 devices);

#endif /* _YONDERD_MR_H */
