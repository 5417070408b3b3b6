/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*
 * YONDER_RECORDS_CLOCK, by which a program learns what the module knows of gaps
 * in the clock: reported pauses of the whole machine, which would stretch a lease.
 *
 * KVM reports a pause only by rewriting each CPU's kvmclock record before that CPU
 * runs again. In a guest that has such records, a second page shows them. While the
 * version of its CPU's is not the one that the module has seen, a program must take
 * it that there has been a gap.
 */
#ifndef _UAPI_YONDER_CLOCK_H
#define _UAPI_YONDER_CLOCK_H

#include <linux/types.h>

#define YONDER_CLOCK_CPUS	64

struct yonder_clock_page {
	__u32	gaps;
	__u32	kvmclock_seen[YONDER_CLOCK_CPUS];
};

struct yonder_kvmclock_record {
	__u32	version;
	__u32	rest[15];
};

#endif /* _UAPI_YONDER_CLOCK_H */
