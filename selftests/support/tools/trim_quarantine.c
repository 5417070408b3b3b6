// SPDX-License-Identifier: GPL-2.0-only
/*
 * trim_quarantine: a daemon that keeps KASAN's quarantine small while there is swap.
 *
 * KASAN trims it only in slab allocations that may sleep, by 1 MiB each. Swapping
 * makes none, and Soft-RoCE's freed packets are larger than the pages they carry. So
 * reclaim would use up more than it frees, until the kernel killed something.
 *
 * This has to run just when everything else is stuck in reclaim. So it is locked in
 * RAM, and is a real-time task, which may allocate below the lowest watermark.
 */
#include <err.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define PERIOD_US	4000

int main(void)
{
	struct sched_param lowest = { .sched_priority = 1 };
	struct sysinfo info;

	if (sched_setscheduler(0, SCHED_FIFO, &lowest))
		err(1, "sched_setscheduler");
	if (daemon(0, 1))
		err(1, "daemon");
	/* A child does not inherit the lock. */
	if (mlockall(MCL_CURRENT))
		err(1, "mlockall");
	while (!sysinfo(&info) && info.totalswap) {
		close(eventfd(0, 0));
		usleep(PERIOD_US);
	}
	return 0;
}
