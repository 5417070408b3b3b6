// SPDX-License-Identifier: GPL-2.0-only
/*
 * Waiting for chains. A completion queue is armed only while somebody sleeps on
 * it, so a round trip that ends within the polling time takes no interrupt.
 */

#include <linux/hrtimer.h>
#include <linux/moduleparam.h>
#include <linux/sched/signal.h>
#include <linux/sched/stat.h>

#include "base/deadline.h"
#include "fabric/lane.h"

#define POLL_US_MAX	10000

/* How long work that is ready waits for the other chains of its round. */
#define PATIENCE_NS	(20 * NSEC_PER_MSEC)

static unsigned int poll_us = 500;

static int poll_us_set(const char *value, const struct kernel_param *param)
{
	return param_set_uint_minmax(value, param, 0, POLL_US_MAX);
}

module_param_call(poll_us, poll_us_set, param_get_uint, &poll_us, 0644);
MODULE_PARM_DESC(poll_us, "Most microseconds to poll for a round trip before sleeping (0 to 10000)");

void yonder_waiter_init(struct yonder_waiter *waiter)
{
	init_waitqueue_head(&waiter->wq);
	INIT_LIST_HEAD(&waiter->posted);
	INIT_LIST_HEAD(&waiter->armed);
	INIT_LIST_HEAD(&waiter->overdue);
	INIT_LIST_HEAD(&waiter->done);
	waiter->waker = NULL;
	waiter->overdue_at = 0;
	waiter->kicked = false;
	waiter->interrupted = false;
}

static bool round_is_over(const struct yonder_waiter *waiter)
{
	lockdep_assert_held(&waiter->wq.lock);

	return list_empty(&waiter->posted) && list_empty(&waiter->armed) &&
	       (!list_empty(&waiter->done) || waiter->kicked);
}

/* The lock orders this against going to sleep. */
static void waiter_wake(struct yonder_waiter *waiter)
{
	struct yonder_waker *waker = waiter->waker;

	lockdep_assert_held(&waiter->wq.lock);

	if (waker) {
		waiter->waker = NULL;
		waker->wake(waker);
	} else if (waitqueue_active(&waiter->wq)) {	/* which its lock keeps true */
		wake_up_locked(&waiter->wq);
	}
}

void yonder_waiter_kick(struct yonder_waiter *waiter)
{
	unsigned long flags;

	spin_lock_irqsave(&waiter->wq.lock, flags);
	waiter->kicked = true;
	if (round_is_over(waiter))
		waiter_wake(waiter);
	spin_unlock_irqrestore(&waiter->wq.lock, flags);
}

void yonder_waiter_add(struct yonder_chain *chain)
{
	struct yonder_waiter *waiter = chain->waiter;

	spin_lock_irq(&waiter->wq.lock);
	list_add(&chain->waiter_node, &waiter->posted);
	/* Posted by another thread: the sleeper has to see to its queue. */
	waiter_wake(waiter);
	spin_unlock_irq(&waiter->wq.lock);
}

void yonder_waiter_deliver(struct yonder_chain *chain)
{
	struct yonder_waiter *waiter = chain->waiter;

	spin_lock_irq(&waiter->wq.lock);
	list_move_tail(&chain->waiter_node, &waiter->done);
	if (round_is_over(waiter))
		waiter_wake(waiter);
	spin_unlock_irq(&waiter->wq.lock);
}

/* Only the waiter's thread collects chains, so the one returned stays valid. */
static struct yonder_chain *newest_posted(struct yonder_waiter *waiter)
{
	struct yonder_chain *chain;

	spin_lock_irq(&waiter->wq.lock);
	chain = list_first_entry_or_null(&waiter->posted, struct yonder_chain, waiter_node);
	spin_unlock_irq(&waiter->wq.lock);
	return chain;
}

/*
 * Polling is for a CPU that has nothing else to do. The task that it would hold
 * up may be the very one that moves the packets, as with a software device.
 */
static bool cpu_is_spare(void)
{
	return !need_resched() && single_task_running();
}

/* Round trips that take far longer than anybody may poll are slept through from the start. */
static u64 poll_time(const struct yonder_lane *lane)
{
	u64 usual = READ_ONCE(lane->round_trip_ns), most = READ_ONCE(poll_us) * NSEC_PER_USEC;

	return usual > 2 * most ? 0 : min(2 * usual, most);
}

static bool may_poll(u64 stop)
{
	return cpu_is_spare() && ktime_get_boottime_ns() < stop;
}

void yonder_link_poll(struct yonder_link *link, u32 nr)
{
	struct yonder_lane *lane = &yonder_link_conn(link)->lanes[nr];
	u64 stop = ktime_get_boottime_ns() + poll_time(lane);

	while (may_poll(stop) && !yonder_lane_poll(lane))
		cpu_relax();
}

/* Each chain is polled for at least once. */
static void poll_chains(struct yonder_waiter *waiter, u64 until)
{
	struct yonder_chain *chain, *polled = NULL;

	while ((chain = newest_posted(waiter))) {
		struct yonder_lane *lane = yonder_chain_lane(chain);

		if (chain == polled) {
			if (!may_poll(min(chain->posted_at + poll_time(lane), until)))
				return;
			cpu_relax();
		}
		yonder_lane_poll(lane);
		polled = chain;
	}
}

