// SPDX-License-Identifier: GPL-2.0-only
/* One seed, from its configuration to the verdict. */
#include <err.h>
#include <linux/err.h>
#include <linux/sizes.h>
#include <stdlib.h>

#include "pool.h"
#include "workload.h"

/* Events in a row with no batch finished. */
#define STALL_EVENTS	4000000

struct config config;

static struct {
	struct yonder_index_super super;
	struct workload *workload;
	struct history history;
	struct list_head hosts;
	struct list_head changed;
	u32 nr_hosts;
	u32 working;		/* hosts with threads to run */
	bool closing;
	u32 stalled;
} world;

static void draw_faults(void)
{
	config.faults = one_of(0, 1, 2, 4, 8);
	config.fault_odds[AT_CPU] = one_of(0, 30, 200);
	config.fault_odds[AT_VERB] = one_of(0, config.ops / 2, 2 * config.ops);
	config.fault_odds[AT_PACKET] = one_of(0, 30, 100, 300);
	config.fault_odds[AT_RARE_REWRITE] = one_of(0, 8, 1);
	config.fault_odds[AT_RECALL] = one_of(0, 8, 2);
	config.term = one_in(100) ? 3 * NSEC_PER_SEC :
				    spread(200 * NSEC_PER_USEC, 3 * NSEC_PER_MSEC);
	config.io_timeout = one_in(4) ? spread(config.term / 2, 3 * config.term) :
					patient_timeout();
	config.preempt_odds = one_of(0, 100, 20, 5);
	config.slow_odds = one_of(0, 300, 40, 10);
	config.tear_odds = one_of(0, 8, 2);
	config.pass_odds = one_of(0, 4, 1);
	config.hide_odds = one_of(0, 8, 2, 1);
	config.refuse_odds = one_of(0, 0, 4);
	config.signal_odds = one_of(0, 0, 50);
	config.no_memory_odds = one_of(0, 0, 0, 10);
}

/* Left to chance, a lease is seldom recalled from a host that could go on without verbs. */
static void favour_warm_caches(void)
{
	config.rests = true;
	config.hosts = between(2, 3);
	config.readers = 1;
	config.keys = one_of(16, 64);
	config.policy = YONDER_LEASES_AUTO;
	config.features = YONDER_USE_ALL;
	config.faults = 8;
	config.fault_odds[AT_CPU] = 0;
	config.fault_odds[AT_VERB] = 0;
	config.fault_odds[AT_RECALL] = 2;
}

static void draw_config(void)
{
	u32 node_size;

	config = (struct config){};
	config.hosts = one_of(1, 2, 2, 2, 3, 3, 4);
	config.readers = one_in(4) ? below(config.hosts) : 0;
	config.threads = between(1, 3);
	config.servers = between(1, SERVERS_MAX);
	config.lanes = between(1, LANES_MAX);
	config.lock_groups = one_of(1, 2, 7, 64, 64);
	config.served = one_in(4) ? below(BIT(SERVERS_MAX)) : one_of(0, BIT(SERVERS_MAX) - 1);
	config.node_shift = one_in(8) ? between(10, 12) : 9;
	node_size = 1 << config.node_shift;
	config.packet = node_size / 4;
	config.policy = one_in(4) ? YONDER_LEASES_OFF :
			one_of(YONDER_LEASES_AUTO, YONDER_LEASES_MANUAL);
	config.features = one_in(4) ? below(YONDER_USE_ALL + 1) : YONDER_USE_ALL;
	config.ops = one_in(12) ? between(1000, 3000) : between(150, 700);
	config.keys = config.ops / 2;
	config.segment_bytes = node_size * one_of(1, 2, 4, 16);
	config.pool_bytes = one_in(8) ? config.segment_bytes + node_size * spread(2, 40) : SZ_1G;
	config.stash = one_of(0, 2, 8);
	config.chore_odds = one_of(0, 40, 8);
	config.lease_odds = one_of(30, 8, 3);
	config.load_odds = one_of(0, 0, 20, 3);
	draw_faults();
	if (one_in(6))
		favour_warm_caches();
}

static void describe(void)
{
	static const char *const policies[] = { "auto", "manual", "off" };

	trace("%u hosts of %u threads, %u servers, %u lanes, %u lock groups, nodes of %u",
	      config.hosts, config.threads, config.servers, config.lanes, config.lock_groups,
	      1 << config.node_shift);
	trace("locks are served by servers %#x", config.served);
	trace("leases %s, term %llu, features %#x, %u operations, up to %u faults",
	      policies[config.policy], config.term, config.features, config.ops, config.faults);
	trace_prefix();
	workload_describe(world.workload, stdout);
}

void world_progress(void)
{
	world.stalled = 0;
}

static void run_threads(struct host *host)
{
	u64 watch_at = now + NSEC_PER_SEC;

	for (host->threads = 0; host->threads < config.threads; host->threads++)
		host_adopt(host, fiber_start(client_main, host, "h%u", host->nr));
	while (host->threads) {
		if (!fiber_wait(&host->changed, watch_at)) {
			yonder_locks_watch(host->index.locks);
			watch_at = now + NSEC_PER_SEC;
		}
	}
}

static void create_index(struct host *host)
{
	int error = yonder_tree_format(host->object, (void *)host->object, OBJECT_ID,
				       config.node_shift, &world.super);

	if (error)
		fail("cannot format the index: %d", error);
}

