// SPDX-License-Identifier: GPL-2.0-only
/*
 * Servers, indexes and regions are each shown as a group of named values. None of
 * these needs a request, so reading them neither waits for a server nor wakes one.
 */

#include <linux/kobject.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/slab.h>
#include <yonder/selftest.h>

#include "api/stats.h"
#include "object/conn.h"

#define VALUE_SIZE	24
#define LABEL_WIDTH	14
#define COLUMN_WIDTH	16

/**
 * struct stats_group - things of one kind
 * @name: of its table, and of its directory in sysfs
 * @attrs: name the values
 * @count: how many each member has
 * @format: write a member's value into VALUE_SIZE bytes
 * @members: struct yonder_stats_dir, under the lock
 * @kobj: its directory
 */
struct stats_group {
	const char *name;
	const struct attribute *attrs;
	unsigned int count;
	void (*format)(void *member, unsigned int value, char *buf);
	struct list_head members;
	struct kobject *kobj;
};

struct yonder_stats_dir {
	struct kobject kobj;
	struct list_head node;
	struct stats_group *group;
	void *member;
	struct yonder_latency __percpu *latency;
};

static DEFINE_MUTEX(stats_lock);
static struct kobject *sysfs_root;
static struct proc_dir_entry *proc_root;

#define VALUE(label)	{ .name = label, .mode = 0444 }

enum {
	INDEX_OFFLOAD_PERCENT = YONDER_STAT_NR,
	INDEX_BY_VERBS_NS,
	INDEX_BY_CALL_NS,
	INDEX_MEMORY_BYTES,
	INDEX_CACHED_SPACE,
	INDEX_DESCRIPTORS,
	INDEX_VALUES
};

static const struct attribute index_attrs[INDEX_VALUES] = {
	[YONDER_STAT_GETS]		= VALUE("gets"),
	[YONDER_STAT_PUTS]		= VALUE("puts"),
	[YONDER_STAT_DELETES]		= VALUE("deletes"),
	[YONDER_STAT_SCANS]		= VALUE("scans"),
	[YONDER_STAT_ROUND_TRIPS]	= VALUE("round_trips"),
	[YONDER_STAT_VERBS]		= VALUE("verbs"),
	[YONDER_STAT_BYTES_READ]	= VALUE("bytes_read"),
	[YONDER_STAT_BYTES_WRITTEN]	= VALUE("bytes_written"),
	[YONDER_STAT_RETRIES]		= VALUE("retries"),
	[YONDER_STAT_LOCK_WAITS]	= VALUE("lock_waits"),
	[YONDER_STAT_LOCK_RETRIES]	= VALUE("lock_retries"),
	[YONDER_STAT_HANDOVERS]		= VALUE("handovers"),
	[YONDER_STAT_COMBINED]		= VALUE("combined"),
	[YONDER_STAT_INNER_HITS]	= VALUE("inner_hits"),
	[YONDER_STAT_INNER_MISSES]	= VALUE("inner_misses"),
	[YONDER_STAT_LEAF_HITS]		= VALUE("leaf_hits"),
	[YONDER_STAT_LEAF_MISSES]	= VALUE("leaf_misses"),
	[YONDER_STAT_SPLITS]		= VALUE("splits"),
	[YONDER_STAT_RESHAPES]		= VALUE("reshapes"),
	[YONDER_STAT_MERGES]		= VALUE("merges"),
	[YONDER_STAT_RECALLS]		= VALUE("recalls"),
	[YONDER_STAT_OFFLOADED]		= VALUE("offloaded"),
	[YONDER_STAT_OFFLOADABLE]	= VALUE("offloadable"),
	[YONDER_STAT_ATOMICS]		= VALUE("atomics"),
	[YONDER_STAT_LOGGED]		= VALUE("logged"),
	[YONDER_STAT_REPLAYED]		= VALUE("replayed"),
	[YONDER_STAT_RECORD_HITS]	= VALUE("record_hits"),
	[INDEX_OFFLOAD_PERCENT]		= VALUE("offload_pct"),
	[INDEX_BY_VERBS_NS]		= VALUE("by_verbs_ns"),
	[INDEX_BY_CALL_NS]		= VALUE("by_call_ns"),
	[INDEX_MEMORY_BYTES]		= VALUE("memory_bytes"),
	[INDEX_CACHED_SPACE]		= VALUE("stash_bytes"),
	[INDEX_DESCRIPTORS]		= VALUE("descriptors"),
};

