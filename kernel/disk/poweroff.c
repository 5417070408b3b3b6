// SPDX-License-Identifier: GPL-2.0-only
/*
 * Noticing that this host is trying to go down.
 *
 * A reboot notifier comes too late for a disk that waits without limit. Before
 * they call reboot(2), "poweroff -f" and its kin call sync(2), and systemd's last
 * stage turns swap off. Neither can be interrupted or tells the kernel why it is
 * done, so the only sign is that such a program is there.
 */

#include <linux/cred.h>
#include <linux/mm.h>
#include <linux/pid_namespace.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/string.h>
#include <linux/unistd.h>
#include <asm/syscall.h>

#include "base/compat.h"
#include "base/deadline.h"
#include "disk/queue.h"

#define SCAN_MS		1000
#define ARGS_MAX	128

/* Until when the last scan that found such a program holds. */
static atomic64_t pending_until;

static bool is_poweroff_word(const char *word)
{
	static const char *const words[] = { "halt", "kexec", "poweroff", "reboot" };

	return match_string(words, ARRAY_SIZE(words), word) >= 0;
}

/* Programs that take that word as their first operand. */
static bool is_multi_call(const char *name)
{
	return !strcmp(name, "busybox") || !strcmp(name, "systemctl");
}

/* Only root can take the host down, and not from inside a container. */
static bool is_candidate(struct task_struct *task)
{
	bool candidate;

	/* A task that has its memory has its stack, and takes this lock to give up the first. */
	task_lock(task);
	candidate = task->mm && !(task->flags & PF_KTHREAD) &&
		    (is_poweroff_word(task->comm) || is_multi_call(task->comm)) &&
		    READ_ONCE(task->__state) & TASK_UNINTERRUPTIBLE &&
		    task_active_pid_ns(task) == &init_pid_ns &&
		    uid_eq(task_cred_xxx(task, euid), GLOBAL_ROOT_UID) &&
		    syscall_get_nr(task, task_pt_regs(task)) == __NR_sync;
	task_unlock(task);
	return candidate;
}

/* A reference to the next process after *@pid that may be taking the host down, or NULL. */
static struct task_struct *next_candidate(pid_t *pid)
{
	struct task_struct *task, *next = NULL;

	rcu_read_lock();
	for_each_process(task)
		if (task->pid > *pid && (!next || task->pid < next->pid) && is_candidate(task))
			next = task;
	if (next)
		*pid = get_task_struct(next)->pid;
	rcu_read_unlock();
	return next;
}

/* As in "busybox reboot -f". Nothing is faulted in, since it may be on the disk that waits. */
static bool has_poweroff_operand(struct task_struct *task)
{
	struct mm_struct *mm = get_task_mm(task);
	char args[ARGS_MAX + 1] = "";
	const char *word = args;
	int len;

	if (!mm)
		return false;
	len = min_t(unsigned long, mm->arg_end - mm->arg_start, ARGS_MAX);
	len = access_process_vm(task, mm->arg_start, args, len, FOLL_NOFAULT);
	mmput(mm);

	do {
		word += strlen(word) + 1;
	} while (word < args + len && word[0] == '-');
	return word < args + len && is_poweroff_word(word);
}

static void scan(struct work_struct *work)
{
	struct task_struct *task;
	pid_t pid = 0;

	while ((task = next_candidate(&pid))) {
		if (is_poweroff_word(task->comm) || has_poweroff_operand(task))
			atomic64_set(&pending_until, yonder_deadline_ms(2 * SCAN_MS));
		put_task_struct(task);
	}
}

static bool init_is_systemd_shutdown(void)
{
	bool found;

	rcu_read_lock();
	found = !strncmp(init_pid_ns.child_reaper->comm, "systemd-shutdown", TASK_COMM_LEN - 1);
	rcu_read_unlock();
	return found;
}

static DECLARE_DELAYED_WORK(scan_work, scan);

bool yonder_poweroff_pending(void)
{
	if (init_is_systemd_shutdown())
		return true;
	queue_delayed_work(system_dfl_wq, &scan_work, msecs_to_jiffies(SCAN_MS));
	return ktime_get_boottime_ns() < atomic64_read(&pending_until);
}

void yonder_poweroff_exit(void)
{
	cancel_delayed_work_sync(&scan_work);
}
