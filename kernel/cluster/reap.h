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
#include <linux/bits.h>
#include <linux/sched/signal.h>

#include "cluster/event.h"

/*
 * The writes that are made for one caller. @state counts those in flight, and has
 * YONDER_ABANDONED once no more may be sent. It starts out zeroed. Writes that outlive
 * their caller by design have NULL for an issuer. Its functions are safe in any context.
 */
struct yonder_issuer {
	atomic_t state;
};

#define YONDER_ABANDONED	BIT(30)

static inline bool yonder_issuer_abandoned(const struct yonder_issuer *issuer)
{
	return issuer && atomic_read(&issuer->state) & YONDER_ABANDONED;
}

/* A write that yonder_issuer_begin() allowed has ended. @issuer may go at once. */
static inline void yonder_issuer_end(struct yonder_issuer *issuer)
{
	if (issuer && unlikely(atomic_dec_return(&issuer->state) == YONDER_ABANDONED))
		yonder_event_signal();
}

/* Whether a write may be sent. */
static inline bool yonder_issuer_begin(struct yonder_issuer *issuer)
{
	if (!issuer || likely(atomic_inc_return(&issuer->state) < YONDER_ABANDONED))
		return true;
	yonder_issuer_end(issuer);
	return false;
}

/* Let no more writes be sent. Returns whether any is still in flight. */
static inline bool yonder_issuer_abandon(struct yonder_issuer *issuer)
{
	return atomic_fetch_or(YONDER_ABANDONED, &issuer->state) & ~YONDER_ABANDONED;
}

/* Whether this task will never return to its program. */
static inline bool yonder_dying(void)
{
	return current->flags & PF_EXITING || fatal_signal_pending(current);
}

/*
 * Sleep, whatever signals come, while @in_flight(@arg), and end connections that are silent.
 * That must not sleep, and whatever makes it false must call yonder_event_signal().
 */
void yonder_reap_wait(bool (*in_flight)(void *arg), void *arg);

/* Abandon the writes of @issuer, and see out those in flight with yonder_reap_wait(). */
void yonder_reap(struct yonder_issuer *issuer);

/* End each connection that has left something unanswered for too long to keep a dying task. */
void yonder_reap_hurry(void);

#endif /* _YONDER_CLUSTER_REAP_H */
