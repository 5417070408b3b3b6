/* SPDX-License-Identifier: GPL-2.0-only */
/* An index's batches as io_uring commands, with no thread of their own. */
#ifndef _YONDER_API_URING_H
#define _YONDER_API_URING_H

#include <linux/fs.h>
#include <linux/list.h>
#include <linux/spinlock.h>
#include <linux/yonder.h>

struct io_uring_cmd;
struct yonder_submitter;

/* The commands of one descriptor that the engine is running. */
struct yonder_uring {
	atomic_t nr_jobs;
	spinlock_t lock;	/* guards what follows */
	struct list_head jobs;
	u64 closes;		/* how often the descriptor, or a duplicate, has been closed */
	bool awaited;		/* the end of a job is an event */
};

static inline void yonder_uring_open(struct yonder_uring *uring)
{
	spin_lock_init(&uring->lock);
	INIT_LIST_HEAD(&uring->jobs);
}

/* Each job holds a subbatch's memory, and io_uring does not limit the commands in flight. */
#define YONDER_URING_JOBS_MAX	256

static inline bool yonder_uring_is_full(const struct yonder_uring *uring)
{
	return atomic_read(&uring->nr_jobs) >= YONDER_URING_JOBS_MAX;
}

static inline u64 yonder_uring_closes(struct yonder_uring *uring)
{
	/* Pairs with yonder_uring_close(): each close that counts has freed its number. */
	return smp_load_acquire(&uring->closes);
}

/*
 * Like yonder_submit(), but rather than wait this returns -EIOCBQUEUED, and ends @cmd later.
 * The caller has seen @closes, and after that has made sure that another close is to come.
 */
int yonder_uring_submit(struct yonder_uring *uring, u64 closes, struct yonder_submitter *submitter,
			struct yonder_submit submit, struct io_uring_cmd *cmd);

/* A descriptor of table @owner is being closed: see that table's writes out. */
void yonder_uring_close(struct yonder_uring *uring, fl_owner_t owner);

int yonder_uring_init(void);
void yonder_uring_exit(void);

#endif /* _YONDER_API_URING_H */
