/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _YONDER_CLUSTER_EVENT_WORK_H
#define _YONDER_CLUSTER_EVENT_WORK_H

#include <linux/workqueue.h>

#include "cluster/event.h"

/* A work item that the next event queues. Its function gets &@dwork.work. */
struct yonder_event_work {
	struct delayed_work dwork;
	struct workqueue_struct *wq;
	struct wait_queue_entry entry;
};

void yonder_event_work_init(struct yonder_event_work *work, struct workqueue_struct *wq,
			    work_func_t func);

/* Run @work once the count is no longer @seen, or after @timeout jiffies. Any context. */
void yonder_event_work_arm(struct yonder_event_work *work, unsigned long seen,
			   unsigned long timeout);

/* Cancel @work, which must have no more cause to arm itself, and wait for it. */
void yonder_event_work_cancel(struct yonder_event_work *work);

#endif /* _YONDER_CLUSTER_EVENT_WORK_H */
