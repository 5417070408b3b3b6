/* SPDX-License-Identifier: GPL-2.0-only */
/* Deadlines are ktime_get_boottime_ns() values; U64_MAX is none. */
#ifndef _YONDER_DEADLINE_H
#define _YONDER_DEADLINE_H

#include <linux/jiffies.h>
#include <linux/ktime.h>
#include <linux/minmax.h>
#include <linux/sched.h>

/* The deadline for work that starts now: the io_timeout parameter ahead. */
u64 yonder_io_deadline(void);

static inline u64 yonder_deadline_ms(unsigned int ms)
{
	return ktime_get_boottime_ns() + (u64)ms * NSEC_PER_MSEC;
}

/* A time-out that does not end before @deadline; zero once that has passed. */
static inline long yonder_jiffies_between(u64 now, u64 deadline)
{
	if (deadline == U64_MAX)
		return MAX_SCHEDULE_TIMEOUT;
	if (deadline <= now)
		return 0;
	return min_t(u64, div_u64(deadline - now, TICK_NSEC) + 2, MAX_JIFFY_OFFSET);
}

static inline long yonder_jiffies_until(u64 deadline)
{
	return yonder_jiffies_between(ktime_get_boottime_ns(), deadline);
}

/* The result of a wait_*_killable_timeout() as zero, -ETIMEDOUT or -EINTR. */
static inline int yonder_wait_result(long left)
{
	if (left < 0)
		return -EINTR;
	return left ? 0 : -ETIMEDOUT;
}

#endif /* _YONDER_DEADLINE_H */
