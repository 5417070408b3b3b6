/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Regions that are open on this host, and transfers to and from them.
 *
 * A host holds a region at its home in the one mode that covers all its
 * handles, and gives it up with the last of them. If another host has had it in
 * between two connections, every transfer fails from then on with -ESTALE.
 */
#ifndef _YONDER_REGION_H
#define _YONDER_REGION_H

#include <linux/fs.h>
#include <linux/sizes.h>
#include <linux/yonder.h>

#include "fabric/verb.h"

struct yonder_descriptor;
struct yonder_issuer;
struct yonder_latency;
struct yonder_region;

/* The bytes of one aligned stripe are adjacent on one server, and use one lane. */
#define YONDER_STRIPE		SZ_256K

static inline u32 yonder_stripe_left(u64 offset)
{
	return YONDER_STRIPE - (offset & (YONDER_STRIPE - 1));
}

/**
 * struct yonder_region_handle - one use of a region
 * @flags: YONDER_OPEN_WRITE and YONDER_OPEN_SHARED
 * @uncached: It goes round the page cache, as a disk does. So it shares the region
 *	with other handles only as another host would: if none of them writes.
 * @alone: it admits no other handle at all
 * @grown: NULL, or called when the region has grown, by any host's doing. It may
 *	sleep and wait for transfers, but not open or close a handle. It can come
 *	before yonder_region_open() returns, and not after yonder_region_close().
 * @advice: For a handle that uses the page cache, the advice that it goes by: the
 *	region's if it writes, and else a tree of its own.
 * @region: set by opening
 */
struct yonder_region_handle {
	u32 flags;
	bool uncached;
	bool alone;
	void (*grown)(struct yonder_region_handle *handle, u64 size);
	struct maple_tree *advice;
	struct yonder_region *region;

	/* private: */
	struct list_head node;
};

/* The region of an open file on a region's inode. Its private data is a handle. */
static inline struct yonder_region *yonder_file_region(struct file *file)
{
	return ((struct yonder_region_handle *)file->private_data)->region;
}

/* The advice that an open file on a region's inode goes by. */
static inline struct maple_tree *yonder_file_advice(struct file *file)
{
	return ((struct yonder_region_handle *)file->private_data)->advice;
}

/*
 * Open what yonder_catalog_find() has found; permissions are the caller's
 * business. -EBUSY comes with a sentence in @why that names the holder, and
 * -EDEADLK refuses a swap region as a disk on the host of its server.
 */
int yonder_region_open(struct yonder_region_handle *handle, const struct yonder_descriptor *desc,
		       char *why);
/* Close an uncached handle. Its transfers must have ended, and are flushed. */
void yonder_region_close(struct yonder_region_handle *handle);
/* Close any handle, unless it is the last writer and the cache holds unwritten data. */
bool yonder_region_try_close(struct yonder_region_handle *handle);

/* The size in bytes. It never falls while a handle is open. Any context. */
u64 yonder_region_size(const struct yonder_region *region);

/* The value of @counter, an enum yonder_region_counter. */
u64 yonder_region_counter(const struct yonder_region *region, unsigned int counter);

enum yonder_transfer_op {
	YONDER_TRANSFER_READ = YONDER_VERB_READ,
	YONDER_TRANSFER_WRITE = YONDER_VERB_WRITE,
	YONDER_TRANSFER_CAS = YONDER_VERB_CAS,	/* @sg gets the 8 bytes that were there */
	YONDER_TRANSFER_ADD = YONDER_VERB_ADD,	/* adds @swap; @sg gets the old value */
	YONDER_TRANSFER_ZERO,			/* a write that needs no @sg */
};

/**
 * struct yonder_transfer - bytes on their way to or from one stripe
 * @op: an enum yonder_transfer_op
 * @flush: a write ends only once every host is sure to see it
 * @once: never repeat a write that may have landed; atomics never are
 * @past_end: it is for what the last stripe set has beyond the region's size
 * @issuer: NULL, or whose write it is; once that is abandoned, it ends with -EINTR unsent
 * @offset: in the region
 * @len: at most yonder_stripe_left(@offset)
 * @nents: entries in @sg, whose lengths add up to @len
 * @sg: the memory, not yet mapped for DMA
 * @compare: for a compare-and-swap
 * @swap: for either atomic
 * @deadline: a ktime_get_boottime_ns() after which no new attempt is made. One
 *	under way lasts until its connection is given up, a lease term at most.
 * @give_up: NULL, or asked by a worker before each attempt but the first. An error
 *	ends the transfer with that status.
 * @end: Called once, perhaps before the submission returns, and perhaps with
 *	bottom halves off. It may submit. The device has let go of @sg. @status is
 *	zero; -ETIMEDOUT; -EIO (a server has lost the data); -ESTALE; -EIDRM;
 *	-ERANGE (past the end); or -ECOMM (not repeated, and its outcome unknown).
 *
 * Transfers in flight together have no order. One that has ended is seen by all
 * that this host submits later.
 */
struct yonder_transfer {
	u8 op;
	bool flush;
	bool once;
	bool past_end;
	struct yonder_issuer *issuer;
	u64 offset;
	u32 len;
	u32 nents;
	struct scatterlist *sg;
	u64 compare;
	u64 swap;
	u64 deadline;
	int (*give_up)(struct yonder_transfer *transfer);
	void (*end)(struct yonder_transfer *transfer, int status);

	/* private: */
	struct yonder_region *region;
	struct list_head node;
	struct list_head followers;
	struct yonder_verb verb;
	struct yonder_verb flush_verb;
	struct yonder_chain chain;
};

/* Why a transfer ended with @status, for the kernel's log. */
const char *yonder_transfer_explain(int status);
/* For @give_up to ask: whether @transfer waits for a connection, and not for the gate or a move. */
bool yonder_transfer_server_down(struct yonder_transfer *transfer);

/*
 * Gathers transfers so that those for one lane share a doorbell, and end
 * together. It holds the gates of their regions open, so do not sleep on it.
 */
struct yonder_plug {
	struct list_head leaders;
};

static inline void yonder_plug_init(struct yonder_plug *plug)
{
	INIT_LIST_HEAD(&plug->leaders);
}

/*
 * Start @transfer. This neither sleeps nor allocates, and needs interrupts on. A
 * transfer that meets a shut gate or a broken connection waits in the region,
 * and is sent when it can be. @plug may be NULL. Whether the handle may write is
 * for the caller to check.
 */
void yonder_transfer_submit(struct yonder_region *region, struct yonder_transfer *transfer,
			    struct yonder_plug *plug);
/* Send what @plug has gathered, in any context that could submit. */
void yonder_unplug(struct yonder_plug *plug);
/* Unplug for a task that will wait for the transfers: it first polls, as poll_us allows. */
void yonder_unplug_and_poll(struct yonder_plug *plug);

/*
 * Make every host sure to see the writes that have ended, by a READ on each lane
 * written. Sleeps, killably, and allocates nothing. Fails like a transfer, or
 * with -EINTR.
 */
int yonder_region_flush(struct yonder_region *region, u64 deadline);

/* Hears of each region that this host opens. @removed gets what @added returned. */
struct yonder_region_watcher {
	struct yonder_stats_dir *(*added)(struct yonder_region *region, const char *name,
					  struct yonder_latency __percpu *latency);
	void (*removed)(struct yonder_stats_dir *dir);
};

/* Start the region layer after the pool has started, and stop it before the pool stops. */
int yonder_regions_init(const struct yonder_region_watcher *tell);
void yonder_regions_exit(void);

#endif /* _YONDER_REGION_H */