static u64 percpu_sum(u64 __percpu *counter)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(*per_cpu_ptr(counter, cpu));
	return sum;
}

u64 yonder_stats_read(const struct yonder_index *index, unsigned int counter)
{
	u64 count = percpu_sum(&index->stats->count[counter]);

	switch (counter) {
	case YONDER_STAT_RECALLS:
		return yonder_tree_recalls(index->tree);
	case YONDER_STAT_GETS:
	case YONDER_STAT_LEAF_HITS:
	case YONDER_STAT_RECORD_HITS:
		return count + yonder_records_hits(yonder_tree_records(index->tree));
	default:
		return count;
	}
}

static void format_index(void *member, unsigned int value, char *buf)
{
	struct yonder_index *index = member;
	u32 verbs_ns, call_ns;
	u64 number;

	yonder_tree_estimates(index->tree, &verbs_ns, &call_ns);
	if (value == INDEX_OFFLOAD_PERCENT)
		number = div64_u64(100 * yonder_stats_read(index, YONDER_STAT_OFFLOADED),
				   yonder_stats_read(index, YONDER_STAT_OFFLOADABLE) ?: 1);
	else if (value == INDEX_BY_VERBS_NS)
		number = verbs_ns;
	else if (value == INDEX_BY_CALL_NS)
		number = call_ns;
	else if (value == INDEX_MEMORY_BYTES)
		number = yonder_object_bytes(index->object, NULL);
	else if (value == INDEX_CACHED_SPACE)
		number = yonder_alloc_bytes(index->alloc);
	else if (value == INDEX_DESCRIPTORS)
		number = READ_ONCE(index->object->users);
	else
		number = yonder_stats_read(index, value);
	snprintf(buf, VALUE_SIZE, "%llu", number);
}

enum {
	SERVER_STATE,
	SERVER_ID,
	SERVER_LOCKS,
	SERVER_LANES,
	SERVER_THREADS,
	SERVER_RECONNECTS,
	SERVER_ROUND_TRIPS,
	SERVER_VERBS,
	SERVER_BYTES_READ,
	SERVER_BYTES_WRITTEN,
	SERVER_CALLS,
	SERVER_REQUESTS,
	SERVER_MEMORY_BYTES,
	SERVER_LOCK_KIND,
	SERVER_INLINE_TEST,
	SERVER_ATOMICS_TEST,
	SERVER_VALUES
};

static const struct attribute server_attrs[SERVER_VALUES] = {
	[SERVER_STATE]		= VALUE("state"),
	[SERVER_ID]		= VALUE("id"),
	[SERVER_LOCKS]		= VALUE("locks"),
	[SERVER_LANES]		= VALUE("lanes"),
	[SERVER_THREADS]	= VALUE("threads"),
	[SERVER_RECONNECTS]	= VALUE("reconnects"),
	[SERVER_ROUND_TRIPS]	= VALUE("round_trips"),
	[SERVER_VERBS]		= VALUE("verbs"),
	[SERVER_BYTES_READ]	= VALUE("bytes_read"),
	[SERVER_BYTES_WRITTEN]	= VALUE("bytes_written"),
	[SERVER_CALLS]		= VALUE("calls"),
	[SERVER_REQUESTS]	= VALUE("requests"),
	[SERVER_MEMORY_BYTES]	= VALUE("memory_bytes"),
	[SERVER_LOCK_KIND]	= VALUE("lock_kind"),
	[SERVER_INLINE_TEST]	= VALUE("inline_test"),
	[SERVER_ATOMICS_TEST]	= VALUE("atomics_test"),
};

