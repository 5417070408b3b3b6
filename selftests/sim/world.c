// SPDX-License-Identifier: GPL-2.0-only
/* One seed, from its configuration to the verdict. */
#include <err.h>

#include "format/member_list.h"
#include "workload.h"
#include "world.h"

struct config config;
LIST_HEAD(hosts);

static struct {
	struct workload *workload;
	struct history history;
	struct list_head changed;
	u32 nr_hosts;
} world;

struct thread {
	void (*main)(struct world_host *host);
	struct world_host *host;
};

static void draw_servers(void)
{
	u32 served = one_in(4) ? below(BIT(SERVERS_MAX)) : one_of(0, BIT(SERVERS_MAX) - 1);
	u32 fence_ms = one_of(1000, 2000, 5000), lock_groups = one_of(1, 2, 7, 64, 64);

	config.servers = between(1, SERVERS_MAX - 1);
	config.tight = one_in(8);
	config.term = fence_ms * NSEC_PER_MSEC * 4 / 5;
	for (u32 nr = 0; nr < SERVERS_MAX; nr++)
		config.options[nr] = (struct sim_server_options){
			.size = config.tight ? SZ_64K * between(1, 4) : SZ_1M * between(6, 10),
			.fence_ms = fence_ms,
			.threads = served & BIT(nr) || !one_in(8) ? between(1, 3) : 0,
			.lock_groups = lock_groups,
			.served_locks = served & BIT(nr),
		};
}

static void draw_work(void)
{
	config.hosts = one_of(1, 2, 2, 2, 3, 3, 4);
	config.readers = one_in(4) ? below(config.hosts) : 0;
	config.threads = between(1, 3);
	config.lanes = between(1, 3);
	config.node_shift = one_in(8) ? between(10, 12) : 9;
	config.policy = one_in(4) ? YONDER_LEASES_OFF :
				    one_of(YONDER_LEASES_AUTO, YONDER_LEASES_MANUAL);
	config.features = one_in(4) ? below(YONDER_USE_ALL + 1) : YONDER_USE_ALL;
	config.log_threshold = one_of(1, 1, 4, 16, YONDER_LOG_THRESHOLD);
	config.ops = one_in(12) ? between(1000, 3000) : between(150, 700);
	config.keys = config.ops / 2;
	config.chore_odds = one_of(0, 40, 8);
	config.lease_odds = one_of(30, 8, 3);
	config.load_odds = one_of(0, 0, 20, 3);
}

static void draw_faults(void)
{
	config.faults = one_of(0, 1, 2, 4, 8);
	config.fault_odds[AT_CPU] = one_of(0, 100, 1000);
	config.fault_odds[AT_VERB] = one_of(0, config.ops / 2, 2 * config.ops);
	config.fault_odds[AT_PACKET] = one_of(0, 30, 100, 300);
	config.fault_odds[AT_RARE_REWRITE] = one_of(0, 8, 1);
	config.fault_odds[AT_RECALL] = one_of(0, 16, 4);
	config.fault_odds[AT_REQUEST] = one_of(0, 0, 300);
	config.fault_odds[AT_RARE_REQUEST] = one_of(0, 0, 30);
	config.fault_odds[AT_STORE] = one_of(0, 0, 1000);
	config.server_fault_odds = one_of(0, 6, 2);
	config.loss_odds = one_of(0, 0, 0, 3);
	config.io_timeout = one_in(4) ? 1 + below(3 * config.term / NSEC_PER_SEC) :
					patient_timeout();
}

/* Steps are slow, so that leases and heartbeats come and go within a few thousand of them. */
static void draw_liberties(void)
{
	liberties = (struct liberties){
		.step = one_in(10) ? 1500 : config.term / spread(4000, 64000),
		.slow_step = config.term / 400,
		.slow_call = config.term / 4,
		.slow_odds = one_of(0, 300, 40, 10),
		.preempt_odds = one_of(0, 0, 200, 40, 10),
		.signal_odds = one_of(0, 0, 50),
		.no_memory_odds = one_of(0, 0, 0, 10),
		.tear_odds = one_of(0, 8, 2),
		.pass_odds = one_of(0, 4, 1),
		.hide_odds = one_of(0, 8, 2, 1),
		.overload_odds = one_of(0, 0, 4),
		.segment_use = config.tight ? 0 : one_of(0, 2, 4, 16) << config.node_shift,
		.packet = (1 << config.node_shift) / 4,
		.max_inline = one_of(0, 64, 256),
		.nic_gives_up = one_in(2),
	};
	if (liberties.step == 1500)
		liberties.slow_step = 500 * NSEC_PER_USEC;
}

