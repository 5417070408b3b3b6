// SPDX-License-Identifier: GPL-2.0-only

#include <linux/cred.h>
#include <linux/pid_namespace.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/string_helpers.h>
#include <linux/unistd.h>
#include <asm/syscall.h>

#include "compat.h"
#include "fabric/deadline.h"
#include "region/poweroff.h"

#define SCAN_MS		1000

/* Until when the last scan that found such a program holds. */
static atomic64_t pending_until;

/* Only root can take the host down, and not from inside a container. */
static bool root_in_sync(struct task_struct *task)
{
	return READ_ONCE(task->__state) & TASK_UNINTERRUPTIBLE && !(task->flags & PF_KTHREAD) &&
	       task_active_pid_ns(task) == &init_pid_ns &&
	       uid_eq(task_cred_xxx(task, euid), GLOBAL_ROOT_UID) &&
	       syscall_get_nr(task, task_pt_regs(task)) == __NR_sync;
}

static bool is_systemd_shutdown(struct task_struct *task)
{
	return is_global_init(task) && !strncmp(task->comm, "systemd-shutdown", TASK_COMM_LEN - 1);
}

/* A reference to the next process after *@pid that may be taking the host down, or NULL. */
static struct task_struct *next_candidate(pid_t *pid)
{
	struct task_struct *task, *next = NULL;

	rcu_read_lock();
	for_each_process(task)
		if (task->pid > *pid && (!next || task->pid < next->pid) &&
		    (is_systemd_shutdown(task) || root_in_sync(task)))
			next = task;
	if (next)
		*pid = get_task_struct(next)->pid;
	rcu_read_unlock();
	return next;
}

static bool is_poweroff_word(const char *word)
{
	static const char *const words[] = { "halt", "kexec", "poweroff", "reboot" };

	return word && match_string(words, ARRAY_SIZE(words), kbasename(word)) >= 0;
}

/* By the program's name, or by its first operand, as in "busybox reboot -f". */
static bool runs_poweroff(struct task_struct *task)
{
	char *line = kstrdup_quotable_cmdline(task, GFP_KERNEL), *rest = line;
	const char *program = strsep(&rest, " "), *operand;
	bool found;

	do {
		operand = strsep(&rest, " ");
	} while (operand && operand[0] == '-');
	found = is_poweroff_word(program) || is_poweroff_word(operand);
	kfree(line);
	return found;
}

static void scan(struct work_struct *work)
{
	struct task_struct *task;
	pid_t pid = 0;

	while ((task = next_candidate(&pid))) {
		if (is_systemd_shutdown(task) || runs_poweroff(task))
			atomic64_set(&pending_until, yonder_deadline_ms(2 * SCAN_MS));
		put_task_struct(task);
	}
}

static DECLARE_DELAYED_WORK(scan_work, scan);

bool yonder_poweroff_pending(void)
{
	queue_delayed_work(system_dfl_wq, &scan_work, msecs_to_jiffies(SCAN_MS));
	return ktime_get_boottime_ns() < atomic64_read(&pending_until);
}

void yonder_poweroff_exit(void)
{
	cancel_delayed_work_sync(&scan_work);
}
