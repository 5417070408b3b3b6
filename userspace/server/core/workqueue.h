/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Steps that take too long for the thread that answers heartbeats. A workqueue has
 * the transport run them on another thread, one at a time. The queue itself belongs
 * to the control thread, which picks each next piece of work, so it needs no lock.
 */
#ifndef _YONDERD_WORKQUEUE_H
#define _YONDERD_WORKQUEUE_H

#include <linux/list.h>
#include <linux/types.h>

struct server;

/**
 * struct work - one slow step
 * @node: in its queue, until it starts
 * @func: Take the step, on the other thread.
 * @done: Take up the result, on the control thread. It may free the work.
 */
struct work {
	struct list_head node;
	void (*func)(struct server *server, struct work *work);
	void (*done)(struct server *server, struct work *work);
};

/* No ordinary work starts while any is urgent. Otherwise it is first come, first served. */
enum work_priority {
	WORK_URGENT,
	WORK_ORDINARY,
	WORK_PRIORITIES
};

enum workqueue_id {
	WORKQUEUE_MEMORY,	/* fills, registers, deregisters and wipes segments */
	WORKQUEUE_LOCKS,	/* frees locks through the NIC, whose port may be down */
	WORKQUEUES
};

struct workqueue {
	struct server *server;
	enum workqueue_id id;
	struct list_head waiting[WORK_PRIORITIES];
	struct work *running;
	bool finished;		/* set by the other thread */
};

static inline void work_init(struct work *work, typeof(work->func) func, typeof(work->done) done)
{
	*work = (struct work){ .func = func, .done = done };
	INIT_LIST_HEAD(&work->node);
}

static inline bool work_is_waiting(const struct work *work)
{
	return !list_empty(&work->node);
}

void workqueues_init(struct server *server);

/* Queue @work. If it is waiting it goes to the back, and if it is running it will run again. */
void work_queue(struct workqueue *queue, struct work *work, enum work_priority priority);

/* End the work that has finished, and start the next. Returns whether any ended. */
bool workqueues_poll(struct server *server);

/* Block until all work has ended. */
void workqueue_flush(struct workqueue *queue);

/* Run the queue's current work. The transport's thread calls this once after each start_work(). */
void workqueue_execute(struct workqueue *queue);

#endif /* _YONDERD_WORKQUEUE_H */
