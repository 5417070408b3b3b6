// SPDX-License-Identifier: GPL-2.0-only
#include "../core/sim.h"

/* A timer may be one of the module's globals, where the list of events cannot go. */
struct alarm {
	struct event event;
	struct timer_list *timer;
};

/* Each queueing of a work item gets a fiber. */
struct worker {
	struct list_head node;
	struct workqueue_struct *queue;
	struct work_struct *work;	/* NULL if it has been cancelled */
	u64 nr;
	bool started;
};

struct workqueue_struct system_workqueue;

static LIST_HEAD(workers);	/* oldest first */
static LIST_HEAD(worker_gone);
static u64 last_nr;

bool timer_delete_sync(struct timer_list *timer)
{
	if (!timer->alarm)
		return false;
	event_cancel(&timer->alarm->event);
	machine_free(timer->alarm);
	timer->alarm = NULL;
	return true;
}

static void ring(struct event *event)
{
	struct timer_list *timer = container_of(event, struct alarm, event)->timer;

	timer_delete_sync(timer);
	timer->function(timer);
}

void timer_start(struct timer_list *timer, u64 clock)
{
	if (!timer->alarm) {
		timer->alarm = machine_malloc(sizeof(*timer->alarm));
		*timer->alarm = (struct alarm){ { .run = ring, .machine = here }, timer };
	}
	event_set(&timer->alarm->event, max(machine_time(clock), now) + short_delay());
}

/* The kernel's wheel of timers, too, cuts a longer time short. */
void mod_timer(struct timer_list *timer, unsigned long expires)
{
	timer_start(timer, min(expires, jiffies + 12 * 86400 * HZ) * TICK_NSEC);
}

static void run_irq_poll(struct timer_list *timer)
{
	struct irq_poll *irq_poll = container_of(timer, struct irq_poll, timer);

	irq_poll->poll(irq_poll, INT_MAX);
}

void irq_poll_init(struct irq_poll *irq_poll, int weight, typeof(irq_poll->poll) poll)
{
	*irq_poll = (struct irq_poll){ { run_irq_poll }, poll };
}

void irq_poll_sched(struct irq_poll *irq_poll)
{
	if (!irq_poll->disabled && !irq_poll->timer.alarm)
		timer_start(&irq_poll->timer, 0);
}

void irq_poll_disable(struct irq_poll *irq_poll)
{
	might_sleep();
	irq_poll->disabled = true;
	timer_delete_sync(&irq_poll->timer);
}

/* Wait for the workers up to number @last that have @work, or are on @queue. */
static void await_workers(const struct work_struct *work, const struct workqueue_struct *queue,
			  u64 last)
{
	struct worker *worker;

again:
	list_for_each_entry(worker, &workers, node) {
		if (worker->nr <= last &&
		    ((work && worker->work == work) || worker->queue == queue)) {
			fiber_wait(&worker_gone, NEVER);
			goto again;
		}
	}
}

static void worker_main(void *arg)
{
	struct worker *worker = arg;

	await_workers(worker->work, worker->queue->ordered ? worker->queue : NULL, worker->nr - 1);
	if (worker->work) {
		worker->started = true;
		worker->work->pending = false;
		worker->work->func(worker->work);
	}
	list_del(&worker->node);
	machine_free(worker);
	fibers_wake(&worker_gone);
}

static void start_worker(struct workqueue_struct *queue, struct work_struct *work)
{
	struct worker *worker = machine_malloc(sizeof(*worker));

	/* Touch the queue, which may have been destroyed. */
	(void)READ_ONCE(queue->ordered);
	*worker = (struct worker){ .queue = queue, .work = work, .nr = ++last_nr };
	list_add_tail(&worker->node, &workers);
	fiber_start(here, worker_main, worker, "kworker");
}

static bool make_pending(struct work_struct *work)
{
	if (work->pending || work->cancelling)
		return false;
	work->pending = true;
	return true;
}

bool queue_work(struct workqueue_struct *queue, struct work_struct *work)
{
	if (!make_pending(work))
		return false;
	start_worker(queue, work);
	return true;
}

static void delay_is_over(struct timer_list *timer)
{
	struct delayed_work *delayed = container_of(timer, struct delayed_work, timer);

	start_worker(delayed->queue, &delayed->work);
}

bool queue_delayed_work(struct workqueue_struct *queue, struct delayed_work *delayed,
			unsigned long delay)
{
	if (!make_pending(&delayed->work))
		return false;
	delayed->queue = queue;
	delayed->timer.function = delay_is_over;
	mod_timer(&delayed->timer, jiffies + delay);
	return true;
}

static bool cancel_work(struct work_struct *work)
{
	bool was_pending = work->pending;
	struct worker *worker;

	list_for_each_entry(worker, &workers, node)
		if (worker->work == work && !worker->started)
			worker->work = NULL;
	work->pending = false;
	return was_pending;
}

bool mod_delayed_work(struct workqueue_struct *queue, struct delayed_work *delayed,
		      unsigned long delay)
{
	bool was_pending = cancel_work(&delayed->work);

	queue_delayed_work(queue, delayed, delay);
	return was_pending;
}

void flush_work(struct work_struct *work)
{
	might_sleep();
	await_workers(work, NULL, last_nr);
}

bool cancel_work_sync(struct work_struct *work)
{
	bool was_pending;

	work->cancelling++;
	was_pending = cancel_work(work);
	flush_work(work);
	work->cancelling--;
	return was_pending;
}

bool cancel_delayed_work_sync(struct delayed_work *delayed)
{
	timer_delete_sync(&delayed->timer);
	return cancel_work_sync(&delayed->work);
}

void flush_workqueue(struct workqueue_struct *queue)
{
	might_sleep();
	await_workers(NULL, queue, last_nr);
}

struct workqueue_struct *workqueue_create(bool ordered)
{
	struct workqueue_struct *queue = kmalloc(sizeof(*queue), GFP_KERNEL);

	queue->ordered = ordered;
	return queue;
}

void destroy_workqueue(struct workqueue_struct *queue)
{
	might_sleep();
	await_workers(NULL, queue, U64_MAX);
	kfree(queue);
}
