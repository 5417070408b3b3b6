// SPDX-License-Identifier: GPL-2.0-only
/* Drives yonderd's lease table as yonderd does. */
#include <stdlib.h>

#include "pool.h"
#include "server.h"

struct relay {
	struct link *via;
	u32 victim;
};

struct lease_table leases;
LIST_HEAD(sessions);

static struct event timer;

/* Client ids are never zero. */
static u64 client_id(const struct host *host)
{
	return host->nr + 1;
}

void home_run(bool progress)
{
	struct session *session;

	event_set(&timer, lease_poll(&leases, now));
	if (progress)
		list_for_each_entry(session, &sessions, node)
			fibers_wake(&session->link->host->changed);
}

static void time_up(struct event *event)
{
	home_run(true);
}

static const u8 *keep_bound(u8 *room, const u8 *key, u32 len)
{
	return len ? memcpy(room, key, len) : NULL;
}

static bool loses_cache(const struct lease_holder *holder)
{
	for (u32 i = 0; i < leases.spans; i++)
		if (holder->cells[i].held >= YONDER_LEASE_READ &&
		    holder->cells[i].next != holder->cells[i].held)
			return true;
	return false;
}

static void notify(struct lease_holder *holder, enum yonder_wire_notice_op op,
		   const struct lease_range *range, enum yonder_lease_mode mode)
{
	struct session *session = holder->owner;

	if (loses_cache(holder))
		fault_point(AT_RECALL, session->link->host, session->link);
	session->notice = op;
	session->mode = mode;
	session->range = !range ? (struct yonder_range){} : (struct yonder_range){
		.from = keep_bound(session->bounds[0], range->from, range->from_len),
		.to = keep_bound(session->bounds[1], range->to, range->to_len),
		.from_len = range->from_len,
		.to_len = range->to_len,
	};
	fibers_wake(&session->link->host->changed);
}

static bool relay_fence(const struct relay *relay)
{
	struct host *host = relay->via->host;

	if (!link_carry(relay->via, NEVER))
		return false;
	for (u32 server = HOME + 1; server < config.servers; server++) {
		struct link *victim;

		if (!host->links[server] || !link_carry(host->links[server], NEVER))
			return false;
		victim = link_latest(relay->victim, server);
		if (victim && victim->host != host)
			server_fence(victim, "the home says so");
	}
	return link_carry(relay->via, NEVER);
}

static void relay_main(void *relay)
{
	bool done = relay_fence(relay);

	free(relay);
	lease_fenced(&leases, done, now);
	home_run(true);
}

static bool fence_everywhere(struct lease_table *table, struct lease_holder *via, u64 client)
{
	struct session *session = via->owner;
	struct relay *relay;

	if (config.servers == 1)
		return true;
	relay = must_alloc(1, sizeof(*relay));
	*relay = (struct relay){ session->link, client - 1 };
	fiber_start(relay_main, relay, "relay");
	return false;
}

static const struct lease_ops lease_ops = { notify, fence_everywhere };

void home_create(void)
{
	struct lease_times times;

	times.quiet = spread(config.term / 4, config.rests ? config.term : 8 * config.term);
	times.idle = times.quiet * spread(2, 60);
	times.retry = config.term / 4;
	lease_table_init(&leases, &lease_ops, &times, config.policy);
	timer.run = time_up;
}

static void session_destroy(struct session *session)
{
	session->link->session = NULL;
	list_del(&session->node);
	free(session);
}

void home_destroy(void)
{
	struct session *session, *next;

	list_for_each_entry_safe(session, next, &sessions, node)
		session_destroy(session);
	event_cancel(&timer);
	lease_table_destroy(&leases);
}

void home_open(struct link *link, bool clean)
{
	struct session *session = must_alloc(1, sizeof(*session));

	session->link = link;
	session->holder = lease_join(&leases, session, client_id(link->host), "sim", clean);
	link->session = session;
	list_add_tail(&session->node, &sessions);
	home_run(true);
}

void home_heard(struct link *link)
{
	u32 activity = link->session ? object_activity(link->host->object) : 0;

	if (!activity)
		return;
	lease_touch(&leases, link->session->holder, activity & YONDER_WIRE_WRITING, now);
	home_run(false);
}

void home_acked(struct link *link, bool unclean)
{
	link->session->notice = 0;
	if (lease_acked(&leases, link->session->holder, unclean))
		fail("the lease table is out of memory");
	home_run(true);
}

void home_lost(struct link *link)
{
	if (!link->session)
		return;
	lease_lost(&leases, link->session->holder, link->heard + config.term);
	session_destroy(link->session);
	segments_reap();
	home_run(true);
}
