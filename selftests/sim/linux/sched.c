// SPDX-License-Identifier: GPL-2.0-only
#include "../core/sim.h"

struct kthread {
	int (*main)(void *data);
	void *data;
	bool woken;
	bool should_stop;
	bool ended;
	int result;
};

DECLARE_WAIT_QUEUE_HEAD(var_waiters);

struct task_struct *get_current(void)
{
	return &running->task;
}

bool signal_arrives(void)
{
	if (!current->killed && running->killable && one_in(liberties.signal_odds)) {
		trace("gets a fatal signal");
		current->killed = true;
	}
	return current->killed;
}

int wake_up_process(struct task_struct *task)
{
	bool asleep = task->state != TASK_RUNNING;

	if (task->kthread)
		task->kthread->woken = true;
	task->state = TASK_RUNNING;
	fibers_wake(&container_of(task, struct fiber, task)->sleeping);
	return asleep;
}

/* @clock is this host's. A pause puts the fiber's wake-up off by as much as it does the clock. */
static void sleep_until(u64 clock)
{
	if (current->state == TASK_KILLABLE && signal_arrives())
		fiber_sleep(any_delay());
	else if (current->state != TASK_RUNNING)
		fiber_wait(&running->sleeping, machine_time(clock));
	current->state = TASK_RUNNING;
}

long schedule_timeout(long timeout)
{
	unsigned long end = jiffies + timeout;

	if (timeout >= MAX_JIFFY_OFFSET) {
		sleep_until(NEVER);
		return timeout;
	}
	sleep_until(end * TICK_NSEC + short_delay());
	return max((long)(end - jiffies), 0L);
}

void schedule_hrtimeout_range(const ktime_t *ns, u64 slack, int mode)
{
	sleep_until(ktime_get_ns() + *ns + short_delay());
}

bool single_task_running(void)
{
	return one_in(3);
}

void init_waitqueue_head(wait_queue_head_t *queue)
{
	spin_lock_init(&queue->lock);
	INIT_LIST_HEAD(&queue->head);
}

void init_waitqueue_entry(wait_queue_entry_t *wait, struct task_struct *task)
{
	*wait = (wait_queue_entry_t){ .task = task, .entry = LIST_HEAD_INIT(wait->entry) };
}

void prepare_to_wait(wait_queue_head_t *queue, wait_queue_entry_t *wait, int state)
{
	if (list_empty(&wait->entry))
		add_wait_queue(queue, wait);
	set_current_state(state);
}

void finish_wait(wait_queue_head_t *queue, wait_queue_entry_t *wait)
{
	set_current_state(TASK_RUNNING);
	remove_wait_queue(queue, wait);
}

long wait_woken(wait_queue_entry_t *wait, unsigned int state, long timeout)
{
	if (!wait->woken)
		timeout = schedule_timeout_in(state, timeout);
	wait->woken = false;
	return timeout;
}

void wake_up_locked(wait_queue_head_t *queue)
{
	wait_queue_entry_t *wait, *next;

	list_for_each_entry_safe(wait, next, &queue->head, entry) {
		wait->woken = true;
		if (wait->func)
			wait->func(wait, 0, 0, NULL);
		else
			wake_up_process(wait->task);
	}
}

void wake_up_all(wait_queue_head_t *queue)
{
	spin_lock(&queue->lock);
	wake_up_locked(queue);
	spin_unlock(&queue->lock);
}

static void kthread_main(void *arg)
{
	struct kthread *kthread = arg;

	while (!kthread->woken)
		fiber_wait(&running->sleeping, NEVER);
	kthread->result = kthread->should_stop ? -EINTR : kthread->main(kthread->data);
	kthread->ended = true;
	wake_up_locked(&var_waiters);
}

struct task_struct *kthread_create(int (*main)(void *data), void *data, const char *name, ...)
{
	struct kthread *kthread = kzalloc(sizeof(*kthread), GFP_KERNEL);
	struct task_struct *task = &fiber_start(here, kthread_main, kthread, "kthread")->task;

	kthread->main = main;
	kthread->data = data;
	task->kthread = kthread;
	return task;
}

int kthread_stop(struct task_struct *task)
{
	struct kthread *kthread = task->kthread;
	int result;

	if (!kthread || kthread->ended)
		fail("a kernel thread has ended before it was stopped");
	kthread->should_stop = true;
	wake_up_process(task);
	wait_var_event(kthread, kthread->ended);
	result = kthread->result;
	kfree(kthread);
	return result;
}

bool kthread_should_stop(void)
{
	return current->kthread->should_stop;
}

int down_killable(struct semaphore *sem)
{
	return wait_var_event_killable(sem, !down_trylock(sem)) ? -EINTR : 0;
}

void up(struct semaphore *sem)
{
	if (!sem->count++)
		wake_up_var(sem);
}