/* Left to chance, a lease is seldom recalled from a host that could go on without verbs. */
static void favour_warm_caches(void)
{
	config.rests = true;
	config.hosts = between(2, 3);
	config.readers = 1;
	config.keys = one_of(16, 64);
	config.rereads = one_in(2);
	config.ops = between(100, 300) << config.rereads;
	config.policy = YONDER_LEASES_AUTO;
	config.features = YONDER_USE_ALL;
	config.faults = 8;
	memset(config.fault_odds, 0, sizeof(config.fault_odds));
	config.fault_odds[AT_RECALL] = 4;
}

/* A write log opens only on a host that has all keys, so let the hosts take turns. */
static void favour_logs(void)
{
	config.hosts = one_of(1, 1, 2, 2, 3);
	config.shifts = true;
	config.ops = between(500, 1500);
	config.policy = YONDER_LEASES_AUTO;
	config.features |= YONDER_USE_WRITE_LOG;
	config.log_threshold = one_of(1, 1, 4, 16);
	config.readers = min(config.readers, config.hosts - 1);
	config.keys = one_of(16, 64, config.ops / 2);
	config.chore_odds = one_of(0, 0, 40);
	config.load_odds = one_of(0, 0, 0, 20);
	config.fault_odds[AT_LOG] = one_of(0, 40, 10, 4);
	config.faults = one_of(0, 2, 4, 8);
	if (!config.tight)
		return;
	/* There is room for a ring and its reserve, until a few segments have been added. */
	config.keys = config.ops;
	liberties.segment_use = one_of(8, 16) << config.node_shift;
	for (u32 nr = 0; nr < SERVERS_MAX; nr++)
		config.options[nr].size = SZ_64K * between(12, 32);
}

/* Threads race on a few keys that the record cache holds, while leases come and go. */
static void favour_records(void)
{
	config.rereads = true;
	config.hosts = one_of(1, 1, 2, 2, 3);
	config.readers = below(config.hosts);
	config.threads = between(2, 4);
	config.shifts = config.hosts > 1 && one_in(2);
	config.policy = config.hosts > 1 && !config.shifts ? YONDER_LEASES_MANUAL :
							     YONDER_LEASES_AUTO;
	config.features |= YONDER_USE_LEAF_CACHE;
	config.ops = between(400, 1200);
	config.keys = one_of(16, 16, 64, config.ops / 2);
	config.chore_odds = one_of(0, 0, 40);
	config.lease_odds = one_of(30, 8);
	config.load_odds = config.keys > 64 ? one_of(0, 10) : 0;
	config.fault_odds[AT_RECALL] = one_of(0, 4);
	liberties.preempt_odds = one_of(40, 10, 4);
}

/* A light load, many commands, and faults in the middle of those. */
static void favour_operators(void)
{
	config.spares = one_of(0, 1, 1);
	config.ops = between(50, 300);
	config.commands = between(4, 20);
	config.shares_region = !config.tight && one_in(3);
	config.name_weight = config.shares_region ? 8 : one_of(0, 2, 6);
	config.move_weight = one_of(0, 2, 4);
	config.member_weight = one_of(0, 1, 3) + !(config.name_weight + config.move_weight);
	config.fault_odds[AT_RECALL] = 0;
	config.fault_odds[AT_RARE_REWRITE] = 0;
	config.fault_odds[AT_PACKET] *= 4;
	config.fault_odds[AT_RARE_REQUEST] = one_of(10, 30, 100);
	config.fault_odds[AT_STORE] = one_of(0, 300, 1000);
	config.server_fault_odds = one_of(6, 2, 2);
}

static void draw_config(void)
{
	config = (struct config){};
	draw_servers();
	draw_work();
	draw_faults();
	draw_liberties();
	if (one_in(2))
		favour_operators();
	else if (one_in(5))
		favour_warm_caches();
	if (!config.rests && one_in(4))
		favour_logs();
	else if (!config.rests && one_in(config.commands ? 8 : 2))
		favour_records();
}