static struct host *host_boot(u32 part);

static void host_main(void *arg)
{
	struct host *host = arg;
	bool first = !host->nr;

	host->index.cache = yonder_cache_create(draw_cache_size());
	host->index.locks = yonder_locks_create();
	host->index.features = config.features;
	host->index.offload = one_of(YONDER_OFFLOAD_AUTO, YONDER_OFFLOAD_ALWAYS,
				     YONDER_OFFLOAD_NEVER, YONDER_OFFLOAD_NEVER);
	if (!host->index.cache || !host->index.locks)
		fail("cannot create a host");
	if (first) {
		object_connect(host->object);
		create_index(host);
	}
	host->tree = yonder_tree_create(&host->index, host->object, (void *)host->object, OBJECT_ID,
					&world.super);
	if (IS_ERR(host->tree))
		fail("cannot open the index: %ld", PTR_ERR(host->tree));
	if (first) {
		faults_start();
		for (u32 part = 1; part < config.hosts; part++)
			host_boot(part);
	} else {
		object_connect(host->object);
	}
	run_threads(host);
	world.working--;
	fibers_wake(&world.changed);

	while (!world.closing)
		fiber_wait(&world.changed, NEVER);
	object_close(host->object);
	yonder_tree_destroy(host->tree);
	yonder_locks_destroy(host->index.locks);
	yonder_cache_destroy(host->index.cache);
}

static struct host *host_boot(u32 part)
{
	struct host *host = must_alloc(1, sizeof(*host));

	host->nr = world.nr_hosts++;
	host->part = part;
	INIT_LIST_HEAD(&host->changed);
	INIT_LIST_HEAD(&host->rcu_waiters);
	host->object = object_create(host);
	list_add_tail(&host->node, &world.hosts);
	world.working++;
	host_adopt(host, fiber_start(host_main, host, "h%u", host->nr));
	return host;
}

void host_replace(struct host *dead)
{
	host_boot(dead->part);
}

static struct host *pick_survivor(void)
{
	struct host *host, *picked = NULL;
	u32 seen = 0;

	list_for_each_entry(host, &world.hosts, node)
		if (!host->dead && one_in(++seen))
			picked = host;
	return picked;
}

static bool all_is_calm(void)
{
	struct host *host;

	list_for_each_entry(host, &world.hosts, node)
		if (!host->dead && !object_is_healthy(host->object))
			return false;
	return links_are_calm();
}

static void await_calm(void)
{
	while (!all_is_calm())
		fiber_sleep(config.term / 4);
}

/* The home may yet have a connection fenced, for an earlier fault, and so spoil a check. */
static void check_in_calm(struct host *host, u32 flags, struct yonder_check *check)
{
	for (u32 tries = 0; host_check(host, flags, check); tries++) {
		if (tries == config.faults)
			fail("the last check could not run");
		await_calm();
	}
}

static void check_finally(struct host *host)
{
	u64 records = client_read_all(host);
	struct yonder_check check;

	check_in_calm(host, 0, &check);
	if (check.records != records)
		fail("the check counts %llu records, and a scan %llu", check.records, records);
	tally.tall_trees += check.height > 2;
	if (!check.leaked_bytes)
		return;
	check_in_calm(host, YONDER_CHECK_REPAIR, &check);
	check_in_calm(host, 0, &check);
	if (check.leaked_bytes || check.records != records)
		fail("a repair left %llu records and %llu leaked bytes", check.records,
		     check.leaked_bytes);
	tally.leaks_repaired++;
}

static void world_main(void *unused)
{
	struct host *host;

	servers_create();
	host_boot(0);
	while (world.working)
		fiber_wait(&world.changed, NEVER);
	faults_stop();
	config.signal_odds = 0;
	config.io_timeout = patient_timeout();
	await_calm();
	host = pick_survivor();
	host_adopt(host, current);
	check_finally(host);
	servers_assert_unlocked();
	world.closing = true;
	fibers_wake(&world.changed);
}

static void save_history(const char *path)
{
	FILE *file = fopen(path, "w");

	if (file)
		history_write(&world.history, file);
	if (!file || fclose(file))
		err(3, "%s", path);
}

static void world_destroy(void)
{
	struct host *host, *next;

	servers_destroy();
	list_for_each_entry_safe(host, next, &world.hosts, node) {
		free(host->object);
		free(host);
	}
	workload_destroy(world.workload);
	history_free(&world.history);
	if (event_run_next())
		fail("an event has outlived its seed");
}

void world_run(u64 seed, const char *history_path)
{
	dice_state = mix64(seed);
	now = 1;
	draw_config();
	memset(&world, 0, sizeof(world));
	INIT_LIST_HEAD(&world.hosts);
	INIT_LIST_HEAD(&world.changed);
	world.workload = workload_create(1 << config.node_shift, config.keys, config.hosts);
	if (tracing)
		describe();
	clients_start(world.workload, &world.history);
	faults_reset();

	fiber_start(world_main, NULL, "world");
	while (fibers_alive()) {
		if (!event_run_next() || ++world.stalled > STALL_EVENTS) {
			fibers_list();
			fail("no progress");
		}
	}
	if (history_path)
		save_history(history_path);
	if (!history_check(&world.history, stdout))
		fail("the history breaks a promise");
	world_destroy();
}
