/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Waiting for the pool to change. One counter moves, and wakes all who wait on it, when
 * a server is listed, removed, comes up or goes down; when a server's news of the members
 * changes; and when a heartbeat makes a link trusted again. Higher layers signal their
 * own rare events here too. To miss none, read the counter, look, and then wait:
 *
 *	seen = yonder_events();
 *	while (!ready() && !ret)
 *		ret = yonder_event_wait(&seen, deadline);
 */
#ifndef _YONDER_CLUSTER_EVENT_H
#define _YONDER_CLUSTER_EVENT_H

#include <linux/types.h>
#include <linux/wait.h>

/* Woken by every event. It is for waits that yonder_event_wait() does not suit. */
extern struct wait_queue_head yonder_event_wq;

/* How many events there have been. */
unsigned long yonder_events(void);

/* Count an event, after making the change that it announces. Safe in any context. */
void yonder_event_signal(void);

/* Sleep until the count is no longer *@seen, and update that. Zero, -ETIMEDOUT or -EINTR. */
int yonder_event_wait(unsigned long *seen, u64 deadline);

/* Paces the attempts at something whose end no message announces, such as another host's move. */
struct yonder_backoff {
	u64 deadline;
	unsigned int ms;
};

#define YONDER_BACKOFF(until)	{ .deadline = (until) }

/*
 * Sleep until the next event, but at most for a time that doubles. Events from before the call
 * do not count, as the failed attempt may have caused them. Zero, -ETIMEDOUT or -EINTR.
 */
int yonder_backoff(struct yonder_backoff *backoff);

#endif /* _YONDER_CLUSTER_EVENT_H */
