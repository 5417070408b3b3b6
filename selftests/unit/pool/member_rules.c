// SPDX-License-Identifier: GPL-2.0-only
/* The rules for members: directed cases, and then random histories. */

#include <stdlib.h>
#include <linux/bits.h>
#include <linux/random.h>

#include "member_model.h"

#include <kselftest_harness.h>

#define X	(&hosts[0])
#define Y	(&hosts[1])

enum { A, B, C, D };

#define AB	(BIT(A) | BIT(B))
#define ABC	(AB | BIT(C))

#define MEMBERS(who)	list_members(&(who)->view.list)
#define LOSSES(who)	list_losses(&(who)->view.list)
#define STANDING(who, server)	yonder_view_standing(&(who)->view, host_slot(who, server))

FIXTURE(pool) {};

/* X has made a pool of A, B and C. A and B are homes. */
FIXTURE_SETUP(pool)
{
	model_reset(1);
	host_boot(X, ABC);
	ASSERT_TRUE(model_settle());
	servers[A].objects[0] = 1;
	servers[B].objects[1] = 2;
	ASSERT_TRUE(model_settle());
	ASSERT_EQ(ABC, MEMBERS(X));
}

FIXTURE_TEARDOWN(pool)
{
	model_reset(0);
}

static bool carry_out(struct host *host, u32 server, enum yonder_intent intent)
{
	bool settled;

	host_hear_all(host);
	host_intend(host, server, intent);
	settled = host_settle(host);
	host_intend(host, server, YONDER_INTENT_NONE);
	return settled && host_settle(host);
}

/* Stop as soon as one server has stored a change. */
static void begin(struct host *host, u32 server, enum yonder_intent intent)
{
	bool stored = false;

	host_intend(host, server, intent);
	while (!stored) {
		host_hear_all(host);
		if (!host_choose(host))
			abort();
		stored = host->step.action == YONDER_VIEW_SET;
		host_act(host, false);
	}
	host_intend(host, server, YONDER_INTENT_NONE);
}

TEST_F(pool, a_seed_that_is_down_may_have_the_list)
{
	server_wipe(&servers[A], false);
	servers[B].off = true;
	host_boot(X, AB);
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(0, servers[A].list.pool);
	servers[B].off = false;
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(ABC, MEMBERS(X));
	EXPECT_EQ(BIT(A), LOSSES(X));
}

TEST_F(pool, any_host_finishes_a_change)
{
	begin(X, D, YONDER_INTENT_ADD);
	host_boot(X, 0);
	EXPECT_EQ(0, servers[D].list.pool);
	host_boot(Y, BIT(C));
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(ABC | BIT(D), list_members(&servers[D].list));
	EXPECT_TRUE(yonder_view_is_agreed(&Y->view));
}

TEST_F(pool, a_newcomer_waits_for_every_member)
{
	begin(X, D, YONDER_INTENT_ADD);
	for (u32 server = A; server <= C; server++)
		X->cut[server] = true;
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(0, servers[D].list.pool);
}

TEST_F(pool, force_outranks_what_only_the_dead_server_knew)
{
	host_boot(Y, BIT(A));
	ASSERT_TRUE(model_settle());
	begin(X, C, YONDER_INTENT_REMOVE);
	servers[C].off = true;
	ASSERT_TRUE(carry_out(Y, C, YONDER_INTENT_FORCE));
	EXPECT_GT(le64_to_cpu(servers[A].list.epoch), le64_to_cpu(servers[C].list.epoch));
}

TEST_F(pool, a_removal_outlasts_a_seed)
{
	ASSERT_TRUE(carry_out(X, C, YONDER_INTENT_REMOVE));
	server_wipe(&servers[C], false);
	host_boot(X, ABC);
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(AB, MEMBERS(X));
	EXPECT_EQ(NULL, host_slot(X, C));
	ASSERT_TRUE(carry_out(X, C, YONDER_INTENT_ADD));
	EXPECT_EQ(ABC, MEMBERS(X));
}

