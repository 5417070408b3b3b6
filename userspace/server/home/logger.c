// SPDX-License-Identifier: GPL-2.0-only

#include <errno.h>

#include "home/logger.h"

bool logger_open(struct logger *logger, struct lease_holder *holder)
{
	if (logger->state != LOGGER_NO_LOG)
		return false;
	*logger = (struct logger){ LOGGER_OWNS, holder };
	return true;
}

int logger_claim(struct logger *logger, struct lease_holder *holder)
{
	if (logger->state == LOGGER_NO_LOG)
		return 0;
	/* A log that another host owns is a later one than the asker has heard of. */
	if (logger->holder && logger->holder != holder)
		return logger->state == LOGGER_OWNS ? 0 : -EAGAIN;
	*logger = (struct logger){ LOGGER_REPLAYS, holder };
	return 0;
}

void logger_leave(struct logger *logger, const struct lease_holder *holder)
{
	if (logger->holder == holder)
		*logger = (struct logger){ LOGGER_GONE };
}

int logger_bars(const struct logger *logger)
{
	if (logger->state == LOGGER_GONE)
		return -EOWNERDEAD;
	return logger->state == LOGGER_REPLAYS ? -EAGAIN : 0;
}
