// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reports a pause of the machine, as a hypervisor would. An emulated guest has none
 * that does. Write one of these to the parameter "report":
 *
 *	kvmclock	rewrite the kvmclock records that this module has given the CPUs
 *	resume		suspend and resume the system core, as Xen does round a save
 *	vmgenid		do what the vmgenid driver does when the id has changed
 */

#include <linux/kprobes.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/stop_machine.h>
#include <linux/syscore_ops.h>
#include <asm/pvclock.h>
#include <asm/kvmclock.h>

#define RECORDS	(PAGE_SIZE / sizeof(*records))

static struct pvclock_vsyscall_time_info *records;

static void replace_record(struct pvclock_vsyscall_time_info *old,
			   struct pvclock_vsyscall_time_info *new)
{
	int cpu;

	for_each_possible_cpu(cpu)
		if (cpu < RECORDS && per_cpu(hv_clock_per_cpu, cpu) == (old ? old + cpu : NULL))
			per_cpu(hv_clock_per_cpu, cpu) = new ? new + cpu : NULL;
}

/* The flag is gone again, as it is once the kernel has read the clock. */
static int report_kvmclock(void)
{
	for (int i = 0; i < RECORDS; i++)
		WRITE_ONCE(records[i].pvti.version, records[i].pvti.version + 2);
	return 0;
}

static int suspend_and_resume(void *unused)
{
	int err = -EOPNOTSUPP;

#ifdef CONFIG_PM_SLEEP
	err = syscore_suspend();
	if (!err)
		syscore_resume();
#endif
	return err;
}

/* A kernel that has the driver built in does not export the function. */
static int report_vmgenid(void)
{
	struct kprobe probe = { .symbol_name = "add_vmfork_randomness" };
	void (*add)(const void *id, size_t len);
	int err = register_kprobe(&probe);

	if (err)
		return err;
	add = (void *)probe.addr - probe.offset;
	unregister_kprobe(&probe);
	add(&probe, sizeof(probe));
	return 0;
}

static int report(const char *value, const struct kernel_param *param)
{
	if (sysfs_streq(value, "kvmclock"))
		return report_kvmclock();
	if (sysfs_streq(value, "resume"))
		return stop_machine(suspend_and_resume, NULL, cpumask_of(0));
	if (sysfs_streq(value, "vmgenid"))
		return report_vmgenid();
	return -EINVAL;
}

static const struct kernel_param_ops report_ops = { .set = report };
module_param_cb(report, &report_ops, NULL, 0200);

static int __init pauser_init(void)
{
	records = (void *)get_zeroed_page(GFP_KERNEL);
	if (!records)
		return -ENOMEM;
	replace_record(NULL, records);
	return 0;
}

static void __exit pauser_exit(void)
{
	replace_record(records, NULL);
	synchronize_rcu();
	put_page(virt_to_page(records));
}

module_init(pauser_init);
module_exit(pauser_exit);
MODULE_DESCRIPTION("Reports pauses of a machine that has had none");
MODULE_LICENSE("GPL");
