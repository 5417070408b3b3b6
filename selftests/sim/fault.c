// SPDX-License-Identifier: GPL-2.0-only
/* What goes wrong with hosts, servers and the paths between them, and when. */
#include "world.h"

static struct {
	u32 left;
	bool disturbed;
	bool over;
	u64 outages_end;
	u32 restarting;		/* a bit for each server */
	u32 gone;		/* likewise */
	u32 emptied;		/* likewise */
	u32 losses;
	bool list_lost;
} faults;

void faults_init(void)
{
	memset(&faults, 0, sizeof(faults));
}

void faults_start(void)
{
	faults.left = config.faults;
}

/* A connection that is doomed has ended within a fence time or two. */
void faults_end(void)
{
	faults.left = 0;
	while (faults.restarting)
		fiber_sleep(config.term / 2);
	if (faults.disturbed)
		fiber_sleep(max(faults.outages_end, now) - now + 3 * config.term);
	faults.over = true;
}

bool disturbed(void)
{
	return faults.disturbed;
}

void note_disturbance(void)
{
	faults.disturbed = true;
}

u32 servers_gone(void)
{
	return faults.gone;
}

u32 stores_lost(void)
{
	return faults.losses;
}

bool list_may_be_lost(void)
{
	return faults.list_lost;
}

bool timeouts_are_excused(void)
{
	return faults.disturbed &&
	       (config.io_timeout < patient_timeout() || faults.gone || sees_a_second_pool());
}

void apply_timeout(void)
{
	bool stormy = faults.disturbed && !faults.over;

	module_set_timeout(stormy ? config.io_timeout : patient_timeout());
}

/* Often close to the time-out, on either side. */
static u64 draw_outage(void)
{
	u64 term = config.term;
	u64 ns = one_of(spread(term / 64, term), between(term / 2, 2 * term), 3 * term, 4 * term);

	faults.outages_end = max(faults.outages_end, now + ns);
	return ns;
}

static void stall_verbs(struct host *host, u32 server, u64 until)
{
	struct qp *qp;

	for_each_qp(qp)
		if (qp->host == host && qp->server == server && qp->is_lane)
			qp->stalled_until = max(qp->stalled_until, until);
}

/* A NIC goes on while its host's CPUs are frozen. A stopped virtual machine's does not. */
static void freeze_host(struct host *host)
{
	bool nic_too = !one_in(3), paused = one_in(4) && host->machine.frozen_until <= now;
	u64 ns = draw_outage();

	trace("FAULT: h%u %s for %llu ms%s", host->nr, paused ? "is paused" : "freezes",
	      ns / NSEC_PER_MSEC, nic_too ? ", with its NIC" : "");
	tally_add(host_freezes, !paused);
	tally_add(host_pauses, paused);
	machine_freeze(&host->machine, ns, paused);
	for (u32 server = 0; nic_too && server < SERVERS_MAX; server++)
		stall_verbs(host, server, now + ns);
}

static void cut_off(struct host *host, u32 server)
{
	static const char *const ways[] = { "to", "from", "to and from" };
	bool from_all = one_in(3), congested = one_in(2);
	u32 way = one_of(TO_SERVER, TO_HOST, DIRECTIONS, DIRECTIONS);
	u64 until = now + draw_outage();

	tally_add(one_way_cuts, way != DIRECTIONS);
	tally_add(cuts_of_one_pair, !from_all);
	tally_add(cuts_from_all, from_all);
	for (u32 i = 0; i < config.servers + config.spares; i++) {
		if (from_all || i == server) {
			trace("FAULT: h%u is cut off %s s%u for %llu ms", host->nr, ways[way], i,
			      (until - now) / NSEC_PER_MSEC);
			if (way != TO_HOST)
				path_block(host, i, TO_SERVER, until);
			if (way != TO_SERVER)
				path_block(host, i, TO_HOST, until);
		} else if (congested) {
			trace("FAULT: h%u's verbs to s%u wait as long", host->nr, i);
			stall_verbs(host, i, until);
		}
	}
}