/* A value that is a word about the connection; NULL if it is of another kind. */
static const char *server_word(const struct yonder_server_report *report, unsigned int value)
{
	const struct yonder_conn_info *info = &report->info;
	const char *const words[SERVER_VALUES] = {
		[SERVER_LOCKS]		= info->device_locks ? "device" : "host",
		[SERVER_LOCK_KIND]	= report->link.served_locks ? "served" : "atomics",
		[SERVER_INLINE_TEST]	= yonder_test_words[info->inline_test],
		[SERVER_ATOMICS_TEST]	= yonder_test_words[info->atomics_test],
	};

	return words[value];
}

static u64 server_number(const struct yonder_server_report *report, unsigned int value)
{
	const u64 numbers[SERVER_VALUES] = {
		[SERVER_LANES]		= report->up ? report->info.nr_lanes : 0,
		[SERVER_THREADS]	= report->up ? report->info.threads : 0,
		[SERVER_RECONNECTS]	= report->reconnects,
		[SERVER_ROUND_TRIPS]	= report->traffic.chains,
		[SERVER_VERBS]		= report->traffic.verbs,
		[SERVER_BYTES_READ]	= report->traffic.bytes_read,
		[SERVER_BYTES_WRITTEN]	= report->traffic.bytes_written,
		[SERVER_CALLS]		= report->traffic.calls,
		[SERVER_REQUESTS]	= report->traffic.requests,
	};

	return numbers[value];
}

static u64 server_memory(const struct yonder_server *server)
{
	struct yonder_object *object;
	unsigned long cookie;
	u64 bytes = 0;

	yonder_for_each_object(object, cookie)
		bytes += yonder_object_bytes(object, server);
	return bytes;
}

static void format_server(void *member, unsigned int value, char *buf)
{
	struct yonder_server *server = member;
	struct yonder_server_report report;
	const char *word;

	yonder_server_report(server, &report);
	word = server_word(&report, value);
	if (value == SERVER_STATE)
		strscpy(buf, report.up ? "up" : report.why[0] ? "down" : "connecting", VALUE_SIZE);
	else if (value == SERVER_ID)
		snprintf(buf, VALUE_SIZE, "%016llx", READ_ONCE(server->id));
	else if (word)
		strscpy(buf, report.up ? word : "-", VALUE_SIZE);
	else if (value == SERVER_MEMORY_BYTES)
		snprintf(buf, VALUE_SIZE, "%llu", server_memory(server));
	else
		snprintf(buf, VALUE_SIZE, "%llu", server_number(&report, value));
}

static const struct attribute region_attrs[YONDER_REGION_STAT_NR] = {
	[YONDER_REGION_STAT_SIZE]		= VALUE("size"),
	[YONDER_REGION_STAT_READS]		= VALUE("reads"),
	[YONDER_REGION_STAT_WRITES]		= VALUE("writes"),
	[YONDER_REGION_STAT_ATOMICS]		= VALUE("atomics"),
	[YONDER_REGION_STAT_BYTES_READ]		= VALUE("bytes_read"),
	[YONDER_REGION_STAT_BYTES_WRITTEN]	= VALUE("bytes_written"),
	[YONDER_REGION_STAT_DOORBELLS]		= VALUE("doorbells"),
	[YONDER_REGION_STAT_FLUSHES]		= VALUE("flushes"),
	[YONDER_REGION_STAT_RETRIES]		= VALUE("retries"),
	[YONDER_REGION_STAT_ERRORS]		= VALUE("errors"),
	[YONDER_REGION_STAT_PAGES_READ]		= VALUE("pages_read"),
	[YONDER_REGION_STAT_PAGES_WRITTEN]	= VALUE("pages_written"),
	[YONDER_REGION_STAT_PAGES_SPARED]	= VALUE("pages_spared"),
	[YONDER_REGION_STAT_PAGES_KEPT]		= VALUE("pages_kept"),
	[YONDER_REGION_STAT_PAGES_DROPPED]	= VALUE("pages_dropped"),
	[YONDER_REGION_STAT_PAGES_CACHED]	= VALUE("pages_cached"),
	[YONDER_REGION_STAT_BYTES_COPIED]	= VALUE("bytes_copied"),
	[YONDER_REGION_STAT_PAGES_MAPPED]	= VALUE("pages_mapped"),
};

