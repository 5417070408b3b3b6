// SPDX-License-Identifier: GPL-2.0-only
/*
 * Failures that seeds have found, each as a script. Which seed reaches a case changes with
 * the code, and a script does not. One fiber acts for each host in turn.
 */
#include "admin/catalog.h"
#include "admin/drain.h"
#include "base/deadline.h"
#include "cluster/event.h"
#include "cluster/lookup.h"
#include "format/member_list.h"
#include "pool/module.h"
#include "pool/servers.h"

#include <kselftest_harness.h>

#define SERVERS	2
#define HOSTS	2

#define require(condition)	((condition) ? (void)0 : fail("line %d: %s", __LINE__, #condition))

static const struct sim_server_options options = {
	.size = 4 * SZ_1M,
	.fence_ms = 1000,
	.threads = 1,
	.lock_groups = 8,
};

static struct host hosts[HOSTS];
static char why[YONDER_WHY_SIZE];

static void be_host(u32 nr)
{
	fiber_move_to(&hosts[nr].machine);
}

static void script_main(void *script)
{
	for (u32 nr = 0; nr < SERVERS; nr++)
		sim_server_start(nr, &options);
	for (u32 nr = 0; nr < HOSTS; nr++) {
		host_init(&hosts[nr], nr);
		be_host(nr);
		module_load(BIT(SERVERS) - 1, 1, SZ_64K);
		fiber_sleep(NSEC_PER_SEC);
	}
	((void (*)(void))script)();
}

static void run_script(void (*script)(void))
{
	tracing = getenv("YONDER_VERBOSE");
	liberties = (struct liberties){ .step = 1500, .slow_step = 1500, .packet = 1024 };
	sim_run(script_main, script);
}

static struct sim_index *create_index(const char *name, const char *on)
{
	struct yonder_descriptor desc = { .node_size = SZ_4K };
	struct sim_index *index;

	strscpy(desc.info.name, name, sizeof(desc.info.name));
	require(!sim_index_create(&desc, on, why));
	require(!yonder_catalog_find(name, 0, &desc, why));
	index = sim_index_open(&desc, why);
	require(!IS_ERR(index));
	return index;
}

static int drain(u32 nr)
{
	struct yonder_server *server = yonder_server_find(sim_server_address(nr), why);
	struct yonder_drain_ctx *ctx = yonder_drain_begin(server, 0, why);
	int result;

	require(!IS_ERR(ctx));
	do
		result = yonder_drain_step(ctx, why);
	while (result > 0);
	yonder_drain_end(ctx);
	yonder_server_put(server);
	return result;
}

static int enter(struct sim_index *index)
{
	struct yonder_link *home;
	int err = yonder_object_enter(index->object, yonder_io_deadline(), &home);

	if (!err)
		yonder_object_leave(index->object);
	return err;
}

static bool is_reply(const void *message, u32 op)
{
	const struct yonder_wire_header *header = message;

	return header->type == YONDER_WIRE_REPLY && header->op == op;
}

static void lose_store_on_arrival(struct qp *qp, const void *message, u32 len)
{
	if (is_reply(message, YONDER_REQ_HOME_SETTLE)) {
		sim_server_kill(qp->server, false);
		sim_store_erase(qp->server);
	}
}

static void lose_a_home_that_has_just_moved(void)
{
	struct sim_index *index;

	be_host(0);
	index = create_index("moved", sim_server_address(0));
	be_host(1);
	observer.sends = lose_store_on_arrival;
	require(drain(0) == -EHOSTDOWN);
	observer.sends = NULL;
	sim_server_start(1, &options);
	be_host(0);
	require(enter(index) == -EIO);
}

/* Its users must be told so, and not wait for ever for the new home. */
TEST(an_object_is_lost_with_the_home_to_which_it_has_just_moved)
{
	run_script(lose_a_home_that_has_just_moved);
}

static void replace_a_server_behind_a_live_link(void)
{
	struct yonder_wire_server name = {};
	struct yonder_peer peer;
	struct qp *qp;

	sim_server_kill(1, true);
	sim_store_erase(1);
	sim_server_start(1, &options);
	for_each_qp(qp)
		if (qp->host == &hosts[1] && qp->server == 1 && qp->local)
			verbs_break(qp->local);
	be_host(1);
	create_index("new", sim_server_address(1));
	name.id = cpu_to_le64(sim_store_id(1));
	strscpy(name.addr, sim_server_address(1), sizeof(name.addr));

	fiber_sleep(250 * NSEC_PER_MSEC);
	be_host(0);
	require(yonder_peer_find(&name, &peer) == -EHOSTDOWN);
	require(peer.conn && yonder_link_valid(yonder_conn_link(peer.conn)));
	require(yonder_list_member(sim_store_members(0), sim_store_id(1)));
}

/* A host that has yet to notice the old server's death must not give it its place back either. */
TEST(a_successor_is_not_taken_for_lost)
{
	run_script(replace_a_server_behind_a_live_link);
}

static void lose_the_home_on_a_freeze(struct qp *qp, const void *message, u32 len)
{
	if (is_reply(message, YONDER_REQ_SEGMENT_FREEZE)) {
		sim_server_kill(!qp->server, false);
		sim_store_erase(!qp->server);
	}
}

static int count_segments(struct yonder_array *array, const void *entry, size_t size)
{
	array->total += ((const struct yonder_share *)entry)->segments;
	return 0;
}

static void describe_what_was_being_moved(void)
{
	struct yonder_descriptor desc = {
		.info = { .name = "wide", .kind = YONDER_KIND_REGION, .size = SZ_128K },
		.stripe = SZ_64K,
	};
	struct yonder_array shares = {};
	u64 began;
	u32 home;

	require(!yonder_catalog_create(&desc, "", NULL, why));
	home = le64_to_cpu(desc.home.id) == sim_store_id(1);
	observer.sends = lose_the_home_on_a_freeze;
	require(drain(!home) == -EHOSTDOWN);
	observer.sends = NULL;
	sim_server_start(home, &options);

	require(!yonder_catalog_find("wide", 0, &desc, why));
	require(desc.info.health == YONDER_HEALTH_LOST);
	began = now;
	require(!yonder_catalog_shares(&desc, count_segments, &shares, why));
	require(now - began < NSEC_PER_MSEC);
	require(shares.total == 1);
}

/* With its home lost, the segment stays frozen for ever. */
TEST(a_listing_does_not_wait_for_a_frozen_segment)
{
	run_script(describe_what_was_being_moved);
}

static void back_off_after_own_events(void)
{
	struct yonder_backoff backoff = YONDER_BACKOFF(yonder_deadline_ms(MSEC_PER_SEC));
	u32 attempts = 0;

	do {
		yonder_event_signal();
		require(++attempts < 20);
	} while (!yonder_backoff(&backoff));
}

/* A shrink opens and closes its region in each attempt, for as long as a segment is moving. */
TEST(a_back_off_is_not_cut_short_by_its_own_attempts)
{
	run_script(back_off_after_own_events);
}

TEST_HARNESS_MAIN