TEST_F(pool, two_dead_servers_go_one_at_a_time)
{
	servers[A].off = true;
	servers[B].off = true;
	ASSERT_TRUE(carry_out(X, A, YONDER_INTENT_FORCE));
	ASSERT_TRUE(carry_out(X, B, YONDER_INTENT_FORCE));
	EXPECT_EQ(BIT(C), list_members(&servers[C].list));
	EXPECT_EQ(AB, list_losses(&servers[C].list));

	servers[A].off = false;
	host_intend(X, A, YONDER_INTENT_ADD);
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(YONDER_STANDING_EXPELLED, STANDING(X, A));
}

TEST_F(pool, a_newcomer_outlasts_all_the_members_that_it_was_joining)
{
	host_boot(Y, ABC);
	ASSERT_TRUE(model_settle());
	begin(X, D, YONDER_INTENT_ADD);
	while (MEMBERS(Y) == ABC) {
		host_hear_all(Y);
		ASSERT_TRUE(host_choose(Y));
		host_act(Y, false);
	}
	for (u32 server = A; server <= C; server++)
		servers[server].off = true;
	ASSERT_TRUE(model_settle());
	ASSERT_EQ(0, servers[D].list.pool);

	for (u32 server = A; server <= C; server++)
		host_intend(X, server, YONDER_INTENT_FORCE);
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(BIT(D), MEMBERS(X));
	EXPECT_EQ(BIT(D), MEMBERS(Y));
	EXPECT_TRUE(yonder_view_is_agreed(&Y->view));
}

TEST_F(pool, empty_servers_are_taken_back_from_a_pool_of_their_own)
{
	server_wipe(&servers[A], false);
	server_wipe(&servers[C], false);
	host_boot(Y, BIT(A) | BIT(C));
	ASSERT_TRUE(host_settle(Y));
	ASSERT_EQ(BIT(A) | BIT(C), MEMBERS(Y));
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(ABC, MEMBERS(Y));
	EXPECT_TRUE(yonder_view_is_agreed(&Y->view));
	EXPECT_EQ(BIT(A), LOSSES(Y));
}

/* Y has lost sight of B and C, and makes a pool with an object on what was A. */
static bool make_second_pool(u32 seeds)
{
	server_wipe(&servers[A], false);
	host_boot(Y, seeds);
	for (u32 server = B; server <= C; server++)
		if (seeds & BIT(server))
			host_intend(Y, server, YONDER_INTENT_FORCE);
	if (!host_settle(Y))
		return false;
	servers[A].objects[2] = 3;
	return host_settle(Y) && model_settle();
}

TEST_F(pool, a_host_goes_over_to_a_pool_that_has_given_up_its_other_members)
{
	X->view.in_use = true;
	servers[B].off = true;
	servers[C].off = true;
	ASSERT_TRUE(make_second_pool(ABC));
	EXPECT_TRUE(yonder_view_is_agreed(&X->view));
	EXPECT_EQ(Y->view.list.stamp, X->view.list.stamp);
	EXPECT_EQ(AB, LOSSES(Y));
}

TEST_F(pool, a_host_goes_over_to_a_second_pool_once_nothing_is_left_of_its_own)
{
	X->view.in_use = true;
	servers[B].off = true;
	ASSERT_TRUE(make_second_pool(BIT(A)));
	EXPECT_EQ(YONDER_STANDING_FOREIGN, STANDING(X, A));

	/* B may yet come back with the list. */
	server_wipe(&servers[C], false);
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(YONDER_STANDING_FOREIGN, STANDING(X, A));

	host_intend(X, B, YONDER_INTENT_FORCE);
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(Y->view.list.stamp, X->view.list.stamp);
	EXPECT_EQ(AB, LOSSES(Y));
}

TEST_F(pool, a_running_host_that_missed_an_add_is_brought_back)
{
	host_boot(X, BIT(D));
	host_boot(Y, BIT(D));
	server_wipe(&servers[C], false);
	ASSERT_TRUE(model_settle());
	servers[D].objects[0] = 3;
	ASSERT_TRUE(model_settle());
	ASSERT_TRUE(carry_out(X, C, YONDER_INTENT_ADD));
	server_wipe(&servers[D], false);
	ASSERT_TRUE(host_settle(Y));
	ASSERT_NE(X->view.list.pool, Y->view.list.pool);

	ASSERT_TRUE(model_settle());
	EXPECT_EQ(BIT(C) | BIT(D), MEMBERS(Y));
	EXPECT_EQ(Y->view.list.stamp, X->view.list.stamp);
	EXPECT_EQ(BIT(D), LOSSES(Y));
}

