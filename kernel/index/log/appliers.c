// SPDX-License-Identifier: GPL-2.0-only
/*
 * Sharing out the writes that a log's worker has in hand. An applier is idle while its round trip
 * lasts, and the server is idle in between, so with a few side by side that work overlaps.
 *
 * The worker is the first applier. It takes back any part that has not started by the time that
 * its own is done, so it never depends on the workqueue finding another thread.
 */
#include <linux/cpumask.h>
#include <linux/sched/mm.h>

#include "index/engine/batch.h"
#include "index/log/private.h"

static void applier_run(struct yonder_applier *applier)
{
	yonder_apply_surveyed(applier->batch, applier->writes, applier->nr, applier->flags);
}

static void applier_work(struct work_struct *work)
{
	unsigned int noio = memalloc_noio_save();

	applier_run(container_of(work, struct yonder_applier, work));
	memalloc_noio_restore(noio);
}

int yonder_appliers_add(struct yonder_log *log)
{
	struct yonder_applier *applier = &log->appliers[log->nr_appliers];

	applier->batch = yonder_apply_batch_create(log->tree);
	if (!applier->batch)
		return -ENOMEM;
	applier->batch->applier = true;
	INIT_WORK(&applier->work, applier_work);
	log->nr_appliers++;
	return 0;
}

void yonder_appliers_release(struct yonder_log *log)
{
	while (log->nr_appliers)
		yonder_batch_destroy(log->appliers[--log->nr_appliers].batch);
}

/* How many appliers to use. Each takes some megabytes, and so is added only when there is work. */
static u32 appliers_muster(struct yonder_log *log)
{
	u32 most = min_t(u32, num_online_cpus(), YONDER_LOG_APPLIERS);
	u32 wanted = clamp(log->nr_writes / log->part, 1U, most);

	while (log->nr_appliers < wanted && !yonder_appliers_add(log))
		;
	return min(wanted, log->nr_appliers);
}

/* The writes were counted when they came. */
void yonder_appliers_account(struct yonder_log *log)
{
	for (u32 i = 0; i < log->nr_appliers; i++) {
		u64 *counters = yonder_batch_counters(log->appliers[i].batch);

		counters[YONDER_STAT_PUTS] = 0;
		counters[YONDER_STAT_DELETES] = 0;
		log->account(log->arg, counters);
	}
}

void yonder_appliers_run(struct yonder_log *log, u32 flags)
{
	struct yonder_write *writes = log->writes;
	struct yonder_applier *applier, *end;
	u32 left = log->nr_writes;

	if (yonder_apply_survey(log->appliers->batch, writes, left))
		return;

	end = log->appliers + appliers_muster(log);
	for (applier = log->appliers; applier < end; applier++) {
		applier->writes = writes;
		applier->nr = yonder_apply_cut(writes, left / (end - applier));
		applier->flags = flags;
		writes += applier->nr;
		left -= applier->nr;
		if (applier > log->appliers)
			queue_work(log->tree->host->log_wq, &applier->work);
	}

	applier_run(log->appliers);
	for (applier = log->appliers + 1; applier < end; applier++)
		if (cancel_work_sync(&applier->work))
			applier_run(applier);
}
