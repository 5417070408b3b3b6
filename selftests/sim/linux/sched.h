/* SPDX-License-Identifier: GPL-2.0-only */
/* Sleeping and waking: jiffies, signals, wait queues, completions and kernel threads. */
#ifndef _SIM_LINUX_SCHED_H
#define _SIM_LINUX_SCHED_H

#define HZ			250
#define TICK_NSEC		(NSEC_PER_SEC / HZ)
#define MAX_SCHEDULE_TIMEOUT	LONG_MAX
#define MAX_JIFFY_OFFSET	(LONG_MAX / 2 - 1)

typedef s64 ktime_t;

#define jiffies			((unsigned long)(ktime_get_ns() / TICK_NSEC))
#define msecs_to_jiffies(ms)	DIV_ROUND_UP((unsigned long)(ms), 1000 / HZ)
#define jiffies_to_msecs(ticks)	((unsigned int)((ticks) * (1000 / HZ)))
#define nsecs_to_jiffies(ns)	((unsigned long)((ns) / TICK_NSEC))
#define ns_to_ktime(ns)		((ktime_t)(ns))
#define time_after(a, b)	((long)((b) - (a)) < 0)
#define time_after_eq(a, b)	(!time_after(b, a))
#define time_before(a, b)	time_after(b, a)
#define time_before_eq(a, b)	time_after_eq(b, a)

#define TASK_RUNNING		0
#define TASK_UNINTERRUPTIBLE	1
#define TASK_IDLE		TASK_UNINTERRUPTIBLE
#define TASK_KILLABLE		2
#define PF_EXITING		1
#define ERESTARTSYS		512
#define HRTIMER_MODE_REL	0

struct task_struct *get_current(void);
/* Whether the current task has a fatal signal, which may be one that comes just now. */
bool signal_arrives(void);
int wake_up_process(struct task_struct *task);
long schedule_timeout(long timeout);
void schedule_hrtimeout_range(const ktime_t *ns, u64 slack, int mode);
/* At random, and seldom for long, so that both polling and interrupts are used. */
bool single_task_running(void);

#define current				get_current()
#define set_current_state(to)		(current->state = (to))
#define __set_current_state		set_current_state
#define fatal_signal_pending(task)	((task)->killed)
#define signal_pending_state(state, task)	((state) == TASK_KILLABLE && (task)->killed)
#define need_resched()			false
#define might_sleep()			shim_might_sleep()
#define cond_resched()			shim_might_sleep()
#define schedule()			((void)schedule_timeout(MAX_SCHEDULE_TIMEOUT))
#define memalloc_noio_save()		0U
#define memalloc_noio_restore(flags)	((void)(flags))

#define schedule_timeout_in(to, timeout)	(set_current_state(to), schedule_timeout(timeout))
#define schedule_timeout_killable(timeout)	schedule_timeout_in(TASK_KILLABLE, timeout)
#define schedule_timeout_idle(timeout)		schedule_timeout_in(TASK_IDLE, timeout)
#define schedule_timeout_uninterruptible	schedule_timeout_idle
#define msleep(ms)				schedule_timeout_idle(msecs_to_jiffies(ms) + 1)

typedef struct wait_queue_head {
	spinlock_t lock;	/* for its users: nothing here is preempted midway */
	struct list_head head;
} wait_queue_head_t;

typedef struct wait_queue_entry {
	struct task_struct *task;
	int (*func)(struct wait_queue_entry *wait, unsigned int mode, int flags, void *key);
	bool woken;
	struct list_head entry;
} wait_queue_entry_t;

void init_waitqueue_head(wait_queue_head_t *queue);
void init_waitqueue_entry(wait_queue_entry_t *wait, struct task_struct *task);
void prepare_to_wait(wait_queue_head_t *queue, wait_queue_entry_t *wait, int state);
void finish_wait(wait_queue_head_t *queue, wait_queue_entry_t *wait);
long wait_woken(wait_queue_entry_t *wait, unsigned int state, long timeout);
void wake_up_locked(wait_queue_head_t *queue);
void wake_up_all(wait_queue_head_t *queue);