TEST_F(pool, two_pools_are_never_mixed)
{
	host_boot(Y, BIT(D));
	ASSERT_TRUE(model_settle());
	servers[D].objects[0] = 3;
	ASSERT_TRUE(model_settle());

	/* C holds nothing, but its pool would miss it. */
	host_intend(Y, C, YONDER_INTENT_ADD);
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(YONDER_STANDING_FOREIGN, STANDING(Y, C));

	/* The first seed decides, whichever answers first. */
	host_boot(Y, BIT(A) | BIT(D));
	host_hear(Y, D);
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(ABC, MEMBERS(Y));
	EXPECT_EQ(YONDER_STANDING_FOREIGN, STANDING(Y, D));
	EXPECT_FALSE(yonder_view_is_agreed(&Y->view));
}

TEST_F(pool, a_replaced_store_returns_unless_a_name_is_taken)
{
	struct server old = servers[A];

	server_wipe(&servers[A], false);
	ASSERT_TRUE(model_settle());
	servers[B].objects[0] = 3;
	servers[A] = old;
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(YONDER_STANDING_CLASHING, STANDING(X, A));
	EXPECT_EQ(BIT(A), LOSSES(X));

	servers[B].objects[0] = 0;
	ASSERT_TRUE(model_settle());
	EXPECT_TRUE(yonder_view_is_agreed(&X->view));
	EXPECT_EQ(0, LOSSES(X));
}

TEST_F(pool, stores_return_though_all_were_replaced)
{
	struct server old[SERVERS];

	memcpy(old, servers, sizeof(old));
	for (u32 server = A; server <= C; server++)
		server_wipe(&servers[server], false);
	ASSERT_TRUE(model_settle());
	ASSERT_EQ(AB, LOSSES(X));
	servers[C].objects[2] = 3;
	for (u32 server = A; server <= B; server++) {
		servers[server] = old[server];
		ASSERT_TRUE(model_settle());
		EXPECT_TRUE(yonder_view_is_agreed(&X->view));
	}
	EXPECT_EQ(0, LOSSES(X));
}

TEST_F(pool, a_host_that_kept_running_tells_a_new_pool_of_the_loss)
{
	X->view.in_use = true;
	for (u32 server = A; server <= C; server++)
		server_wipe(&servers[server], false);
	host_boot(Y, ABC);
	ASSERT_TRUE(host_settle(Y));
	servers[C].objects[0] = 3;
	ASSERT_TRUE(host_settle(Y));
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(AB, LOSSES(Y));
}

TEST_F(pool, a_name_that_is_created_while_a_store_joins_is_seen)
{
	servers[D].objects[2] = 3;
	begin(X, D, YONDER_INTENT_ADD);
	servers[C].objects[2] = 4;
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(YONDER_STANDING_CLASHING, STANDING(X, D));
}

TEST_F(pool, a_seed_gives_way_to_the_address_at_which_its_member_answers)
{
	servers[D] = servers[A];
	servers[A].off = true;
	host_boot(X, BIT(A) | BIT(D));
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(NULL, host_slot(X, A));
	EXPECT_TRUE(yonder_view_is_agreed(&X->view));
}

TEST_F(pool, a_power_cut_of_all_is_a_loss_until_it_is_accepted)
{
	for (u32 server = A; server <= C; server++)
		server_wipe(&servers[server], true);
	for (u32 boot = 0; boot < 2; boot++) {
		host_boot(X, BIT(B));
		host_boot(Y, ABC);
		ASSERT_TRUE(model_settle());
		EXPECT_TRUE(yonder_view_is_agreed(&X->view));
		EXPECT_EQ(AB, LOSSES(X));
	}
	Y->view.accept_loss = true;
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(0, LOSSES(X));
}

