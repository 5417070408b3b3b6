// SPDX-License-Identifier: GPL-2.0-only
/* What goes wrong with hosts and their connections, and when. */
#include <linux/minmax.h>

#include "link.h"
#include "server.h"

static u32 faults_left;
static bool struck;

void faults_reset(void)
{
	struck = false;
}

void faults_start(void)
{
	faults_left = config.faults;
}

void faults_stop(void)
{
	faults_left = 0;
}

bool faults_struck(void)
{
	return struck;
}

bool timeouts_are_excused(void)
{
	return struck && config.io_timeout < patient_timeout();
}

/* Until a moment that is often close to the time-out, on either side. */
static u64 outage_end(void)
{
	u64 term = config.term;

	return now + one_of(spread(term / 64, term), between(term / 2, 2 * term), 3 * term,
			    4 * term);
}

static void kill_host(struct host *host)
{
	trace("FAULT: h%u dies", host->nr);
	tally.kills++;
	host->dead = true;
	for (u32 i = 0; i < config.servers; i++) {
		host->cut_until[i] = NEVER;
		if (host->links[i])
			link_fail(host->links[i], "its host died");
	}
	fibers_wake(&host->changed);
	host_replace(host);
}

/* A NIC goes on while its host's CPUs are frozen. A stopped virtual machine's does not. */
static void freeze_host(struct host *host)
{
	bool nic_too = !one_in(3);

	host->frozen_until = max(host->frozen_until, outage_end());
	trace("FAULT: h%u freezes until %llu%s", host->nr, host->frozen_until,
	      nic_too ? ", with its NIC" : "");
	tally.freezes++;
	for (u32 i = 0; nic_too && i < config.servers; i++)
		if (host->links[i])
			host->links[i]->stalled_until = host->frozen_until;
}

static void cut_off(struct host *host, u32 server)
{
	bool from_all = one_in(3), congested = one_in(2);
	u64 until = outage_end();

	tally.cuts++;
	for (u32 i = 0; i < config.servers; i++) {
		if (from_all || i == server) {
			trace("FAULT: h%u is cut off from s%u until %llu", host->nr, i, until);
			host->cut_until[i] = max(host->cut_until[i], until);
		} else if (congested && host->links[i]) {
			trace("FAULT: h%u's verbs to s%u wait as long", host->nr, i);
			host->links[i]->stalled_until = until;
		}
	}
}

static void break_link(struct link *link)
{
	tally.breaks++;
	if (one_in(3))
		server_drop(link, "FAULT: an error at the server");
	else
		link_fail(link, "FAULT: an error at the client");
}

void fault_point(enum fault_site site, struct host *host, struct link *link)
{
	if (!faults_left || !host || host->dead || !one_in(config.fault_odds[site]))
		return;
	if (!link || one_in(4))
		link = host->links[below(config.servers)];
	if (!link)
		return;
	faults_left--;
	struck = true;
	switch (below(7)) {
	case 0:
		kill_host(host);
		break;
	case 1:
	case 2:
		freeze_host(host);
		break;
	case 3:
		cut_off(host, link->server);
		break;
	case 4:
		/* The client goes on believing in its leases. */
		cut_off(host, link->server);
		server_drop(link, "FAULT: an error at the server");
		break;
	default:
		break_link(link);
	}
}
