/* SPDX-License-Identifier: GPL-2.0-only */
/* Deferred work: timers, softirqs and workqueues. */
#ifndef _SIM_LINUX_WORKQUEUE_H
#define _SIM_LINUX_WORKQUEUE_H

struct timer_list {
	void (*function)(struct timer_list *timer);
	struct alarm *alarm;	/* while it is pending */
};

#define timer_setup(timer, func, flags)	(*(timer) = (struct timer_list){ func })

/* Have @timer fire at @clock, in nanoseconds. */
void timer_start(struct timer_list *timer, u64 clock);
void mod_timer(struct timer_list *timer, unsigned long expires);
bool timer_delete_sync(struct timer_list *timer);

struct irq_poll {
	struct timer_list timer;
	int (*poll)(struct irq_poll *irq_poll, int budget);
	bool disabled;
};

void irq_poll_init(struct irq_poll *irq_poll, int weight, typeof(irq_poll->poll) poll);
void irq_poll_sched(struct irq_poll *irq_poll);
void irq_poll_disable(struct irq_poll *irq_poll);

#define irq_poll_complete(irq_poll)	((void)(irq_poll))

struct workqueue_struct {
	bool ordered;
};

struct work_struct;
typedef void (*work_func_t)(struct work_struct *work);

struct work_struct {
	work_func_t func;
	bool pending;
	unsigned int cancelling;
};

struct delayed_work {
	struct work_struct work;
	struct timer_list timer;
	struct workqueue_struct *queue;
};

extern struct workqueue_struct system_workqueue;

struct workqueue_struct *workqueue_create(bool ordered);
void destroy_workqueue(struct workqueue_struct *queue);
void flush_workqueue(struct workqueue_struct *queue);
bool queue_work(struct workqueue_struct *queue, struct work_struct *work);
bool queue_delayed_work(struct workqueue_struct *queue, struct delayed_work *delayed,
			unsigned long delay);
bool mod_delayed_work(struct workqueue_struct *queue, struct delayed_work *delayed,
		      unsigned long delay);
void flush_work(struct work_struct *work);
bool cancel_work_sync(struct work_struct *work);
bool cancel_delayed_work_sync(struct delayed_work *delayed);

#define system_dfl_wq			(&system_workqueue)
#define alloc_workqueue(...)		workqueue_create(false)
#define alloc_ordered_workqueue(...)	workqueue_create(true)
#define INIT_WORK(work, fn)		(*(work) = (struct work_struct){ fn })
#define INIT_DELAYED_WORK(delayed, fn)	(*(delayed) = (struct delayed_work){ { fn } })
#define DECLARE_WORK(name, fn)		struct work_struct name = { fn }
#define DECLARE_DELAYED_WORK(name, fn)	struct delayed_work name = { { fn } }
#define to_delayed_work(ptr)		container_of(ptr, struct delayed_work, work)

#endif /* _SIM_LINUX_WORKQUEUE_H */
