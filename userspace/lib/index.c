// SPDX-License-Identifier: MIT
/* An open index as a whole. */

#include <errno.h>
#include <unistd.h>

#include "internal.h"

int yonder_open(const char *name, unsigned int flags)
{
	return yonder_bind(name, YONDER_KIND_INDEX, flags);
}

int yonder_sync(int fd)
{
	return yonder_request(fd, YONDER_IOC_SYNC, NULL, NULL);
}

int yonder_close(int fd)
{
	int err = yonder_sync(fd);

	yonder_records_closing(fd);
	if (close(fd) && !err)
		return yonder_fail_errno(-errno);
	return err;
}

int yonder_set_lease(int fd, const struct yonder_range *range, enum yonder_lease_mode mode)
{
	struct yonder_lease req = { .mode = mode };
	struct yonder_bounds bounds;
	int err;

	err = yonder_bounds_init(&bounds, range);
	if (err)
		return err;
	req.from = (uintptr_t)bounds.from;
	req.from_len = bounds.from_len;
	req.to = (uintptr_t)bounds.to;
	req.to_len = bounds.to_len;
	return yonder_request(fd, YONDER_IOC_LEASE, &req, req.why);
}

int yonder_apply_log(int fd)
{
	return yonder_request(fd, YONDER_IOC_APPLY_LOG, NULL, NULL);
}

int yonder_get_stats(int fd, struct yonder_stats *stats)
{
	return yonder_request(fd, YONDER_IOC_STATS, stats, NULL);
}

const char *yonder_counter_name(unsigned int counter)
{
	static const char *const names[YONDER_STAT_NR] = {
		[YONDER_STAT_GETS]		= "gets",
		[YONDER_STAT_PUTS]		= "puts",
		[YONDER_STAT_DELETES]		= "deletes",
		[YONDER_STAT_SCANS]		= "scans",
		[YONDER_STAT_ROUND_TRIPS]	= "round_trips",
		[YONDER_STAT_VERBS]		= "verbs",
		[YONDER_STAT_BYTES_READ]	= "bytes_read",
		[YONDER_STAT_BYTES_WRITTEN]	= "bytes_written",
		[YONDER_STAT_RETRIES]		= "retries",
		[YONDER_STAT_LOCK_WAITS]	= "lock_waits",
		[YONDER_STAT_LOCK_RETRIES]	= "lock_retries",
		[YONDER_STAT_HANDOVERS]		= "handovers",
		[YONDER_STAT_COMBINED]		= "combined",
		[YONDER_STAT_INNER_HITS]	= "inner_hits",
		[YONDER_STAT_INNER_MISSES]	= "inner_misses",
		[YONDER_STAT_LEAF_HITS]		= "leaf_hits",
		[YONDER_STAT_LEAF_MISSES]	= "leaf_misses",
		[YONDER_STAT_SPLITS]		= "splits",
		[YONDER_STAT_RESHAPES]		= "reshapes",
		[YONDER_STAT_MERGES]		= "merges",
		[YONDER_STAT_RECALLS]		= "recalls",
		[YONDER_STAT_OFFLOADED]		= "offloaded",
		[YONDER_STAT_OFFLOADABLE]	= "offloadable",
		[YONDER_STAT_ATOMICS]		= "atomics",
		[YONDER_STAT_LOGGED]		= "logged",
		[YONDER_STAT_REPLAYED]		= "replayed",
		[YONDER_STAT_RECORD_HITS]	= "record_hits",
	};

	return counter < YONDER_STAT_NR ? names[counter] : NULL;
}

int yonder_index_check(int fd, unsigned int flags, struct yonder_check *report)
{
	*report = (struct yonder_check){ .flags = flags };
	return yonder_request(fd, YONDER_IOC_CHECK, report, report->why);
}