TEST_F(pool, a_full_list_forgets_replacements_first)
{
	ASSERT_TRUE(carry_out(X, C, YONDER_INTENT_REMOVE));
	for (u32 i = 0; i < 2 * YONDER_MEMBER_ENTRIES; i++) {
		server_wipe(&servers[A], false);
		ASSERT_TRUE(model_settle());
	}
	host_boot(X, ABC);
	ASSERT_TRUE(model_settle());
	EXPECT_EQ(AB, MEMBERS(X));
	EXPECT_EQ(BIT(A), LOSSES(X));
}

/* Random histories. */

#define EVENTS	600

/* A name that a host has reserved everywhere, with an object at @home that is not committed. */
struct creation {
	u64 id;
	u64 roll[SERVERS];
	u32 name;
	u32 home;
};

static struct creation creations[HOSTS];
/* A bit for each server that was lost with an object whose creation had succeeded. */
static u32 lost;
/* A bit for each that an operator has switched off for good. */
static u32 doomed;
static u32 created;

static bool reaches(struct host *host, u32 server)
{
	struct yonder_view_slot *slot = host_slot(host, server);

	return slot && slot->up && !yonder_view_is_applicant(&host->view, slot);
}

static void give_up(struct creation *new)
{
	if (new->id && servers[new->home].objects[new->name] == new->id)
		servers[new->home].objects[new->name] = 0;
	new->id = 0;
}

static bool is_pending(u64 id)
{
	for (u32 i = 0; i < HOSTS; i++)
		if (creations[i].id == id)
			return true;
	return false;
}

static bool takes_data(struct host *host, u32 server)
{
	return reaches(host, server) && STANDING(host, server) == YONDER_STANDING_JOINED &&
	       yonder_list_member(&servers[server].list, servers[server].id);
}

static void begin_creation(struct host *host, struct creation *new)
{
	*new = (struct creation){ .name = below(NAMES), .home = below(SERVERS) };
	host_hear_all(host);
	for (u32 server = 0; server < SERVERS; server++) {
		if (!reaches(host, server))
			continue;
		if (servers[server].objects[new->name])
			return;
		new->roll[server] = servers[server].id;
	}
	if (!takes_data(host, new->home))
		return;
	new->id = get_random_u64();
	servers[new->home].objects[new->name] = new->id;
}

/* As yonder_members_confirm() and the RECHECKs do. Returns whether the name has two meanings. */
static bool end_creation(struct host *host, struct creation *new)
{
	bool ok, twice = false;

	host_act(host, false);
	host_hear_all(host);
	if (host_choose(host))
		return false;
	ok = yonder_view_is_agreed(&host->view);
	for (u32 server = 0; server < SERVERS; server++) {
		u64 other = servers[server].objects[new->name];

		ok &= new->roll[server] == (reaches(host, server) ? servers[server].id : 0);
		twice |= other && !is_pending(other) && !(doomed & BIT(server));
	}
	if (!ok) {
		give_up(new);
		return false;
	}
	new->id = 0;
	created++;
	return twice;
}

static bool has_committed(u32 server)
{
	for (u32 name = 0; name < NAMES; name++)
		if (servers[server].objects[name] && !is_pending(servers[server].objects[name]))
			return true;
	return false;
}

/* One server always lives, or a host could be left with no way to find the pool. */
static void doom(u32 server)
{
	if (server == A || doomed & BIT(server))
		return;
	doomed |= BIT(server);
	servers[server].off = true;
}

static void operate(struct host *host, u32 server)
{
	struct yonder_view_slot *slot = host_slot(host, server);

	if (doomed & BIT(server))
		host_intend(host, server, YONDER_INTENT_FORCE);
	else if (slot && slot->intent)
		slot->intent = YONDER_INTENT_NONE;
	else if (!slot && yonder_list_count_members(&host->view.list))
		host_intend(host, server, YONDER_INTENT_ADD);
	else if (server != A)
		host_intend(host, server, YONDER_INTENT_REMOVE);
}