#define DECLARE_WAIT_QUEUE_HEAD(name) \
	wait_queue_head_t name = { .head = LIST_HEAD_INIT(name.head) }
#define DECLARE_WAITQUEUE(name, who) \
	wait_queue_entry_t name = { .task = who, .entry = LIST_HEAD_INIT(name.entry) }
#define DEFINE_WAIT(name)		DECLARE_WAITQUEUE(name, current)
#define DEFINE_WAIT_FUNC(name, func)	DEFINE_WAIT(name)
#define add_wait_queue(queue, wait)	list_add_tail(&(wait)->entry, &(queue)->head)
#define remove_wait_queue(queue, wait)	((void)(queue), list_del_init(&(wait)->entry))
#define __add_wait_queue		add_wait_queue
#define __remove_wait_queue		remove_wait_queue
#define waitqueue_active(queue)		(!list_empty(&(queue)->head))
#define wq_has_sleeper			waitqueue_active
#define wake_up				wake_up_all

#define wait_event_in(state, queue, condition, timeout) ({	\
	long wait_left = (timeout);				\
	DEFINE_WAIT(wait_entry);				\
								\
	might_sleep();						\
	for (;;) {						\
		prepare_to_wait(&(queue), &wait_entry, state);	\
		if (condition) {				\
			wait_left = max(wait_left, 1L);		\
			break;					\
		}						\
		if (!wait_left)					\
			break;					\
		if (signal_pending_state(state, current)) {	\
			wait_left = -ERESTARTSYS;		\
			break;					\
		}						\
		wait_left = schedule_timeout(wait_left);	\
	}							\
	finish_wait(&(queue), &wait_entry);			\
	wait_left;						\
})

#define wait_event_timeout(...)			wait_event_in(TASK_UNINTERRUPTIBLE, __VA_ARGS__)
#define wait_event_killable_timeout(...)	wait_event_in(TASK_KILLABLE, __VA_ARGS__)
#define wait_event_idle_timeout			wait_event_timeout
#define wait_event(...)		((void)wait_event_timeout(__VA_ARGS__, MAX_SCHEDULE_TIMEOUT))
#define wait_event_idle		wait_event
#define wait_event_killable(...) \
	({ (int)min(wait_event_killable_timeout(__VA_ARGS__, MAX_SCHEDULE_TIMEOUT), 0L); })

/* One queue does for all variables. */
extern wait_queue_head_t var_waiters;

#define wake_up_var(var)			wake_up_all(&var_waiters)
#define wait_var_event(var, ...)		wait_event(var_waiters, __VA_ARGS__)
#define wait_var_event_killable(var, ...)	wait_event_killable(var_waiters, __VA_ARGS__)
#define wait_var_event_timeout(var, ...)	wait_event_timeout(var_waiters, __VA_ARGS__)

struct completion {
	unsigned int done;
};

struct semaphore {
	int count;
};

#define sema_init(sem, value)	((sem)->count = (value))
#define down_trylock(sem)	((sem)->count ? ((sem)->count--, 0) : 1)

int down_killable(struct semaphore *sem);
void up(struct semaphore *sem);

#define DECLARE_COMPLETION_ONSTACK(name)	struct completion name = {}
#define init_completion(x)	((x)->done = 0)
#define complete(x)		((x)->done++, wake_up_var(x))
#define wait_for_completion(x)	do { wait_var_event(x, (x)->done); (x)->done--; } while (0)

struct task_struct *kthread_create(int (*main)(void *data), void *data, const char *name, ...);
int kthread_stop(struct task_struct *task);
bool kthread_should_stop(void);

#endif /* _SIM_LINUX_SCHED_H */
