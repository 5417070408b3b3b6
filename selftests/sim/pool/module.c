// SPDX-License-Identifier: GPL-2.0-only
/* What api/ does to join the layers, but for its parameters and files, and with any node size. */
#include "module.h"

#include "admin/catalog.h"
#include "api/pool.h"
#include "format/node.h"
#include "index/records/records.h"
#include "servers.h"

struct yonder_host index_host;

static struct new_utsname utsname;
static u32 timeout;

struct new_utsname *init_utsname(void)
{
	return &utsname;
}

void trace_verb(void)
{
	observe(posts);
}

static void watch_locks(struct work_struct *work)
{
	yonder_locks_watch(index_host.locks);
	queue_delayed_work(system_dfl_wq, to_delayed_work(work), HZ);
}

static DECLARE_DELAYED_WORK(watch_work, watch_locks);

static int server_added(struct yonder_server *server)
{
	return 0;
}

static int server_up(struct yonder_server *server, struct yonder_conn *conn)
{
	return 0;
}

static void server_removed(struct yonder_server *server)
{
}

static struct yonder_object *open_index(const struct yonder_descriptor *desc, char *why)
{
	struct sim_index *index = sim_index_open(desc, why);

	tally(replays_asked_for);
	return IS_ERR(index) ? ERR_CAST(index) : index->object;
}

static void set_number(const char *name, u32 value)
{
	char text[16];

	snprintf(text, sizeof(text), "%u", value);
	module_param_set(name, text);
}

void module_set_timeout(u32 seconds)
{
	if (seconds != timeout)
		set_number("io_timeout", seconds);
	timeout = seconds;
}

void module_load(u32 seeds, u32 lanes, size_t cache_size)
{
	static const struct yonder_server_ops ops = {
		.added = server_added,
		.up = server_up,
		.removed = server_removed,
	};
	char list[NET_SERVERS_MAX * YONDER_ADDR_SIZE] = "";

	for (u32 nr = 0, len = 0; nr < NET_SERVERS_MAX; nr++)
		if (seeds & BIT(nr))
			len += sprintf(list + len, "%s%s", len ? "," : "", sim_server_address(nr));
	module_param_set("servers", list);
	set_number("lanes", lanes);
	strscpy(utsname.nodename, here->name, sizeof(utsname.nodename));

	index_host.cache = yonder_cache_create(cache_size);
	index_host.locks = yonder_locks_create();
	index_host.log_wq = system_dfl_wq;
	index_host.log_threshold = YONDER_LOG_THRESHOLD;
	index_host.features = YONDER_USE_ALL;
	if (!index_host.cache || !index_host.locks || yonder_pool_init(&ops, open_index))
		fail("the module does not load");
	queue_delayed_work(system_dfl_wq, &watch_work, HZ);
}

void module_cache_records(size_t cache_size)
{
	index_host.records = yonder_records_budget_create(&index_host, cache_size);
}

void module_unload(void)
{
	yonder_pool_exit();
	cancel_delayed_work_sync(&watch_work);
	yonder_locks_destroy(index_host.locks);
	yonder_records_budget_destroy(index_host.records);
	yonder_cache_destroy(index_host.cache);
	flush_workqueue(system_dfl_wq);
	rcu_barrier();
	machine_assert_empty();
}

int sim_index_create(struct yonder_descriptor *desc, const char *on, char *why)
{
	desc->info.kind = YONDER_KIND_INDEX;
	return yonder_catalog_create(desc, on, yonder_tree_format, why);
}

static void account(void *arg, u64 *counters)
{
	struct sim_index *index = arg;

	tally_add(log_keys_replayed, counters[YONDER_STAT_REPLAYED]);
	for (u32 i = 0; i < YONDER_STAT_NR; i++) {
		index->background[i] += counters[i];
		counters[i] = 0;
	}
}

static void *attach(struct yonder_object *object)
{
	struct sim_index *index = kzalloc(sizeof(*index), GFP_KERNEL);

	index->object = object;
	index->alloc = yonder_alloc_create(object);
	index->tree = yonder_tree_create(&index_host, object, index->alloc);
	if (IS_ERR(index->tree))
		fail("the description of '%s' is refused: %ld", object->desc.info.name,
		     PTR_ERR(index->tree));
	index->log = yonder_log_create(index->tree, account, index);
	return index;
}

static struct yonder_tree *tree_of(struct sim_index *index)
{
	return index->tree;
}

static struct yonder_alloc_cache *alloc_of(struct sim_index *index)
{
	return index->alloc;
}

static struct yonder_log *log_of(struct sim_index *index)
{
	return index->log;
}

static void stop(void *index)
{
	yonder_log_stop(log_of(index));
	yonder_alloc_stop(alloc_of(index));
}

static void detach(void *index)
{
	yonder_tree_destroy(tree_of(index));
}

static void release(void *index)
{
	yonder_alloc_destroy(alloc_of(index));
	yonder_log_destroy(log_of(index));
	kfree(index);
}

static int set_lease(void *index, const struct yonder_fences *range, u32 mode)
{
	static const char *const names[] = { "none", "shared", "read", "exclusive" };

	trace("lease: %s, between bounds of %u and %u bytes", names[mode], range->low.len,
	      range->high.len);
	tally(lease_changes);
	return yonder_tree_set_lease(tree_of(index), range, mode);
}

static void reset(void *index)
{
	yonder_tree_reset(tree_of(index));
}

static void set_epoch(void *index, u64 epoch)
{
	yonder_alloc_set_epoch(alloc_of(index), epoch);
}

static void tick(void *index)
{
	yonder_alloc_tick(alloc_of(index));
}

static void before_notice(void *index, u32 op)
{
	yonder_log_before_notice(log_of(index), op);
}

static void before_ack(void *index, u32 op)
{
	yonder_log_before_ack(log_of(index));
	yonder_alloc_before_ack(alloc_of(index), op);
}

static int return_space(void *index, u64 deadline)
{
	yonder_log_return_space(log_of(index));
	return yonder_alloc_return_space(alloc_of(index), deadline);
}

static int replay(void *index)
{
	return yonder_log_replay(log_of(index));
}

struct sim_index *sim_index_open(const struct yonder_descriptor *desc, char *why)
{
	static const struct yonder_object_ops ops = {
		.attach = attach,
		.stop = stop,
		.detach = detach,
		.release = release,
		.set_lease = set_lease,
		.reset = reset,
		.set_epoch = set_epoch,
		.tick = tick,
		.before_notice = before_notice,
		.before_ack = before_ack,
		.return_space = return_space,
		.replay = replay,
	};
	struct yonder_object *object = yonder_object_open(desc, &ops, yonder_io_deadline(), why);

	return IS_ERR(object) ? ERR_CAST(object) : object->private_data;
}

void sim_index_close(struct sim_index *index)
{
	yonder_object_close(index->object);
}