static void break_connection(struct host *host, u32 server, bool at_server)
{
	struct qp *qp, *picked = NULL;
	u32 seen = 0;

	for_each_qp(qp)
		if (qp->host == host && qp->server == server && qp->local && qp->remote &&
		    !qp->severed && one_in(++seen))
			picked = qp;
	if (!picked)
		return;
	trace("FAULT: h%u>s%u#%u has an error at the %s", host->nr, server, picked->nr,
	      at_server ? "server" : "host");
	tally(breaks);
	if (at_server)
		sim_server_break(picked);
	else
		verbs_break(picked->local);
}

static void strike_host(struct host *host, u32 server)
{
	switch (below(7)) {
	case 0:
		trace("FAULT: h%u dies", host->nr);
		tally(host_deaths);
		host_replace(world_host_of(host));
		break;
	case 1:
	case 2:
		freeze_host(host);
		break;
	case 3:
		cut_off(host, server);
		break;
	case 4:
		/* The host goes on believing in its leases. */
		cut_off(host, server);
		break_connection(host, server, true);
		break;
	default:
		break_connection(host, server, one_in(3));
	}
}

static void restart_main(void *arg)
{
	u32 nr = (uintptr_t)arg;

	do {
		fiber_sleep(one_in(3) ? any_delay() : draw_outage());
	} while (sim_server_machine(nr));
	if (!(faults.gone & BIT(nr))) {
		trace("s%u starts again", nr);
		sim_server_start(nr, &config.options[nr]);
	}
	faults.restarting &= ~BIT(nr);
}

static void restart_later(u32 nr)
{
	if (!(faults.restarting & BIT(nr)))
		fiber_start(NULL, restart_main, (void *)(uintptr_t)nr, "restart");
	faults.restarting |= BIT(nr);
}

void restart_server(u32 nr, bool drain)
{
	if (!sim_server_machine(nr) || faults.restarting & BIT(nr))
		return;
	trace("s%u is told to stop%s", nr, drain ? ", once it is drained" : "");
	faults.disturbed = true;
	tally(clean_restarts);
	sim_server_stop(nr, drain);
	restart_later(nr);
}

/* Server 0 always comes back, so that a pool remains. */
static void kill_server(u32 nr)
{
	bool loss = one_in(config.loss_odds), for_good = loss && nr && one_in(3);

	trace("FAULT: s%u dies%s", nr, for_good ? " for good" : loss ? " with its store" : "");
	tally_add(server_deaths, !loss);
	tally_add(stores_lost, loss);
	tally_add(servers_gone, for_good);
	sim_server_kill(nr, loss || one_in(4));
	if (loss) {
		faults.losses++;
		faults.emptied |= BIT(nr);
		if (faults.losses >= config.servers || !(stored_members() & ~faults.emptied))
			faults.list_lost = true;
		names_lose(nr);
		sim_store_erase(nr);
	}
	if (for_good)
		faults.gone |= BIT(nr);
	restart_later(nr);
}

static void freeze_server(u32 nr)
{
	u64 ns = draw_outage();

	trace("FAULT: s%u freezes for %llu ms", nr, ns / NSEC_PER_MSEC);
	tally(server_freezes);
	machine_freeze(sim_server_machine(nr), ns, false);
}

void fault_point(enum fault_site site, struct host *host, u32 server)
{
	bool at_server;

	if (!faults.left || !one_in(config.fault_odds[site]))
		return;
	at_server = site == AT_STORE || one_in(config.server_fault_odds);
	if (site != AT_STORE && (server == SERVERS_MAX || one_in(4)))
		server = below(config.servers + config.spares);
	/* What one host asks for often matters to another. */
	if ((site == AT_REQUEST || site == AT_RARE_REQUEST) && one_in(3))
		host = &pick_host()->net;
	if (at_server ? !sim_server_machine(server) : host->machine.dead)
		return;
	faults.left--;
	faults.disturbed = true;
	tally_add(deaths_amid_a_change_of_the_store, site == AT_STORE);
	if (!at_server)
		strike_host(host, server);
	else if (site != AT_STORE && one_in(4))
		freeze_server(server);
	else
		kill_server(server);
}
