// SPDX-License-Identifier: GPL-2.0-only
/*
 * Scripts: of failures that seeds have found, since which seed reaches a case changes with the
 * code, and of safeguards whose need seeds show too rarely.
 */
#include "admin/catalog.h"
#include "admin/drain.h"
#include "alloc/cache.h"
#include "cluster/lookup.h"
#include "cluster/membership.h"
#include "cluster/sync.h"
#include "format/member_list.h"
#include "index/engine/op.h"
#include "object/lease.h"
#include "pool/testbed.h"

#include <kselftest_harness.h>

#define SERVERS		2
#define FENCE_MS	1000
#define TERM		(FENCE_MS * NSEC_PER_MSEC)
#define OLD		1
#define NEW		2

#define require(condition)	((condition) ? (void)0 : fail("line %d: %s", __LINE__, #condition))

static const struct sim_server_options options = {
	.size = 8 * SZ_1M,
	.fence_ms = FENCE_MS,
	.threads = 1,
	.lock_groups = 8,
};

static struct testbed_host *a, *b;
static struct fiber *script;
static u32 not_home;
static char why[YONDER_WHY_SIZE];

static void start(void)
{
	testbed_start();
	script = running;
	for (u32 nr = 0; nr < SERVERS; nr++)
		testbed_start_server(nr, &options);
	a = testbed_boot(1, SZ_64K);
	fiber_sleep(TERM);
	b = testbed_boot(1, SZ_64K);
	fiber_sleep(TERM);
}

static void be(struct testbed_host *host)
{
	fiber_move(&host->net.machine);
}

static int create(const char *name, const char *on)
{
	struct yonder_descriptor desc = { .node_size = SZ_4K };

	strscpy(desc.info.name, name, sizeof(desc.info.name));
	return sim_index_create(&desc, on, why);
}

static u32 home_of(const struct yonder_descriptor *desc)
{
	return le64_to_cpu(desc->home.id) == sim_store_id(1);
}

/* Create an index that both hosts have open, and go to A. */
static void share_index(const char *on)
{
	be(b);
	require(!create("test", on));
	testbed_open();
	be(a);
	not_home = !home_of(&testbed_open()->object->desc);
}

/* An operation on the one key that there is. Returns the value's first byte, or the status. */
static int operate(struct testbed_host *host, u8 opcode, u8 value, u32 len)
{
	struct yonder_req shape = { .opcode = opcode, .key_len = 1, .value_len = len }, *req;
	struct yonder_batch *batch;
	int result;

	be(host);
	batch = yonder_batch_create(host->index->tree, 1, SZ_16K);
	req = yonder_batch_add(batch, &shape);
	req->key[0] = 'k';
	memset(req->value, value, len);
	require(!yonder_batch_run(batch));
	result = req->status ?: req->value[0];
	yonder_batch_destroy(batch);
	return result;
}

static void put(struct testbed_host *host, u8 value)
{
	require(operate(host, YONDER_OP_PUT, value, 1) == value);
}

static int get(struct testbed_host *host)
{
	return operate(host, YONDER_OP_GET, 0, 1);
}

static void lease_all(struct testbed_host *host, u32 mode)
{
	be(host);
	require(!yonder_lease_set(host->index->object, &ALL_KEYS, mode, why));
}

