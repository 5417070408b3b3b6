/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of this layer share. */
#ifndef _YONDER_REGION_PRIVATE_H
#define _YONDER_REGION_PRIVATE_H

#include <linux/maple_tree.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "base/latency.h"
#include "cluster/event_work.h"
#include "format/region_layout.h"
#include "object/object.h"
#include "region/dax/mapping.h"
#include "region/region.h"

#define YONDER_STRIPE_LOCKS	256

struct yonder_region_stats {
	u64 count[YONDER_REGION_STAT_NR];
	struct yonder_latency latency;	/* of transfers, from the doorbell on */
};

/**
 * struct yonder_region - a region that is open on this host
 * @object: owns it
 * @layout: changes only with the gate shut, and under @lock
 * @size: at most that of @layout
 * @stats: for each CPU
 * @shared: it is open in shared-write mode
 * @disconnects: how often a connection under it has ended
 * @disconnects_checked: @disconnects as of when all its segments were last found
 * @dax: its segments that are reached by load and store
 * @lock: guards @handles, @nr_writers and @nr_uncached, and changes of mode and size
 * @handles: struct yonder_region_handle
 * @nr_writers: how many of @handles write
 * @nr_uncached: how many of @handles go round the page cache
 * @learn_work: asks the home for the size
 * @unmap_work: takes cached pages out of the mappings
 * @stats_dir: what the watcher of regions has returned for it
 * @stall_lock: guards @stalled
 * @stalled: transfers that wait for the gate or a connection
 * @stall_work: tries @stalled again
 * @inode: has its page cache
 * @advice: the writers': ranges of page numbers, each with an enum yonder_advice
 * @timed_out: when a page last could not be fetched in time, or zero
 * @failed_writes: counts write-backs that have failed for good
 * @deferred: folios whose write-back has timed out, by index; see deferred.h
 * @restores: counts the deferred folios that have been made dirty again
 * @restore_work: makes deferred folios dirty again
 * @after_deferred: NULL, or work to queue when @deferred is empty; under its lock
 * @stripe_locks: how many writes hold each; see stripe_lock.h
 * @stripe_waiters: tasks that wait for a stripe to be unlocked
 * @stripe_wq: where @stripe_waiters sleep, and where new writes wait for them
 */
struct yonder_region {
	struct yonder_object *object;
	struct yonder_region_layout *layout;
	atomic64_t size;
	struct yonder_region_stats __percpu *stats;
	bool shared;
	unsigned int disconnects;
	unsigned int disconnects_checked;
	struct yonder_dax dax;

	struct mutex lock;		/* outside the gate */
	struct list_head handles;
	unsigned int nr_writers;
	unsigned int nr_uncached;
	struct work_struct learn_work;
	struct work_struct unmap_work;
	struct yonder_stats_dir *stats_dir;

	spinlock_t stall_lock;		/* taken with bottom halves off */
	struct list_head stalled;
	struct yonder_event_work stall_work;

	struct inode *inode;
	struct maple_tree advice;
	u64 timed_out;
	atomic_t failed_writes;
	struct xarray deferred;
	atomic_t restores;
	struct yonder_event_work restore_work;
	struct work_struct *after_deferred;
	atomic_t stripe_locks[YONDER_STRIPE_LOCKS];
	atomic_t stripe_waiters;
	wait_queue_head_t stripe_wq;
};

/* For work that may wait on servers. */
extern struct workqueue_struct *yonder_region_wq;

static inline void yonder_region_count(struct yonder_region *region,
				       enum yonder_region_counter counter, u64 n)
{
	this_cpu_add(region->stats->count[counter], n);
}

/* Inside the gate: the number of the segment that has byte @offset, and where that is in it. */
static inline u32 yonder_region_segment_at(struct yonder_region *region, u64 offset, u32 *within)
{
	yonder_gate_assert_entered(region->object);
	return le32_to_cpu(yonder_stripe_find(region->layout, YONDER_STRIPE, offset, within)->nr);
}

/* Whether this host is sure that it has had the region all along. Any context. */
bool yonder_region_held(struct yonder_region *region);
/* Wait until the region is held. Fails like yonder_object_enter(), or with -ESTALE. */
int yonder_region_wait_held(struct yonder_region *region, u64 deadline);

static inline bool yonder_region_read_only(const struct yonder_region *region)
{
	return READ_ONCE(region->object->mode) == YONDER_LEASE_READ;
}

/* Have this host's handles, if it has any, see the size that the home has now. */
void yonder_region_update(u64 id);
/* Forget the layout. It is for a handle that is alone, and has taken segments away. */
void yonder_region_forget(struct yonder_region *region);

/* Zero what a shrink has cut off, if that is yet to be done. For the region's only writer. */
int yonder_region_zero_tail(struct yonder_region *region, u64 deadline);

/* Get the keys to all segments. Unless it is to @insist, skips those out of reach. */
int yonder_region_reach(struct yonder_region *region, bool insist, u64 deadline);

/* Segments that one pass has found out of reach, so that it tries each once. Starts zeroed. */
struct yonder_unreachable {
	u32 slots[16];
};

/*
 * One short try at reaching the byte at @offset. Zero if a transfer could go now,
 * -EAGAIN if it would wait, or else the error that it would end with. Only the wait
 * for the gate to empty can last until @deadline. @unreachable may be NULL.
 */
int yonder_region_try_reach(struct yonder_region *region, u64 offset,
			    struct yonder_unreachable *unreachable, u64 deadline);

void yonder_stalled_init(struct yonder_region *region);

int yonder_transfers_init(void);
void yonder_transfers_exit(void);

#endif /* _YONDER_REGION_PRIVATE_H */