static void mishap(struct host *host, u32 server)
{
	switch (below(8)) {
	case 0:
		host->cut[server] = true;
		break;
	case 1:
		give_up(&creations[host - hosts]);
		host_boot(host, BIT(A) | (below(BIT(SERVERS)) & ~doomed));
		break;
	case 2:
		if (doomed & BIT(server))
			break;
		if (has_committed(server))
			lost |= BIT(server);
		server_wipe(&servers[server], true);
		break;
	case 3:
		if (!below(4))
			doom(server);
		break;
	default:
		memset(host->cut, 0, sizeof(host->cut));
	}
}

static void drop(struct host *host, u32 server)
{
	u64 *object = &servers[server].objects[below(NAMES)];

	if (reaches(host, server) && !is_pending(*object))
		*object = 0;
}

static void take_turn(struct host *host)
{
	if (one_in(3))
		host_hear(host, below(SERVERS));
	else if (host->step.action != YONDER_VIEW_DONE)
		host_act(host, one_in(20));
	else
		host_choose(host);
}

/* Returns what is wrong, or NULL. */
static const char *run_event(void)
{
	struct host *host = &hosts[below(HOSTS)];
	struct creation *new = &creations[host - hosts];
	u32 server = below(SERVERS), kind = below(100);

	if (kind < 75)
		take_turn(host);
	else if (kind < 88 && !new->id)
		begin_creation(host, new);
	else if (kind < 88)
		return end_creation(host, new) ? "a name has two meanings" : NULL;
	else if (kind < 92)
		drop(host, server);
	else if (kind < 96 && host->step.action == YONDER_VIEW_DONE)
		operate(host, server);
	else if (kind >= 96)
		mishap(host, server);
	return NULL;
}

/* With the links mended and the dead given up, all must agree on a list that misses nothing. */
static const char *check_end(void)
{
	const struct yonder_wire_members *list = &servers[A].list;

	for (struct host *host = hosts; host < hosts + HOSTS; host++) {
		give_up(&creations[host - hosts]);
		memset(host->cut, 0, sizeof(host->cut));
		for (u32 server = 0; server < SERVERS; server++)
			host_intend(host, server, YONDER_INTENT_NONE);
	}
	for (u32 round = 0; round < SERVERS; round++) {
		if (!model_settle())
			return "the hosts do not settle";
		for (u32 i = 0; i < HOSTS * SERVERS; i++)
			if (doomed & BIT(i % SERVERS))
				host_intend(&hosts[i / SERVERS], i % SERVERS, YONDER_INTENT_FORCE);
	}
	for (struct host *host = hosts; host < hosts + HOSTS; host++)
		if (!yonder_view_is_agreed(&host->view) ||
		    host->view.list.stamp != list->stamp)
			return "the hosts do not agree";
	for (u32 server = 0; server < SERVERS; server++)
		if (!(doomed & BIT(server)) && has_committed(server) &&
		    !yonder_list_member(list, servers[server].id))
			return "a server with objects is no member";
	return lost & ~list_losses(list) ? "a loss is not recorded" : NULL;
}

static const char *run_history(u64 seed)
{
	const char *fault = NULL;

	model_reset(seed);
	memset(creations, 0, sizeof(creations));
	lost = 0;
	doomed = 0;
	for (struct host *host = hosts; host < hosts + HOSTS; host++)
		host_boot(host, BIT(A) | below(BIT(SERVERS)));
	/* Hosts with different seeds race to found the pool. */
	for (u32 i = 0; i < EVENTS / 4; i++)
		take_turn(&hosts[below(HOSTS)]);
	fault = check_end();
	for (u32 i = 0; i < EVENTS && !fault; i++)
		fault = run_event();
	return fault ?: check_end();
}

TEST_F_TIMEOUT(pool, random_histories, 1800)
{
	u64 seeds = getenv("YONDER_SOAK") ? 100000 : 2000;

	for (u64 seed = 1; seed <= seeds; seed++) {
		const char *fault = run_history(seed);

		if (fault)
			model_print();
		EXPECT_EQ(NULL, fault) TH_LOG("seed %llu: %s", seed, fault);
	}
	EXPECT_GT(created, seeds);
}

TEST_HARNESS_MAIN
