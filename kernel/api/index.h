/* SPDX-License-Identifier: GPL-2.0-only */
/* An index that is open on this host, and the batches of its descriptors. */
#ifndef _YONDER_API_INDEX_H
#define _YONDER_API_INDEX_H

#include "base/latency.h"
#include "index/log/log.h"
#include "index/records/records.h"
#include "object/object.h"

struct file;
struct yonder_subbatch;

struct yonder_index_stats {
	u64 count[YONDER_STAT_NR];
	struct yonder_latency latency;	/* an operation takes as long as its subbatch */
};

/**
 * struct yonder_index - an index that is open on this host
 * @tree: shared by all its descriptors
 * @alloc: its free space on this host
 * @log: its write log
 * @object: owns the index, and keeps it for a while after the last of them
 * @stats: for each CPU
 * @dir: where @stats are shown
 */
struct yonder_index {
	struct yonder_tree *tree;
	struct yonder_alloc_cache *alloc;
	struct yonder_log *log;
	struct yonder_object *object;
	struct yonder_index_stats __percpu *stats;
	struct yonder_stats_dir *dir;
};

/* Create an index. @desc has its name, lease policy, owner and mode. */
int yonder_index_create(struct yonder_descriptor *desc, const char *on, char *why);

/* Become a user of the index's object, until yonder_object_close(). May give an ERR_PTR(). */
struct yonder_index *yonder_index_open(const struct yonder_descriptor *desc, char *why);

/* Add a batch's @counters to those of the index @arg, and clear them. */
void yonder_index_account(void *arg, u64 *counters);

/*
 * A submitter runs the batches of one descriptor. Work that outlives its caller holds a
 * reference to @filp, so by the release there is none to wait for. NULL if out of memory.
 */
struct yonder_submitter *yonder_submitter_create(struct yonder_index *index, u32 open_flags,
						 struct file *filp);
void yonder_submitter_destroy(struct yonder_submitter *submitter);

/*
 * Run a batch of 1 to YONDER_BATCH_MAX operations. After -EINTR none of them can land any more,
 * but for puts that are held back until the caller's close.
 */
int yonder_submit(struct yonder_submitter *submitter, struct yonder_submit submit);

/* For a caller that runs the engine itself: begin a batch as yonder_submit() would. */
struct yonder_subbatch *yonder_subbatch_begin(struct yonder_submitter *submitter,
					      struct yonder_submit submit);

/*
 * Copy out the results of the subbatch that has run, if any, and go on until the engine is
 * needed. Returns what that is to run; NULL at the end of the batch; or an ERR_PTR().
 */
struct yonder_batch *yonder_subbatch_next(struct yonder_subbatch *sub);

/* End as yonder_submit() would, from what yonder_subbatch_next() has just returned. */
int yonder_subbatch_run_rest(struct yonder_subbatch *sub, struct yonder_batch *batch);

/* End after a subbatch that has run, and whose caller has gone. */
void yonder_subbatch_discard(struct yonder_subbatch *sub);

/* Write out the puts held back. Reports, once, any that have been lost. */
int yonder_submitter_sync(struct yonder_submitter *submitter);
/* Write out the puts for a close, which may be a child's: the next sync reports a loss too. */
int yonder_submitter_flush(struct yonder_submitter *submitter);

int yonder_submit_init(void);
void yonder_submit_exit(void);
int yonder_sorted_init(void);
void yonder_sorted_exit(void);

/* What all indexes of this host share. */
extern struct yonder_host yonder_this_host;

int yonder_host_init(void);
void yonder_host_exit(void);

#endif /* _YONDER_API_INDEX_H */
