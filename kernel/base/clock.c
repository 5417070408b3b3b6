// SPDX-License-Identifier: GPL-2.0-only

#include <linux/notifier.h>
#include <linux/percpu.h>
#include <linux/random.h>

#include "base/clock.h"
#include "base/compat.h"

static atomic_t gaps __read_mostly;
static DEFINE_PER_CPU(u32, kvmclock_seen);

/*
 * KVM reports a pause by PVCLOCK_GUEST_STOPPED, in the kvmclock record of each CPU
 * before that runs again. The kernel's own readers clear the flag and tell nobody.
 * What lasts is that the record has been rewritten, so any new version counts.
 */
static void note_kvmclock(void)
{
	u32 version;
	int cpu;

	/* All at once, so that one heartbeat does for the records that have changed together. */
	for_each_possible_cpu(cpu) {
		version = yonder_kvmclock_version(cpu);
		if (version == READ_ONCE(per_cpu(kvmclock_seen, cpu)))
			continue;
		atomic_inc_return(&gaps);
		/* Pairs with yonder_clock_gaps(), which must see the gap with the version. */
		smp_store_release(per_cpu_ptr(&kvmclock_seen, cpu), version);
	}
}

u32 yonder_clock_gaps(void)
{
	u32 version = yonder_kvmclock_version(get_cpu());

	/* Pairs with note_kvmclock(). */
	if (unlikely(version != smp_load_acquire(this_cpu_ptr(&kvmclock_seen))))
		note_kvmclock();
	put_cpu();
	return atomic_read(&gaps);
}

/* After suspend to RAM, hibernation, or Xen's save and restore; before any program runs. */
static void note_resume(void)
{
	atomic_inc(&gaps);
}

YONDER_DEFINE_SYSCORE_RESUME(resume_hook, note_resume);

/* The VM generation id has changed: this is a snapshot that has been restored, or a clone. */
static int note_fork(struct notifier_block *block, unsigned long action, void *data)
{
	atomic_inc(&gaps);
	return NOTIFY_DONE;
}

static struct notifier_block fork_notifier = {
	.notifier_call = note_fork,
};

int yonder_clock_init(void)
{
	int err = register_random_vmfork_notifier(&fork_notifier);

	if (!err)
		register_syscore(&resume_hook);
	return err;
}

void yonder_clock_exit(void)
{
	unregister_syscore(&resume_hook);
	unregister_random_vmfork_notifier(&fork_notifier);
}