static void describe(void)
{
	static const char *const policies[] = { "auto", "manual", "off" };

	trace("%u hosts of %u threads, %u lanes, nodes of %u, steps of %llu ns", config.hosts,
	      config.threads, config.lanes, 1 << config.node_shift, liberties.step);
	for (u32 nr = 0; nr < config.servers + config.spares; nr++)
		trace("s%u%s lends %llu KiB, and has %u threads and %u groups of %s locks", nr,
		      nr < config.servers ? "" : ", a spare,", config.options[nr].size / SZ_1K,
		      config.options[nr].threads, config.options[nr].lock_groups,
		      config.options[nr].served_locks ? "served" : "the NIC's");
	trace("leases %s, term %llu ms, features %#x, io_timeout %u", policies[config.policy],
	      config.term / NSEC_PER_MSEC, config.features, config.io_timeout);
	trace("%u operations, %u commands, up to %u faults", config.ops, config.commands,
	      config.faults);
	trace_prefix();
	workload_describe(world.workload, stdout);
}

u32 stored_members(void)
{
	const struct yonder_wire_members *first = sim_store_members(0), *latest = NULL, *list;
	const struct yonder_wire_member *member;
	u32 members = 0;

	for (u32 nr = 0; nr < SERVERS_MAX; nr++) {
		list = sim_store_members(nr);
		/* A server that was removed may still have the list of a pool that has ended. */
		if (list && first && list->pool != first->pool)
			continue;
		if (list && (!latest || le64_to_cpu(list->epoch) > le64_to_cpu(latest->epoch)))
			latest = list;
	}
	if (!latest)
		return BIT(config.servers) - 1;
	yonder_for_each_member(member, latest)
		members |= BIT(member->addr.ip[15] - 1);
	return members;
}

static void host_shut_down(struct world_host *host)
{
	host->unloading = true;
	if (host->index)
		sim_index_close(host->index);
	module_unload();
}

static void thread_main(void *arg)
{
	struct thread thread = *(struct thread *)arg;

	kfree(arg);
	thread.main(thread.host);
	if (thread.host->leaving && thread.host->threads == 1) {
		host_shut_down(thread.host);
		tally(host_reboots);
		host_replace(thread.host);
	}
	thread.host->threads--;
	fibers_wake(&world.changed);
}

static void thread_start(struct world_host *host, void (*main)(struct world_host *host),
			 const char *role)
{
	struct machine *caller = here;
	struct thread *thread;

	/* It is the host's, as that may die before the thread runs. */
	here = &host->net.machine;
	thread = machine_malloc(sizeof(*thread));
	here = caller;
	*thread = (struct thread){ main, host };
	host->threads++;
	fiber_start(&host->net.machine, thread_main, thread, role);
}

void host_call(struct world_host *host, void (*main)(struct world_host *host))
{
	thread_start(host, main, "call");
	while (host->threads)
		fiber_wait(&world.changed, NEVER);
}

static void open_main_index(struct world_host *host)
{
	char why[YONDER_WHY_SIZE] = "";
	struct yonder_descriptor desc;
	struct sim_index *index;

	while (!host->index && !main_is_lost()) {
		apply_timeout();
		index = ERR_PTR(name_find(MAIN_INDEX, true, &desc));
		if (!index && desc.info.health == YONDER_HEALTH_OK)
			index = sim_index_open(&desc, why);
		if (!IS_ERR_OR_NULL(index))
			host->index = index;
		else if (!main_is_lost() && !timeouts_are_excused())
			fail("cannot open the index: %ld %s", PTR_ERR(index), why);
	}
}

static const char *draw_pin(void)
{
	return one_in(8) ? sim_server_address(below(config.servers)) : "";
}

static void create_objects(void)
{
	if (name_create(MAIN_INDEX, YONDER_KIND_INDEX, draw_pin()) ||
	    (config.shares_region && name_create(SHARED_REGION, YONDER_KIND_REGION, draw_pin())))
		fail("cannot create the first objects");
}

static void host_boot(u32 part);

