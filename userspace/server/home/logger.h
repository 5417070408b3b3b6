/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Whose an index's write log is. One that its logger has left behind is an orphan, and bars the
 * index: until it is closed, one holder that replays it is due all keys, and the others nothing.
 */
#ifndef _YONDERD_LOGGER_H
#define _YONDERD_LOGGER_H

#include <linux/types.h>

struct lease_holder;

enum logger_state {
	LOGGER_NO_LOG,
	LOGGER_OWNS,		/* it has had all keys exclusively since it opened the log */
	LOGGER_GONE,		/* the log is an orphan */
	LOGGER_REPLAYS,
};

struct logger {
	enum logger_state state;
	struct lease_holder *holder;	/* NULL unless it owns or replays the log */
};

/* False if there is a log already. */
bool logger_open(struct logger *logger, struct lease_holder *holder);

/* Make @holder the replayer, if there is anything to replay. -EAGAIN if another is. */
int logger_claim(struct logger *logger, struct lease_holder *holder);

/* If @holder is the logger, it is so no more. */
void logger_leave(struct logger *logger, const struct lease_holder *holder);

/* The error for a request for keys while the log awaits its replay; else zero. */
int logger_bars(const struct logger *logger);

#endif /* _YONDERD_LOGGER_H */