static void format_region(void *member, unsigned int value, char *buf)
{
	snprintf(buf, VALUE_SIZE, "%llu", yonder_region_counter(member, value));
}

enum { SERVERS, INDEXES, REGIONS, GROUPS };

static struct stats_group groups[GROUPS] = {
	[SERVERS] = { "servers", server_attrs, SERVER_VALUES, format_server },
	[INDEXES] = { "indexes", index_attrs, INDEX_VALUES, format_index },
	[REGIONS] = { "regions", region_attrs, YONDER_REGION_STAT_NR, format_region },
};

static ssize_t dir_show(struct kobject *kobj, struct attribute *attr, char *buf)
{
	struct yonder_stats_dir *dir = container_of(kobj, struct yonder_stats_dir, kobj);
	char value[VALUE_SIZE];

	dir->group->format(dir->member, attr - dir->group->attrs, value);
	return sysfs_emit(buf, "%s\n", value);
}

static void dir_release(struct kobject *kobj)
{
	kfree(container_of(kobj, struct yonder_stats_dir, kobj));
}

static const struct sysfs_ops dir_ops = { .show = dir_show };
static const struct kobj_type dir_type = { .release = dir_release, .sysfs_ops = &dir_ops };

/* Waits for readers. */
static void dir_hide(struct yonder_stats_dir *dir)
{
	lockdep_assert_held(&stats_lock);

	if (!list_empty(&dir->node))
		kobject_del(&dir->kobj);
	list_del_init(&dir->node);
}

void yonder_stats_remove(struct yonder_stats_dir *dir)
{
	mutex_lock(&stats_lock);
	dir_hide(dir);
	mutex_unlock(&stats_lock);
	kobject_put(&dir->kobj);
}

static struct yonder_stats_dir *dir_add(struct stats_group *group, const char *name, void *member,
					struct yonder_latency __percpu *latency)
{
	struct yonder_stats_dir *old, *next, *dir = kzalloc(sizeof(*dir), GFP_KERNEL);
	unsigned int i;
	int err;

	if (!dir)
		return ERR_PTR(-ENOMEM);
	INIT_LIST_HEAD(&dir->node);
	dir->group = group;
	dir->member = member;
	dir->latency = latency;

	/* An index that was dropped can still be open when its name is used again. */
	mutex_lock(&stats_lock);
	list_for_each_entry_safe(old, next, &group->members, node)
		if (!strcmp(kobject_name(&old->kobj), name))
			dir_hide(old);
	err = kobject_init_and_add(&dir->kobj, &dir_type, group->kobj, "%s", name);
	if (!err)
		list_add_tail(&dir->node, &group->members);
	for (i = 0; i < group->count && !err; i++)
		err = sysfs_create_file(&dir->kobj, &group->attrs[i]);
	mutex_unlock(&stats_lock);
	if (!err)
		return dir;
	yonder_stats_remove(dir);
	return ERR_PTR(err);
}

int yonder_stats_add_index(struct yonder_index *index)
{
	index->dir = dir_add(&groups[INDEXES], index->object->desc.info.name, index,
			     &index->stats->latency);
	return PTR_ERR_OR_ZERO(index->dir);
}

static struct yonder_stats_dir *add_region(struct yonder_region *region, const char *name,
					   struct yonder_latency __percpu *latency)
{
	return dir_add(&groups[REGIONS], name, region, latency);
}

const struct yonder_region_watcher yonder_stats_regions = {
	.added = add_region,
	.removed = yonder_stats_remove,
};

