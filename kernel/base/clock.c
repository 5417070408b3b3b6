// SPDX-License-Identifier: GPL-2.0-only

#include <linux/notifier.h>
#include <linux/percpu.h>
#include <linux/random.h>
#include <yonder/clock.h>

#include "base/clock.h"
#include "base/compat.h"

static struct yonder_clock_page *shared __read_mostly;
static DEFINE_PER_CPU(u32, kvmclock_seen);

static void note_gap(void)
{
	/* Fully ordered, so that the gap is seen with whatever follows. */
	atomic_inc_return((atomic_t *)&shared->gaps);
}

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
		note_gap();
		if (cpu < YONDER_CLOCK_CPUS)
			WRITE_ONCE(shared->kvmclock_seen[cpu], version);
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
	return READ_ONCE(shared->gaps);
}

unsigned int yonder_clock_pages(struct page *pages[YONDER_CLOCK_PAGES])
{
	pages[0] = virt_to_page(shared);
	pages[1] = yonder_kvmclock_page();
	if (IS_ERR(pages[1]))
		return 0;
	return pages[1] ? 2 : 1;
}

/* After suspend to RAM, hibernation, or Xen's save and restore; before any program runs. */
YONDER_DEFINE_SYSCORE_RESUME(resume_hook, note_gap);

/* The VM generation id has changed: this is a snapshot that has been restored, or a clone. */
static int note_fork(struct notifier_block *block, unsigned long action, void *data)
{
	note_gap();
	return NOTIFY_DONE;
}

static struct notifier_block fork_notifier = {
	.notifier_call = note_fork,
};

int yonder_clock_init(void)
{
	int err;

	shared = (void *)get_zeroed_page(GFP_KERNEL);
	if (!shared)
		return -ENOMEM;
	err = register_random_vmfork_notifier(&fork_notifier);
	if (err) {
		put_page(virt_to_page(shared));
		return err;
	}
	register_syscore(&resume_hook);
	return 0;
}

void yonder_clock_exit(void)
{
	unregister_syscore(&resume_hook);
	unregister_random_vmfork_notifier(&fork_notifier);
	/* Programs may still have it mapped. */
	put_page(virt_to_page(shared));
}
