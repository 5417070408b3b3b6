/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _SHIM_LINUX_SEQLOCK_H
#define _SHIM_LINUX_SEQLOCK_H

#include <linux/spinlock.h>

typedef struct {
	unsigned int sequence;
} seqcount_t, seqcount_spinlock_t;

#define seqcount_init(count)			((count)->sequence = 0)
#define seqcount_spinlock_init(count, lock)	seqcount_init(count)
#define raw_read_seqcount(count)	__atomic_load_n(&(count)->sequence, __ATOMIC_ACQUIRE)
#define raw_seqcount_begin(count)	(raw_read_seqcount(count) & ~1U)
#define raw_write_seqcount_begin	write_seqcount_begin
#define raw_write_seqcount_end		write_seqcount_end

static inline unsigned int read_seqcount_begin(const seqcount_t *count)
{
	unsigned int begun;

	while ((begun = raw_read_seqcount(count)) & 1)
		cpu_relax();
	return begun;
}

static inline bool read_seqcount_retry(const seqcount_t *count, unsigned int begun)
{
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return READ_ONCE(count->sequence) != begun;
}

static inline void write_seqcount_begin(seqcount_t *count)
{
	WRITE_ONCE(count->sequence, count->sequence + 1);
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

static inline void write_seqcount_end(seqcount_t *count)
{
	__atomic_store_n(&count->sequence, count->sequence + 1, __ATOMIC_RELEASE);
}

#endif /* _SHIM_LINUX_SEQLOCK_H */
