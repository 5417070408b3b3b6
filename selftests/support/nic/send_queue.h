/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The room in a send queue, counted as a NIC's driver counts it. Soft-RoCE frees
 * an entry when the peer acknowledges it. A driver learns of that only when a
 * completion is polled, which frees that entry and the unsignaled ones before it.
 *
 * The module and the preload share this. The caller serializes the calls.
 */

#ifndef STRICT_SEND_QUEUE_H
#define STRICT_SEND_QUEUE_H

#include <linux/types.h>

struct send_queue {
	__u32 depth;
	/* A failed queue pair flushes whatever it is given, so nothing is counted. */
	bool failed;
	__u64 posted;
	__u64 retired;
	__u64 signals_posted;
	__u64 signals_polled;
	/* A ring of @depth entries: the value of @posted after each signaled request. */
	__u64 *signals;
};

static inline void send_queue_reset(struct send_queue *sq)
{
	*sq = (struct send_queue){ .depth = sq->depth, .signals = sq->signals };
}

static inline __u32 send_queue_room(const struct send_queue *sq)
{
	return sq->failed ? sq->depth : sq->depth - (sq->posted - sq->retired);
}

static inline void send_queue_post(struct send_queue *sq, bool signaled)
{
	sq->posted++;
	if (signaled)
		sq->signals[sq->signals_posted++ % sq->depth] = sq->posted;
}

/* Takes back one of the last requests, which was counted and then not posted. */
static inline void send_queue_unpost(struct send_queue *sq, bool signaled)
{
	sq->posted--;
	sq->signals_posted -= signaled;
}

/* Call this for each completion of the queue pair that is polled. */
static inline void send_queue_poll(struct send_queue *sq, bool success, bool receive)
{
	if (!success)
		sq->failed = true;
	else if (!receive && sq->signals_polled != sq->signals_posted)
		sq->retired = sq->signals[sq->signals_polled++ % sq->depth];
}

#endif
