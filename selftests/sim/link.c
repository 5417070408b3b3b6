// SPDX-License-Identifier: GPL-2.0-only
/* A connection's life: heartbeats, and the ways in which it ends. */
#include <linux/minmax.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>

#include "link.h"
#include "server.h"

static LIST_HEAD(links);
static bool any_ended;

u64 link_open_at(const struct link *link)
{
	return max3(now, link->host->frozen_until, link->host->cut_until[link->server]);
}

bool link_carry(struct link *link, u64 deadline)
{
	fiber_sleep(any_delay());
	while (!link->failed && (link->dropped || link_open_at(link) > now))
		if (!fiber_wait(&link->host->changed,
				link->dropped ? deadline : min(deadline, link_open_at(link))))
			return false;
	return !link->failed;
}

static void beat(struct event *event)
{
	struct link *link = container_of(event, struct link, beat);
	bool running = link->host->frozen_until <= now;

	if (link_open_at(link) == now && !link->failed && !link->dropped) {
		if (link->face.valid_until <= now)
			fibers_wake(&link->host->changed);
		link->heard = now;
		link->face.valid_until = now + config.term;
		home_heard(link);
	}
	if (now > link->heard + config.term + config.term / 4)
		server_drop(link, "its heartbeats stopped");
	if (running && now > link->heard + 2 * config.term)
		link_fail(link, "no answer to its heartbeats");
	if (!link->failed || !link->dropped)
		event_set(event, now + config.term / 4);
}

static void hang_up(struct event *event)
{
	struct link *link = container_of(event, struct link, hang_up);

	if (link_open_at(link) > now)
		return;
	link_fail(link, "the server hung up");
	server_drop(link, "the client hung up");
}

struct link *link_create(struct host *host, u32 server, u64 id)
{
	struct link *link = must_alloc(1, sizeof(*link));

	link->face = (struct yonder_link){ id, now + config.term, config.lanes };
	link->host = host;
	link->id = id;
	link->server = server;
	link->heard = now;
	link->beat.run = beat;
	link->hang_up.run = hang_up;
	for (u32 i = 0; i < config.lanes; i++)
		lane_init(&link->lanes[i], link, i);
	list_add_tail(&link->node, &links);
	event_set(&link->beat, now + below(config.term / 4));
	trace("h%u>s%u #%llx connects", host->nr, server, id);
	return link;
}

static void settle(struct host *host)
{
	struct link *link;

	list_for_each_entry(link, &links, node)
		if (link->host == host && link->failed && !link->fenced)
			return;
	clients_settle(host);
}

void link_fail(struct link *link, const char *why)
{
	if (link->failed)
		return;
	trace("h%u>s%u #%llx fails: %s", link->host->nr, link->server, link->id, why);
	link->failed = true;
	link->face.valid_until = 0;
	link->host->links_failed++;
	any_ended = true;
	for (u32 i = 0; i < config.lanes; i++)
		lane_fail(&link->lanes[i]);
	if (!link->dropped)
		event_set(&link->hang_up, now + spread(NSEC_PER_USEC, config.term));
	fibers_wake(&link->host->changed);
}

void link_let_go(struct link *link)
{
	link->host->links_lost++;
	ASAN_POISON_MEMORY_REGION(&link->face, sizeof(link->face));
}

void link_sever(struct link *link)
{
	if (link->severed)
		return;
	trace("h%u>s%u #%llx is severed", link->host->nr, link->server, link->id);
	link->severed = true;
	any_ended = true;
	for (u32 i = 0; i < config.lanes; i++)
		lane_sever(&link->lanes[i]);
	event_set(&link->hang_up, now + spread(NSEC_PER_USEC, config.term));
}

void link_fenced(struct link *link)
{
	trace("h%u>s%u #%llx is fenced", link->host->nr, link->server, link->id);
	link->fenced = true;
	tally.fences++;
	settle(link->host);
}

struct link *link_latest(u32 host, u32 server)
{
	struct link *link;

	list_for_each_entry_reverse(link, &links, node)
		if (link->host->nr == host && link->server == server)
			return link;
	return NULL;
}

void link_excuse_stale_key(const struct link *link, u64 addr)
{
	const struct link *home = link->host->links[HOME];

	if (!link->failed && home && home->session)
		fail("h%u used %#llx, which is revoked or out of bounds", link->host->nr, addr);
}

static bool is_sound(const struct link *link)
{
	return !link->dropped && !link->severed && link_open_at(link) == now &&
	       now <= link->heard + config.term / 2;
}

/* Whether none is about to end, or is still being fenced. */
bool links_are_calm(void)
{
	struct link *link;

	list_for_each_entry(link, &links, node)
		if (link->failed ? !link->fenced : !is_sound(link))
			return false;
	return true;
}

bool links_have_ended(void)
{
	return any_ended;
}

void links_destroy(void)
{
	struct link *link, *next;

	list_for_each_entry(link, &links, node) {
		link_sever(link);
		link_fail(link, "the end");
	}
	list_for_each_entry_safe(link, next, &links, node) {
		event_cancel(&link->beat);
		event_cancel(&link->hang_up);
		list_del(&link->node);
		free(link->redo);
		free(link);
	}
	any_ended = false;
	memory_forget_all();
}