/* Drops and retakes the lock. */
static void arm_chains(struct yonder_waiter *waiter)
	__must_hold(&waiter->wq.lock)
{
	while (!list_empty(&waiter->posted)) {
		struct yonder_chain *chain;

		chain = list_first_entry(&waiter->posted, struct yonder_chain, waiter_node);
		list_move(&chain->waiter_node, &waiter->armed);
		spin_unlock_irq(&waiter->wq.lock);
		yonder_lane_listen(yonder_chain_lane(chain), chain);
		spin_lock_irq(&waiter->wq.lock);
	}
}

/* Drops and retakes the lock. A caller's short pause is kept to; a long one may run over. */
static void sleep_until(struct yonder_waiter *waiter, u64 until, u64 now)
	__must_hold(&waiter->wq.lock)
{
	DECLARE_WAITQUEUE(entry, current);

	__add_wait_queue(&waiter->wq, &entry);
	set_current_state(waiter->interrupted ? TASK_UNINTERRUPTIBLE : TASK_KILLABLE);
	spin_unlock_irq(&waiter->wq.lock);

	if (until - now < PATIENCE_NS / 2) {
		ktime_t pause = ns_to_ktime(until - now);

		schedule_hrtimeout_range(&pause, (until - now) / 8, HRTIMER_MODE_REL);
	} else {
		schedule_timeout(yonder_jiffies_between(now, until));
	}

	spin_lock_irq(&waiter->wq.lock);
	__remove_wait_queue(&waiter->wq, &entry);
}

static bool must_interrupt(struct yonder_waiter *waiter)
{
	bool told = waiter->interrupted;

	waiter->interrupted = fatal_signal_pending(current);
	return waiter->interrupted &&
	       (!told || (list_empty(&waiter->armed) && list_empty(&waiter->overdue)));
}

/* When to look again. That is @now if the armed chains have just become overdue. */
static u64 wake_time(struct yonder_waiter *waiter, u64 until, u64 now)
{
	if (list_empty(&waiter->armed))
		return until;
	if (!waiter->overdue_at)
		waiter->overdue_at = now + PATIENCE_NS;
	if (now < waiter->overdue_at)
		return min(until, waiter->overdue_at);
	list_splice_init(&waiter->armed, &waiter->overdue);
	return now;
}

static int sleep_for_chains(struct yonder_waiter *waiter, u64 until)
	__must_hold(&waiter->wq.lock)
{
	for (;;) {
		u64 now, wake_at;

		arm_chains(waiter);
		if (round_is_over(waiter))
			return 0;
		if (must_interrupt(waiter))
			return -EINTR;

		now = ktime_get_boottime_ns();
		if (now >= until)
			return 0;
		wake_at = wake_time(waiter, until, now);
		if (wake_at > now)
			sleep_until(waiter, wake_at, now);
	}
}

static void end_wait(struct yonder_waiter *waiter, struct list_head *done)
{
	list_splice_tail_init(&waiter->done, done);
	waiter->kicked = false;
	waiter->overdue_at = 0;
}

int yonder_wait(struct yonder_waiter *waiter, u64 until, struct list_head *done)
{
	int err;

	might_sleep();
	poll_chains(waiter, until);

	spin_lock_irq(&waiter->wq.lock);
	err = sleep_for_chains(waiter, until);
	end_wait(waiter, done);
	spin_unlock_irq(&waiter->wq.lock);
	return err;
}

static bool wait_is_over(struct yonder_waiter *waiter, struct yonder_waker *waker, u64 until)
{
	while (!round_is_over(waiter)) {
		u64 now = ktime_get_boottime_ns();

		if (now >= until)
			break;
		waker->until = wake_time(waiter, until, now);
		if (waker->until > now)
			return false;
	}
	return true;
}

bool yonder_wait_async(struct yonder_waiter *waiter, struct yonder_waker *waker, u64 until,
		       struct list_head *done)
{
	bool over;

	spin_lock_irq(&waiter->wq.lock);
	waiter->waker = NULL;
	arm_chains(waiter);
	over = wait_is_over(waiter, waker, until);
	if (over)
		end_wait(waiter, done);
	else
		waiter->waker = waker;
	spin_unlock_irq(&waiter->wq.lock);
	return over;
}

int yonder_chains_run(struct yonder_chain *chains, u32 nr,
		      void (*stalled)(struct yonder_chain *chains))
{
	struct yonder_waiter waiter;
	struct yonder_chain *chain;
	int err = 0, killed = 0;

	yonder_waiter_init(&waiter);
	for (chain = chains; chain < chains + nr; chain++) {
		chain->waiter = &waiter;
		yonder_chain_post(chain);
	}
	while (nr) {
		u64 until = stalled ? ktime_get_boottime_ns() + YONDER_STALL_NS : U64_MAX;
		LIST_HEAD(done);

		if (yonder_wait(&waiter, until, &done))
			killed = -EINTR;
		else if (stalled && list_empty(&done))
			stalled(chains);
		list_for_each_entry(chain, &done, waiter_node) {
			if (!err)
				err = chain->status;
			nr--;
		}
	}
	return err ?: killed;
}
