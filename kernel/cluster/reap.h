/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Seeing a dying task's writes out, so that none lands once it has been reaped.
 *
 * The task first abandons them, which keeps back all that have not been sent.
 * It then waits for the others. A healthy server answers within a round trip. A
 * connection that stays silent is ended, and then what was on it cannot start.
 */
#ifndef _YONDER_CLUSTER_REAP_H
#define _YONDER_CLUSTER_REAP_H

#include <linux/atomic.h>
#include <linux/sched/signal.h>

/**
 * struct yonder_issuer - the writes that are made for one caller
 * @in_flight: those that have been sent, and have not ended
 * @abandoned: no more may be sent
 *
 * It starts out zeroed. Writes that outlive their caller by design have none: NULL.
 */
struct yonder_issuer {
	atomic_t in_flight;
	bool abandoned;
};

static inline bool yonder_issuer_abandoned(const struct yonder_issuer *issuer)
{
	return issuer && READ_ONCE(issuer->abandoned);
}

/* A write that yonder_issuer_begin() allowed has ended. Any context. */
static inline void yonder_issuer_end(struct yonder_issuer *issuer)
{
	if (issuer)
		atomic_dec_return_release(&issuer->in_flight);
}

/* Whether a write may be sent. Any context. */
static inline bool yonder_issuer_begin(struct yonder_issuer *issuer)
{
	if (!issuer)
		return true;
	atomic_inc(&issuer->in_flight);
	smp_mb__after_atomic(); /* Pairs with yonder_issuer_abandon(). */
	if (likely(!READ_ONCE(issuer->abandoned)))
		return true;
	yonder_issuer_end(issuer);
	return false;
}

/* Let no more writes be sent. Returns whether any is still in flight. Any context. */
static inline bool yonder_issuer_abandon(struct yonder_issuer *issuer)
{
	WRITE_ONCE(issuer->abandoned, true);
	smp_mb(); /* Pairs with yonder_issuer_begin(). */
	return atomic_read_acquire(&issuer->in_flight);
}

/* Whether this task will never return to its program. */
static inline bool yonder_dying(void)
{
	return current->flags & PF_EXITING || fatal_signal_pending(current);
}

/* Sleep, whatever signals come, while @in_flight(@arg), and end connections that are silent. */
void yonder_reap_wait(bool (*in_flight)(void *arg), void *arg);

/* Abandon the writes of @issuer, and wait in that way for those in flight. */
void yonder_reap(struct yonder_issuer *issuer);

/* End each connection that has left something unanswered for too long to keep a dying task. */
void yonder_reap_hurry(void);

#endif /* _YONDER_CLUSTER_REAP_H */