static int enter(struct testbed_host *host)
{
	struct yonder_link *home;
	int err;

	be(host);
	err = yonder_object_enter(host->index->object, yonder_io_deadline(), &home);
	if (!err)
		yonder_object_leave(host->index->object);
	return err;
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

static void cut_off(struct testbed_host *host, u32 server, u64 ns)
{
	path_block(&host->net, server, TO_SERVER, now + ns);
	path_block(&host->net, server, TO_HOST, now + ns);
}

/* The host's NIC finds fault with its connection to @server. */
static void break_connection(struct testbed_host *host, u32 server)
{
	struct qp *qp;

	for_each_qp(qp)
		if (qp->host == &host->net && qp->server == server && qp->local)
			verbs_break(qp->local);
}

static void lose_store(u32 nr, bool silently)
{
	sim_server_kill(nr, silently);
	sim_store_erase(nr);
}

static bool is_reply(const void *message, u32 op)
{
	const struct yonder_wire_header *header = message;

	return header->type == YONDER_WIRE_REPLY && header->op == op;
}

static void lose_store_on_arrival(struct qp *qp, const void *message, u32 len)
{
	if (is_reply(message, YONDER_REQ_HOME_SETTLE))
		lose_store(qp->server, false);
}

/* Its users must be told so, and not wait for ever for the new home. */
TEST(an_object_is_lost_with_the_home_to_which_it_has_just_moved)
{
	start();
	share_index(sim_server_address(0));
	be(b);
	observer.sends = lose_store_on_arrival;
	ASSERT_EQ(-EHOSTDOWN, drain(0));
	observer.sends = NULL;
	sim_server_start(1, &options);
	EXPECT_EQ(-EIO, enter(a));
}

static void lose_the_new_home_on_the_commit(struct qp *qp, const void *message, u32 len)
{
	if (is_reply(message, YONDER_REQ_MOVE_COMMIT))
		lose_store(!qp->server, false);
}

TEST(the_loss_of_a_server_that_is_getting_its_first_home_is_recorded)
{
	struct yonder_server_info loss = {};
	u64 id;

	start();
	ASSERT_EQ(0, create("test", sim_server_address(0)));
	id = sim_store_id(1);
	observer.sends = lose_the_new_home_on_the_commit;
	ASSERT_EQ(-EHOSTDOWN, drain(0));
	observer.sends = NULL;
	sim_server_start(1, &options);
	fiber_sleep(5 * TERM);
	EXPECT_TRUE(yonder_membership_loss(0, &loss));
	EXPECT_EQ(id, loss.id);
}

static void lose_the_old_home_on_the_commit(struct qp *qp, const void *message, u32 len)
{
	if (!is_reply(message, YONDER_REQ_MOVE_COMMIT))
		return;
	observer.sends = NULL;
	lose_store(qp->server, false);
}

/* The new server cannot tell this from a move that was cancelled, whose image is out of date. */
TEST(a_commit_that_only_a_lost_server_knew_of_is_a_recorded_loss)
{
	struct yonder_server_info loss = {};
	u64 id;

	start();
	share_index(sim_server_address(0));
	id = sim_store_id(0);
	be(b);
	observer.sends = lose_the_old_home_on_the_commit;
	ASSERT_EQ(-EHOSTDOWN, drain(0));
	sim_server_start(0, &options);
	fiber_sleep(5 * TERM);
	EXPECT_TRUE(yonder_membership_loss(0, &loss));
	EXPECT_EQ(id, loss.id);
	EXPECT_EQ(-EIO, enter(a));
}

/* Its removal would go on record as a loss. */
TEST(a_server_that_expects_a_home_cannot_be_removed)
{
	struct yonder_rpc rpc = { .op = YONDER_REQ_HOME_EXPECT, .deadline = U64_MAX };
	struct yonder_server_info loss;
	struct yonder_members *members;

	start();
	members = yonder_members_get();
	ASSERT_EQ(0, yonder_ask(yonder_members_find(members, sim_store_id(1)), &rpc, why));
	be(a);
	EXPECT_EQ(-EBUSY, yonder_members_remove(sim_server_address(1), false, why));
	EXPECT_FALSE(yonder_membership_loss(0, &loss));
}

static void require_news_of_a_home(struct qp *qp, const void *message, u32 len)
{
	const struct yonder_wire_header *header = message;

	if (!is_reply(message, YONDER_REQ_MOVE_COMMIT) && !is_reply(message, YONDER_REQ_HOME_WRITE))
		return;
	require(le32_to_cpu(header->news) & YONDER_NEWS_HOME);
	if (is_reply(message, YONDER_REQ_MOVE_COMMIT))
		observer.sends = NULL;
}

/* Until the new home has heard of the commit, the object goes with either. */
TEST(both_servers_are_homes_in_mid_move_and_only_one_after_it)
{
	const struct yonder_wire_members *list;

	start();
	ASSERT_EQ(0, create("test", sim_server_address(0)));
	observer.sends = require_news_of_a_home;
	ASSERT_EQ(0, drain(0));
	EXPECT_EQ(NULL, observer.sends);
	list = sim_store_members(1);
	for (u32 nr = 0; nr < SERVERS; nr++)
		EXPECT_EQ(nr == 1, yonder_entry_is(yonder_list_member(list, sim_store_id(nr)),
						   YONDER_MEMBER_HOME));
}

/* A host that has yet to notice the old server's death must not give it its place back either. */
TEST(a_successor_is_not_taken_for_lost)
{
	struct yonder_wire_server name = {};
	struct yonder_peer peer;

	start();
	lose_store(1, true);
	sim_server_start(1, &options);
	break_connection(b, 1);
	ASSERT_EQ(0, create("new", sim_server_address(1)));
	name.id = cpu_to_le64(sim_store_id(1));
	strscpy(name.addr, sim_server_address(1), sizeof(name.addr));

	fiber_sleep(TERM / 4);
	be(a);
	EXPECT_EQ(-EHOSTDOWN, yonder_peer_find(&name, &peer));
	EXPECT_TRUE(peer.conn && yonder_link_valid(yonder_conn_link(peer.conn)));
	EXPECT_NE(NULL, yonder_list_member(sim_store_members(0), sim_store_id(1)));
}

static void lose_the_home_on_a_freeze(struct qp *qp, const void *message, u32 len)
{
	if (is_reply(message, YONDER_REQ_SEGMENT_FREEZE))
		lose_store(!qp->server, false);
}

static int count_segments(struct yonder_array *array, const void *entry, size_t size)
{
	array->total += ((const struct yonder_share *)entry)->segments;
	return 0;
}

/* With its home lost, the segment stays frozen for ever. */
TEST(a_listing_counts_a_frozen_segment_and_does_not_wait_for_it)
{
	struct yonder_descriptor desc = {
		.info = { .name = "wide", .kind = YONDER_KIND_REGION, .size = SZ_128K },
		.stripe = SZ_64K,
	};
	struct yonder_array shares = {};
	u64 began;
	u32 home;

	start();
	ASSERT_EQ(0, yonder_catalog_create(&desc, "", NULL, why));
	home = home_of(&desc);
	observer.sends = lose_the_home_on_a_freeze;
	ASSERT_EQ(-EHOSTDOWN, drain(!home));
	observer.sends = NULL;
	sim_server_start(home, &options);

	ASSERT_EQ(0, yonder_catalog_find("wide", 0, &desc, why));
	ASSERT_EQ(YONDER_HEALTH_LOST, desc.info.health);
	began = now;
	ASSERT_EQ(0, yonder_catalog_shares(&desc, count_segments, &shares, why));
	EXPECT_LT(now - began, TERM);
	EXPECT_EQ(1, shares.total);
}

static void break_b_from_the_other_server(struct qp *qp, const void *message, u32 len)
{
	if (is_reply(message, YONDER_REQ_SEGMENT_BEGIN))
		break_connection(b, !qp->server);
}

TEST(a_create_fails_once_it_has_lost_a_reservation)
{
	struct yonder_descriptor desc;

	start();
	observer.sends = break_b_from_the_other_server;
	EXPECT_EQ(-EHOSTDOWN, create("new", sim_server_address(0)));
	EXPECT_EQ(-ENOENT, yonder_catalog_find("new", 0, &desc, why));
}

static void require_home_on_record(struct qp *qp, const void *message, u32 len)
{
	if (!is_reply(message, YONDER_REQ_ALLOC))
		return;
	observer.sends = NULL;
	require(yonder_entry_is(yonder_list_member(sim_store_members(1), sim_store_id(0)),
				YONDER_MEMBER_HOME));
}

/* Or its loss could go unnoticed. */
TEST(a_new_home_is_on_record_before_anything_is_stored_there)
{
	start();
	observer.sends = require_home_on_record;
	EXPECT_EQ(0, create("new", sim_server_address(0)));
	EXPECT_EQ(NULL, observer.sends);
}

TEST(a_host_that_missed_a_repair_forgets_the_space_that_it_had_cached)
{
	struct yonder_check check = { .flags = YONDER_CHECK_REPAIR };

	start();
	share_index(sim_server_address(0));
	ASSERT_EQ(0, yonder_alloc_refill(a->index->alloc, YONDER_SPACE_NODES, SZ_4K, 1,
					 yonder_io_deadline()));
	ASSERT_NE(0, yonder_alloc_bytes(a->index->alloc));
	break_connection(a, 0);
	fiber_sleep(NSEC_PER_MSEC);
	/* Not for so long that the cache is given back for being idle. */
	cut_off(a, 0, TERM / 10);
	be(b);
	ASSERT_EQ(0, yonder_tree_check(b->index->tree, &check));
	ASSERT_EQ(0, enter(a));
	EXPECT_EQ(0, yonder_alloc_bytes(a->index->alloc));
}

static bool drained;

static void drain_main(void *arg)
{
	require(!drain(not_home));
	drained = true;
}

static void note_table(struct qp *qp, const void *message, u32 len)
{
	if (qp->host == &a->net && is_reply(message, YONDER_REQ_TABLE)) {
		observer.sends = NULL;
		liberties.preempt_odds = 1;
	}
}

static void move_while_the_script_is_preempted(void)
{
	if (running != script)
		return;
	liberties.preempt_odds = 0;
	fiber_start(&b->net.machine, drain_main, NULL, "drain");
	fiber_sleep(TERM);
}

TEST(a_page_of_the_table_from_before_a_move_is_not_believed)
{
	u32 nr;

	start();
	share_index("");
	be(b);
	nr = testbed_add_segment(not_home, YONDER_SPACE_VALUES, SZ_64K);
	be(a);
	observer.sends = note_table;
	observer.preempts = move_while_the_script_is_preempted;
	EXPECT_EQ(0, yonder_object_reach(a->index->object, nr, yonder_io_deadline()));
	EXPECT_TRUE(drained);
}

static void cache_old_value_at_a(void)
{
	share_index(sim_server_address(0));
	put(a, OLD);
	lease_all(a, YONDER_LEASE_READ);
	for (u32 i = 0; i < 4; i++)
		require(get(a) == OLD);
}

TEST(a_home_that_restarts_waits_out_its_leases)
{
	start();
	cache_old_value_at_a();
	cut_off(a, 0, 3 * TERM);
	sim_server_kill(0, true);
	sim_server_start(0, &options);
	break_connection(b, 0);
	fiber_sleep(TERM / 10);
	put(b, NEW);
	EXPECT_EQ(NEW, get(a));
}

TEST(a_lease_is_not_trusted_after_a_pause_that_stopped_the_clock)
{
	u64 thaw;

	start();
	cache_old_value_at_a();
	be(b);
	thaw = now + 3 * TERM;
	cut_off(a, 0, 4 * TERM);
	machine_freeze(&a->net.machine, thaw - now, true);
	put(b, NEW);
	ASSERT_LT(now, thaw);
	fiber_sleep(thaw - now);
	EXPECT_EQ(NEW, get(a));
}

static struct qp *unflushed;

static void lose_the_path_after_a_write(struct qp *qp, const struct wr *wr, bool ended)
{
	if (qp->host != &a->net || qp->server != not_home || wr->op != WR_WRITE)
		return;
	observer.steps = NULL;
	unflushed = qp;
	cut_off(a, qp->server, 3 * TERM);
	break_connection(a, qp->server);
}

static void put_far_value_main(void *arg)
{
	operate(a, YONDER_OP_PUT, OLD, SZ_8K);
}

/* A's link to the home is sound all along, and its WRITE to another server is still under way. */
TEST(a_host_that_could_not_flush_is_fenced_before_its_lease_passes_on)
{
	start();
	share_index("");
	lease_all(a, YONDER_LEASE_EXCLUSIVE);
	observer.steps = lose_the_path_after_a_write;
	fiber_start(&a->net.machine, put_far_value_main, NULL, "put");
	fiber_sleep(TERM / 10);
	ASSERT_NE(NULL, unflushed);
	ASSERT_FALSE(unflushed->fenced);
	lease_all(b, YONDER_LEASE_EXCLUSIVE);
	EXPECT_TRUE(unflushed->fenced);
}

/* A READ or an atomic flushes the WRITEs before it. */
static void follow_writes(struct qp *qp, const struct wr *wr, bool ended)
{
	if (qp->is_lane)
		unflushed = wr->op == WR_WRITE ? qp : NULL;
}

static void put_again_main(void *arg)
{
	put(a, NEW);
}

TEST(a_write_is_flushed_even_if_its_lock_is_handed_over)
{
	start();
	share_index(sim_server_address(0));
	lease_all(a, YONDER_LEASE_SHARED);
	put(a, OLD);
	index_host.features = YONDER_USE_HANDOVER;
	observer.steps = follow_writes;
	fiber_start(&a->net.machine, put_again_main, NULL, "put");
	put(a, NEW);
	EXPECT_EQ(NULL, unflushed);
}

TEST(cached_space_goes_back_after_a_restart_of_its_server)
{
	struct yonder_check check = {};

	start();
	share_index(sim_server_address(0));
	ASSERT_EQ(OLD, operate(a, YONDER_OP_PUT, OLD, SZ_1K));
	ASSERT_EQ(NEW, operate(a, YONDER_OP_PUT, NEW, SZ_1K));
	ASSERT_LT(0, yonder_alloc_bytes(a->index->alloc));
	sim_server_kill(0, false);
	fiber_sleep(5 * TERM);
	sim_server_start(0, &options);
	fiber_sleep(5 * TERM);

	be(b);
	ASSERT_EQ(0, yonder_tree_check(b->index->tree, &check));
	EXPECT_EQ(1, check.records);
	EXPECT_EQ(0, check.leaked_bytes);
}

static u32 atomics_spoilt;

static bool break_at_three_atomics(struct qp *qp, const struct wr *wr)
{
	if (wr->op != WR_ADD || !qp->local || atomics_spoilt == 3)
		return qp->broken;
	if (atomics_spoilt++)
		verbs_complete(qp->local, wr, WR_UNANSWERED);
	else
		verbs_break(qp->local);
	return true;
}

static bool refuse_atomics(struct qp *qp, const struct wr *wr)
{
	if (wr->op != WR_ADD || !qp->local)
		return false;
	atomics_spoilt++;
	verbs_complete(qp->local, wr, WR_REFUSED);
	return true;
}

/* Have B connect to server 0 again, past a NIC that @holds verbs. */
static enum yonder_test_result retest_atomics(bool (*holds)(struct qp *qp, const struct wr *wr))
{
	struct yonder_server *server = yonder_server_find(sim_server_address(0), why);
	struct yonder_server_report report;

	observer.holds = holds;
	break_connection(b, 0);
	fiber_sleep(5 * TERM);
	yonder_server_report(server, &report);
	yonder_server_put(server);
	require(report.up);
	return report.info.atomics_test;
}

TEST(connections_that_merely_break_do_not_cost_a_host_its_atomics)
{
	start();
	EXPECT_EQ(YONDER_TEST_PASSED, retest_atomics(break_at_three_atomics));
	EXPECT_EQ(3, atomics_spoilt);
}

TEST(a_host_connects_without_atomics_that_a_nic_refuses)
{
	start();
	EXPECT_EQ(YONDER_TEST_FATAL, retest_atomics(refuse_atomics));
	EXPECT_EQ(2, atomics_spoilt);
}

#define SPARE	SERVERS

static int added = -EINPROGRESS;

static void add_spare_main(void *arg)
{
	added = yonder_members_add(sim_server_address(SPARE), NULL);
}

/* Leave B with an add that has to wait. */
static void begin_to_add_spare(void)
{
	fiber_sleep(TERM);
	fiber_start(&b->net.machine, add_spare_main, NULL, "add");
	fiber_sleep(TERM);
	require(added == -EINPROGRESS);
}

static int force_out(u32 nr)
{
	u64 began = now;
	int err = yonder_members_remove(sim_server_address(nr), true, why);

	require(now - began < TERM);
	fiber_sleep(TERM);
	return err;
}

TEST(an_add_does_not_hold_up_the_removal_that_it_waits_for)
{
	start();
	testbed_start_server(SPARE, &options);
	sim_server_kill(1, false);
	begin_to_add_spare();
	EXPECT_EQ(0, force_out(1));
	EXPECT_EQ(0, added);
}

TEST(an_add_of_a_server_that_is_down_does_not_keep_the_last_members_in)
{
	start();
	sim_server_kill(0, false);
	sim_server_kill(1, false);
	begin_to_add_spare();
	EXPECT_EQ(-EHOSTDOWN, force_out(0));
	EXPECT_EQ(0, force_out(1));
	testbed_start_server(SPARE, &options);
	fiber_sleep(10 * TERM);
	EXPECT_EQ(0, added);
}

TEST(only_a_removal_that_succeeds_ends_the_add_of_its_server)
{
	start();
	begin_to_add_spare();
	EXPECT_EQ(-EHOSTDOWN, yonder_members_remove(sim_server_address(SPARE), false, why));
	fiber_sleep(TERM);
	EXPECT_EQ(-EINPROGRESS, added);
	EXPECT_EQ(0, force_out(SPARE));
	EXPECT_EQ(-ECANCELED, added);
}

static void stock_cache_at_a(void)
{
	share_index(sim_server_address(0));
	require(operate(a, YONDER_OP_PUT, NEW, SZ_1K) == NEW);
	require(operate(a, YONDER_OP_PUT, OLD, SZ_1K) == OLD);
	require(yonder_alloc_bytes(a->index->alloc));
}

/* Once A has let go of the old home, it takes a while to reach the new one. */
static void delay_a_on_leaving(struct qp *qp, const void *message, u32 len)
{
	if (!is_reply(message, YONDER_REQ_HOME_READ))
		return;
	observer.sends = NULL;
	cut_off(a, 1, TERM / 2);
}

TEST(a_host_that_is_following_a_home_has_leaked_nothing)
{
	struct yonder_check check = {};

	start();
	stock_cache_at_a();
	be(b);
	observer.sends = delay_a_on_leaving;
	ASSERT_EQ(0, drain(0));
	ASSERT_EQ(0, yonder_tree_check(b->index->tree, &check));
	ASSERT_EQ(YONDER_OBJECT_OPENING, a->index->object->state);
	EXPECT_EQ(0, check.leaked_bytes);
}

static void require_no_free_from_a(struct qp *qp, const void *message, u32 len)
{
	require(qp->host != &a->net || !is_reply(message, YONDER_REQ_FREE));
}

/* The repair has freed that space, and another host may be using it. */
TEST(a_host_that_missed_a_move_and_a_repair_forgets_the_space_that_it_had_cached)
{
	struct yonder_check check = { .flags = YONDER_CHECK_REPAIR };

	start();
	stock_cache_at_a();
	cut_off(a, 0, 10 * TERM);
	cut_off(a, 1, 10 * TERM);
	be(b);
	ASSERT_EQ(0, drain(0));
	ASSERT_EQ(0, yonder_tree_check(b->index->tree, &check));
	ASSERT_LT(0, check.reclaimed_bytes);
	ASSERT_EQ(NEW, operate(b, YONDER_OP_PUT, NEW, SZ_1K));
	observer.sends = require_no_free_from_a;
	ASSERT_EQ(0, enter(a));
	fiber_sleep(5 * TERM);

	be(b);
	ASSERT_EQ(0, yonder_tree_check(b->index->tree, &check));
	EXPECT_EQ(0, check.errors);
	EXPECT_EQ(NEW, operate(a, YONDER_OP_GET, 0, SZ_1K));
}

static u32 recalls_to_come;

static void delay_the_mover_after_a_recall(struct qp *qp, const void *message, u32 len)
{
	const struct yonder_wire_header *header = message;

	if (!is_reply(message, YONDER_REQ_MOVE_RECALL) || header->status || --recalls_to_come)
		return;
	observer.sends = NULL;
	path_block(&b->net, not_home, TO_SERVER, now + TERM / 2);
}

static void failing_drain_main(void *arg)
{
	require(drain(not_home) < 0);
	drained = true;
}

/* The home loses the mover while its request after the @nth recall is on the way. */
static bool key_outlasts_a_lost_mover(u32 nth)
{
	struct yonder_object *object;
	struct wr verb = { .len = 1 };
	u32 nr;

	start();
	share_index("");
	object = a->index->object;
	be(b);
	nr = testbed_add_segment(not_home, YONDER_SPACE_VALUES, SZ_64K);
	recalls_to_come = nth;
	observer.sends = delay_the_mover_after_a_recall;
	fiber_start(&b->net.machine, failing_drain_main, NULL, "drain");
	fiber_sleep(TERM / 10);
	require(!recalls_to_come && !drained);
	break_connection(b, !not_home);

	be(a);
	require(!yonder_object_reach(object, nr, yonder_io_deadline()));
	fiber_sleep(2 * TERM);
	require(drained);
	mutex_lock(&object->lock);
	verb.addr = yonder_object_segment(object, nr)->addr;
	verb.rkey = yonder_object_segment(object, nr)->rkey;
	mutex_unlock(&object->lock);
	return net_mr_reach(not_home, &verb);
}

TEST(a_move_that_was_given_up_goes_no_further)
{
	EXPECT_TRUE(key_outlasts_a_lost_mover(1));
}

TEST(no_host_gets_a_key_that_a_late_freeze_would_revoke)
{
	EXPECT_TRUE(key_outlasts_a_lost_mover(2));
}

TEST_HARNESS_MAIN