static void host_main(struct world_host *host)
{
	/* One seed is enough, unless it can come back empty and seem to be a new pool. */
	bool one_seed = host->net.nr && !config.loss_odds && one_in(3);
	size_t cache_size = draw_cache_size();

	module_load(one_seed ? BIT(0) : stored_members(), config.lanes, cache_size);
	module_cache_records(cache_size);
	index_host.features = config.features;
	index_host.log_threshold = config.log_threshold;
	index_host.offload = one_of(YONDER_OFFLOAD_AUTO, YONDER_OFFLOAD_ALWAYS,
				    YONDER_OFFLOAD_NEVER, YONDER_OFFLOAD_NEVER);
	apply_timeout();
	if (!host->net.nr) {
		create_objects();
		faults_start();
		for (u32 part = 1; part < config.hosts; part++)
			host_boot(part);
	}
	thread_start(host, operator_main, "operator");
	open_main_index(host);
	if (!host->index)
		return;
	watch_index(host->index->tree);
	for (u32 i = 0; i < config.threads; i++)
		thread_start(host, client_main, "client");
}

static void host_boot(u32 part)
{
	struct world_host *host = must_alloc(1, sizeof(*host));

	host_init(&host->net, world.nr_hosts++);
	host->part = part;
	INIT_LIST_HEAD(&host->clients);
	list_add_tail(&host->node, &hosts);
	thread_start(host, host_main, "init");
}

void host_replace(struct world_host *host)
{
	clients_bury(host);
	host_kill(&host->net, one_in(3));
	host_boot(host->part);
}

struct world_host *pick_host(void)
{
	struct world_host *host, *picked = NULL;
	u32 seen = 0;

	for_each_live_host(host)
		if (one_in(++seen))
			picked = host;
	return picked;
}

static bool any_thread_runs(void)
{
	struct world_host *host;

	for_each_live_host(host)
		if (host->threads)
			return true;
	return false;
}

static void give_up_servers(struct world_host *host)
{
	operator_give_up_servers();
}

/* Programs wait for a server that has gone for good until an operator gives it up. */
static void await_threads(void)
{
	u64 look_at = now + 4 * config.term;
	struct world_host *host;

	while (any_thread_runs()) {
		if (fiber_wait(&world.changed, look_at))
			continue;
		host = pick_host();
		if (servers_gone() && !host->unloading)
			thread_start(host, give_up_servers, "operator");
		look_at = now + 8 * config.term;
	}
}

static void shut_down(void)
{
	struct world_host *host;

	note_disturbance();
	for_each_live_host(host) {
		host_call(host, host_shut_down);
		host_kill(&host->net, false);
	}
	for (u32 nr = 0; nr < SERVERS_MAX; nr++)
		if (sim_server_machine(nr))
			sim_server_stop(nr, false);
	for (u32 nr = 0; nr < SERVERS_MAX; nr++)
		while (sim_server_machine(nr))
			fiber_sleep(16 * liberties.step);
	fiber_sleep(liberties.step);
}

static void world_main(void *unused)
{
	for (u32 nr = 0; nr < config.servers + config.spares; nr++)
		sim_server_start(nr, &config.options[nr]);
	fiber_sleep(4 * liberties.slow_step);
	host_boot(0);
	await_threads();
	faults_end();
	liberties.signal_odds = 0;
	await_threads();
	audit_all(pick_host());
	shut_down();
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
	struct world_host *host, *next;

	net_destroy();
	for (u32 nr = 0; nr < SERVERS_MAX; nr++)
		sim_store_erase(nr);
	list_for_each_entry_safe(host, next, &hosts, node)
		free(host);
	INIT_LIST_HEAD(&hosts);
	names_end();
	regions_end();
	workload_destroy(world.workload);
	history_free(&world.history);
	if (event_run_next())
		fail("an event has outlived its seed");
}

void world_run(u64 seed, const char *history_path)
{
	dice_state = mix64(seed);
	draw_config();
	memset(&world, 0, sizeof(world));
	INIT_LIST_HEAD(&world.changed);
	world.workload = workload_create(1 << config.node_shift, config.keys, config.hosts);
	if (config.rereads)
		workload_reread(world.workload, one_of(2, 4, 12));
	if (tracing)
		describe();
	clients_start(world.workload, &world.history);
	faults_init();
	names_start();
	operators_start();
	watch_start();

	sim_run(world_main, NULL);
	if (history_path)
		save_history(history_path);
	if (!history_check(&world.history, stdout))
		fail("the history breaks a promise");
	world_destroy();
}