int yonder_stats_add_server(struct yonder_server *server)
{
	server->pool = dir_add(&groups[SERVERS], server->name, server, server->latency);
	return PTR_ERR_OR_ZERO(server->pool);
}

/* A column for each member: there are more values than a line has room for. */
static void show_row(struct seq_file *seq, struct stats_group *group, int row)
{
	struct yonder_stats_dir *dir;
	char value[VALUE_SIZE];
	const char *name;

	seq_printf(seq, "%-*s", LABEL_WIDTH, row < 0 ? "name" : group->attrs[row].name);
	list_for_each_entry(dir, &group->members, node) {
		name = kobject_name(&dir->kobj);
		if (row >= 0)
			group->format(dir->member, row, value);
		seq_printf(seq, "  %*s", max_t(int, strlen(name), COLUMN_WIDTH),
			   row < 0 ? name : value);
	}
	seq_putc(seq, '\n');
}

static int show_table(struct seq_file *seq, void *unused)
{
	struct stats_group *group = seq->private;
	int row;

	if (mutex_lock_killable(&stats_lock))
		return -EINTR;
	for (row = -1; row < (int)group->count && !list_empty(&group->members); row++)
		show_row(seq, group, row);
	mutex_unlock(&stats_lock);
	return 0;
}

static void show_histogram(struct seq_file *seq, struct yonder_stats_dir *dir)
{
	unsigned int bucket;
	u64 sum;

	seq_printf(seq, "%s %s %llu", dir->group->name, kobject_name(&dir->kobj),
		   percpu_sum(&dir->latency->total_ns));
	for (bucket = 0; bucket < YONDER_LATENCY_BUCKETS; bucket++) {
		sum = percpu_sum(&dir->latency->count[bucket]);
		if (sum)
			seq_printf(seq, " %llu:%llu", yonder_latency_bound(bucket), sum);
	}
	seq_putc(seq, '\n');
}

static int show_latency(struct seq_file *seq, void *unused)
{
	struct yonder_stats_dir *dir;
	unsigned int i;

	if (mutex_lock_killable(&stats_lock))
		return -EINTR;
	seq_puts(seq, "group name total_ns below_ns:count...\n");
	for (i = 0; i < GROUPS; i++)
		list_for_each_entry(dir, &groups[i].members, node)
			show_histogram(seq, dir);
	mutex_unlock(&stats_lock);
	return 0;
}

static int show_cache(struct seq_file *seq, void *unused)
{
	seq_printf(seq, "%-*s  %*zu\n", LABEL_WIDTH, "cache_bytes", COLUMN_WIDTH,
		   yonder_records_budget_used(yonder_this_host.records));
	return 0;
}

static ssize_t cache_bytes_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%zu\n", yonder_records_budget_used(yonder_this_host.records));
}

static struct kobj_attribute cache_bytes_attr = __ATTR_RO(cache_bytes);

int yonder_stats_init(void)
{
	struct stats_group *group;
	bool ok;

	sysfs_root = kobject_create_and_add("yonder", kernel_kobj);
	proc_root = proc_mkdir("yonder", NULL);
	ok = sysfs_root && proc_root;
	for (group = groups; ok && group < groups + GROUPS; group++) {
		INIT_LIST_HEAD(&group->members);
		group->kobj = kobject_create_and_add(group->name, sysfs_root);
		ok = group->kobj &&
		     proc_create_single_data(group->name, 0444, proc_root, show_table, group);
	}
	if (ok && !sysfs_create_file(sysfs_root, &cache_bytes_attr.attr) &&
	    proc_create_single("cache", 0444, proc_root, show_cache) &&
	    proc_create_single("latency", 0444, proc_root, show_latency))
		return 0;
	yonder_stats_exit();
	return -ENOMEM;
}

void yonder_stats_exit(void)
{
	unsigned int i;

	proc_remove(proc_root);
	for (i = 0; i < GROUPS; i++)
		kobject_put(groups[i].kobj);
	kobject_put(sysfs_root);
}
