// SPDX-License-Identifier: GPL-2.0-only
/* The commands that operators give on every host, while the programs run. */
#include "admin/drain.h"
#include "cluster/sync.h"
#include "world.h"

/* An operator who sees no end of a drain interrupts it. */
#define STEPS_MAX	40

static u32 commands_left;
static bool accepted_loss;

void operators_start(void)
{
	commands_left = config.commands;
	accepted_loss = false;
}

bool operators_finished(void)
{
	return !commands_left;
}

bool loss_may_be_accepted(void)
{
	return accepted_loss;
}

static u32 any_server(void)
{
	return below(config.servers + config.spares);
}

static int report(const char *what, u32 server, int result, const char *why)
{
	trace("%s s%u: %s %s", what, server, result < 0 ? strerrorname_np(-result) : "done", why);
	sim_progress();
	return result;
}

static void use_object(const char *name)
{
	char why[YONDER_WHY_SIZE] = "";
	struct yonder_descriptor desc;
	struct sim_index *index;

	if (name_find(name, true, &desc) || desc.info.health != YONDER_HEALTH_OK)
		return;
	if (desc.info.kind == YONDER_KIND_REGION) {
		region_use(&desc);
		return;
	}
	index = sim_index_open(&desc, why);
	if (IS_ERR(index))
		return;
	fiber_sleep(spread(liberties.step, config.term / 4));
	sim_index_close(index);
}

static void give_name_command(void)
{
	const char *name = one_in(3) ? "b" : "a";
	struct yonder_descriptor desc;

	if (config.shares_region && !one_in(4)) {
		use_object(SHARED_REGION);
		return;
	}
	switch (below(10)) {
	case 0 ... 3:
		name_create(name, one_of(YONDER_KIND_INDEX, YONDER_KIND_REGION),
			    one_in(4) ? sim_server_address(below(config.servers)) : "");
		break;
	case 4 ... 5:
		name_drop(name);
		break;
	case 6:
		use_object(name);
		break;
	case 7:
		names_list(false);
		break;
	default:
		name_find(one_in(2) ? name : MAIN_INDEX, one_in(2), &desc);
	}
}

/* With a @size, only until the server lends that much. Zero if it got to the end. */
static int drain(u32 nr, u64 size)
{
	char why[YONDER_WHY_SIZE] = "";
	struct yonder_server *server = yonder_server_find(sim_server_address(nr), why);
	struct yonder_drain_ctx *ctx;
	int result = 1;

	if (IS_ERR(server))
		return report("draining", nr, PTR_ERR(server), why);
	trace("drains s%u to %llu", nr, size);
	ctx = yonder_drain_begin(server, size, why);
	yonder_server_put(server);
	if (IS_ERR(ctx))
		return report("draining", nr, PTR_ERR(ctx), why);
	for (u32 steps = 0; result > 0 && steps < STEPS_MAX && !current->killed; steps++) {
		result = yonder_drain_step(ctx, why);
		fiber_sleep(any_delay());
	}
	yonder_drain_end(ctx);
	tally_add(drains, !result && !size);
	tally_add(resizes, !result && size);
	return report("draining", nr, result > 0 ? -EINTR : result, why);
}

static void rebalance(void)
{
	struct yonder_rebalance progress = {};
	struct yonder_rebalance_ctx *ctx = yonder_rebalance_begin(progress.why);
	int result = IS_ERR(ctx) ? PTR_ERR(ctx) : 1;

	for (u32 steps = 0; result > 0 && steps < STEPS_MAX && !current->killed; steps++)
		result = yonder_rebalance_step(ctx, &progress);
	if (!IS_ERR(ctx))
		yonder_rebalance_end(ctx);
	tally_add(rebalances, !result);
	report("rebalancing from", 0, result, progress.why);
}

static void give_move_command(void)
{
	u32 nr = any_server();

	switch (below(6)) {
	case 0:
		rebalance();
		break;
	case 1:
		drain(nr, SZ_1M);
		break;
	default:
		/* A server that has been drained stays closed until it is told to lend again. */
		if (!drain(nr, 0))
			drain(nr, config.options[nr].size);
	}
}

static int remove_member(u32 nr, bool force)
{
	char why[YONDER_WHY_SIZE] = "";
	int error;

	note_disturbance();
	trace("removes s%u%s", nr, force ? " by force" : "");
	error = yonder_members_remove(sim_server_address(nr), force, why);
	tally_add(members_removed, !error && !force);
	tally_add(members_forced_out, !error && force);
	return report("removing", nr, error, why);
}

bool operator_give_up_servers(void)
{
	bool done = true;

	for (u32 nr = 0; nr < SERVERS_MAX; nr++)
		if (servers_gone() & BIT(nr) && remove_member(nr, true) != -ENOENT)
			done = false;
	return done;
}

static void give_member_command(void)
{
	char why[YONDER_WHY_SIZE] = "";
	u32 nr = any_server();
	int error;

	note_disturbance();
	if (one_in(5)) {
		restart_server(nr, one_in(2));
	} else if (one_in(6)) {
		trace("reboots its host");
		world_host_of(this_host())->leaving = true;
	} else if (stores_lost() && one_in(4)) {
		accepted_loss = true;
		tally_add(losses_accepted,
			  !report("accepting", 0, yonder_members_accept_loss(why), why));
	} else if (!(stored_members() & BIT(nr)) && !(servers_gone() & BIT(nr))) {
		trace("adds s%u", nr);
		error = report("adding", nr, yonder_members_add(sim_server_address(nr), why), why);
		tally_add(members_added, !error);
	} else if (nr && (one_in(4) || !drain(nr, 0))) {
		remove_member(nr, false);
	}
}

static void give_command(void)
{
	u32 pick = below(config.name_weight + config.move_weight + config.member_weight);

	running->killable = true;
	if (pick < config.name_weight)
		give_name_command();
	else if (pick < config.name_weight + config.move_weight)
		give_move_command();
	else
		give_member_command();
	running->killable = false;
	tally_add(commands_killed, current->killed);
	current->killed = false;
}

void operator_main(struct world_host *host)
{
	while (commands_left && !host->leaving) {
		fiber_sleep(spread(liberties.step, 1000 * liberties.step));
		if (!commands_left)
			break;
		commands_left--;
		apply_timeout();
		give_command();
	}
}
