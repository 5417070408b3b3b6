/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_SMP_H
#define _SHIM_LINUX_SMP_H

#include <linux/preempt.h>

#define nr_cpu_ids			SHIM_CPUS
#define num_possible_cpus()		SHIM_CPUS
#define raw_smp_processor_id()		shim_cpu()
#define for_each_possible_cpu(cpu)	for ((cpu) = 0; (cpu) < SHIM_CPUS; (cpu)++)

#endif /* _SHIM_LINUX_SMP_H */
