// SPDX-License-Identifier: GPL-2.0-only
/* What all indexes of this host share: the cache, the local locks, the switches. */

#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sizes.h>
#include <linux/workqueue.h>

#include "api/index.h"
#include "base/compat.h"

struct yonder_host yonder_this_host __read_mostly = {
	.log_threshold = YONDER_LOG_THRESHOLD,
	.features = YONDER_USE_ALL,
};

static unsigned int cache_mb = 64;
static struct shrinker *shrinker;

/* Parameters can be written before the cache exists, and after it has gone. */
static int set_limit(unsigned int mb)
{
	struct yonder_records_budget *budget = yonder_this_host.records;

	return budget ? yonder_records_budget_set(budget, (size_t)mb * SZ_1M) : 0;
}

static int set_cache_mb(const char *text, const struct kernel_param *param)
{
	unsigned long most = totalram_pages() / (SZ_1M / PAGE_SIZE);
	unsigned int mb;
	int err;

	err = kstrtouint(text, 0, &mb);
	if (err)
		return err;
	if (mb > most) {
		pr_err("yonder: cache_mb=%u is more than this host's %lu MiB\n", mb, most);
		return -EINVAL;
	}
	err = set_limit(mb);
	if (!err)
		cache_mb = mb;
	return err;
}

module_param_call(cache_mb, set_cache_mb, param_get_uint, &cache_mb, 0644);
MODULE_PARM_DESC(cache_mb, "Most memory for the cache of all indexes, in MiB (default 64)");

static int set_feature(const char *text, const struct kernel_param *param)
{
	unsigned int features = yonder_this_host.features, bit = (uintptr_t)param->arg;
	bool on;

	if (kstrtobool(text, &on))
		return -EINVAL;
	WRITE_ONCE(yonder_this_host.features, on ? features | bit : features & ~bit);
	return bit == YONDER_USE_LEAF_CACHE ? set_limit(cache_mb) : 0;
}

static int get_feature(char *buf, const struct kernel_param *param)
{
	return sysfs_emit(buf, "%c\n",
			  yonder_this_host.features & (uintptr_t)param->arg ? 'Y' : 'N');
}

module_param_call(handover, set_feature, get_feature, (void *)YONDER_USE_HANDOVER, 0644);
MODULE_PARM_DESC(handover, "Hand a held lock on to local waiters (default Y)");
module_param_call(combining, set_feature, get_feature, (void *)YONDER_USE_COMBINING, 0644);
MODULE_PARM_DESC(combining, "Combine writes to one bucket (default Y)");
module_param_call(bucket_reads, set_feature, get_feature, (void *)YONDER_USE_BUCKET_READS, 0644);
MODULE_PARM_DESC(bucket_reads, "Read one bucket, not the whole leaf (default Y)");
module_param_call(leaf_cache, set_feature, get_feature, (void *)YONDER_USE_LEAF_CACHE, 0644);
MODULE_PARM_DESC(leaf_cache, "Cache leaf data under a lease (default Y)");
module_param_call(write_log, set_feature, get_feature, (void *)YONDER_USE_WRITE_LOG, 0644);
MODULE_PARM_DESC(write_log, "Log puts, and apply them later, on an index held alone (default Y)");

static const char *const offload_names[] = {
	[YONDER_OFFLOAD_AUTO] = "auto",
	[YONDER_OFFLOAD_NEVER] = "never",
	[YONDER_OFFLOAD_ALWAYS] = "always",
};

static int set_offload(const char *text, const struct kernel_param *param)
{
	int policy = sysfs_match_string(offload_names, text);

	if (policy < 0)
		return policy;
	WRITE_ONCE(yonder_this_host.offload, policy);
	return 0;
}

static int get_offload(char *buf, const struct kernel_param *param)
{
	return sysfs_emit(buf, "%s\n", offload_names[yonder_this_host.offload]);
}

module_param_call(offload, set_offload, get_offload, NULL, 0644);
MODULE_PARM_DESC(offload, "Hand misses to servers' threads: auto (default), never or always");

static unsigned long count_pages(struct shrinker *unused, struct shrink_control *control)
{
	return yonder_records_budget_used(yonder_this_host.records) / PAGE_SIZE ?: SHRINK_EMPTY;
}

static unsigned long shrink_pages(struct shrinker *unused, struct shrink_control *control)
{
	size_t freed = yonder_records_budget_shrink(yonder_this_host.records,
						    control->nr_to_scan * PAGE_SIZE,
						    !(current->flags & PF_MEMALLOC));

	return DIV_ROUND_UP(freed, PAGE_SIZE) ?: SHRINK_STOP;
}

static void watch_locks(struct work_struct *work)
{
	yonder_locks_watch(yonder_this_host.locks);
	queue_delayed_work(system_dfl_wq, to_delayed_work(work), round_jiffies_relative(HZ));
}

static DECLARE_DELAYED_WORK(watch_work, watch_locks);

static void cache_exit(void)
{
	kernel_param_lock(THIS_MODULE);
	yonder_records_budget_destroy(yonder_this_host.records);
	yonder_cache_destroy(yonder_this_host.cache);
	yonder_this_host.records = NULL;
	kernel_param_unlock(THIS_MODULE);
}

int yonder_host_init(void)
{
	size_t limit;

	kernel_param_lock(THIS_MODULE);
	limit = (size_t)cache_mb * SZ_1M;
	yonder_this_host.cache = yonder_cache_create(limit);
	if (yonder_this_host.cache)
		yonder_this_host.records = yonder_records_budget_create(&yonder_this_host, limit);
	kernel_param_unlock(THIS_MODULE);
	if (!yonder_this_host.records)
		goto exit_cache;
	yonder_this_host.locks = yonder_locks_create();
	if (!yonder_this_host.locks)
		goto exit_cache;
	/* An index that closes waits for its log's worker, from a queue that reclaim may need. */
	yonder_this_host.log_wq = alloc_workqueue("yonder_log",
						  WQ_UNBOUND | WQ_MEM_RECLAIM | WQ_SYSFS, 0);
	if (!yonder_this_host.log_wq)
		goto destroy_locks;
	shrinker = yonder_shrinker_create("yonder", count_pages, shrink_pages);
	if (!shrinker)
		goto destroy_wq;
	queue_delayed_work(system_dfl_wq, &watch_work, HZ);
	return 0;

destroy_wq:
	destroy_workqueue(yonder_this_host.log_wq);
destroy_locks:
	yonder_locks_destroy(yonder_this_host.locks);
exit_cache:
	cache_exit();
	return -ENOMEM;
}

void yonder_host_exit(void)
{
	cancel_delayed_work_sync(&watch_work);
	yonder_shrinker_destroy(shrinker);
	destroy_workqueue(yonder_this_host.log_wq);
	yonder_locks_destroy(yonder_this_host.locks);
	cache_exit();
}
