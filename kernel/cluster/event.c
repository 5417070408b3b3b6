// SPDX-License-Identifier: GPL-2.0-only

#include <linux/atomic.h>
#include <linux/sched/signal.h>

#include "base/deadline.h"
#include "cluster/event_work.h"

#define BACKOFF_MS_MAX	250U

DECLARE_WAIT_QUEUE_HEAD(yonder_event_wq);
static atomic_long_t events;

unsigned long yonder_events(void)
{
	return atomic_long_read_acquire(&events);
}

void yonder_event_signal(void)
{
	atomic_long_inc_return(&events);
	/* The increment is a full barrier, which pairs with that of going to sleep. */
	if (waitqueue_active(&yonder_event_wq))
		wake_up_all(&yonder_event_wq);
}

int yonder_event_wait(unsigned long *seen, u64 deadline)
{
	long left = yonder_jiffies_until(deadline);

	/* Events that keep coming must not keep a caller past its end. */
	if (fatal_signal_pending(current))
		return -EINTR;
	if (left)
		left = wait_event_killable_timeout(yonder_event_wq, yonder_events() != *seen, left);
	*seen = yonder_events();
	return yonder_wait_result(left);
}

int yonder_backoff(struct yonder_backoff *backoff)
{
	unsigned long seen = yonder_events();
	u64 until;

	if (!yonder_jiffies_until(backoff->deadline))
		return -ETIMEDOUT;
	backoff->ms = clamp(2 * backoff->ms, 1U, BACKOFF_MS_MAX);
	until = min(backoff->deadline, yonder_deadline_ms(backoff->ms));
	return yonder_event_wait(&seen, until) == -EINTR ? -EINTR : 0;
}

static int wake_work(struct wait_queue_entry *entry, unsigned int mode, int flags, void *key)
{
	struct yonder_event_work *work = container_of(entry, struct yonder_event_work, entry);

	list_del_init(&entry->entry);
	mod_delayed_work(work->wq, &work->dwork, 0);
	return 1;
}

void yonder_event_work_init(struct yonder_event_work *work, struct workqueue_struct *wq,
			    work_func_t func)
{
	INIT_DELAYED_WORK(&work->dwork, func);
	work->wq = wq;
	work->entry = (struct wait_queue_entry) { .func = wake_work };
	INIT_LIST_HEAD(&work->entry.entry);
}

void yonder_event_work_arm(struct yonder_event_work *work, unsigned long seen,
			   unsigned long timeout)
{
	unsigned long flags;

	spin_lock_irqsave(&yonder_event_wq.lock, flags);
	if (list_empty(&work->entry.entry))
		__add_wait_queue(&yonder_event_wq, &work->entry);
	spin_unlock_irqrestore(&yonder_event_wq.lock, flags);
	smp_mb(); /* Pairs with yonder_event_signal(). */
	if (yonder_events() == seen)
		queue_delayed_work(work->wq, &work->dwork, timeout);
	else
		mod_delayed_work(work->wq, &work->dwork, 0);
}

void yonder_event_work_cancel(struct yonder_event_work *work)
{
	spin_lock_irq(&yonder_event_wq.lock);
	list_del_init(&work->entry.entry);
	spin_unlock_irq(&yonder_event_wq.lock);
	cancel_delayed_work_sync(&work->dwork);
}
