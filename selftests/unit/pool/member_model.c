// SPDX-License-Identifier: GPL-2.0-only

#include <stdio.h>
#include <stdlib.h>
#include <hooks.h>
#include <linux/bits.h>
#include <linux/random.h>

#include "member_model.h"

#define SETTLE_ROUNDS	200

struct server servers[SERVERS];
struct host hosts[HOSTS];
u64 dice_state;

uint64_t shim_random(void)
{
	return dice();
}

void model_reset(u64 seed)
{
	dice_state = seed;
	for (u32 i = 0; i < HOSTS; i++) {
		host_boot(&hosts[i], 0);
		memset(hosts[i].cut, 0, sizeof(hosts[i].cut));
	}
	for (u32 i = 0; i < SERVERS; i++) {
		servers[i].off = false;
		server_wipe(&servers[i], false);
	}
}

u32 server_news(const struct server *server)
{
	u32 news = le32_to_cpu(server->list.stamp);

	for (u32 name = 0; name < NAMES; name++)
		if (server->objects[name])
			news |= YONDER_NEWS_HOLDS | YONDER_NEWS_HOME;
	return server->has_segments ? news | YONDER_NEWS_HOLDS : news;
}

void server_wipe(struct server *server, bool keep_list)
{
	server->id = get_random_u64();
	server->life++;
	server->has_segments = false;
	memset(server->objects, 0, sizeof(server->objects));
	if (!keep_list)
		memset(&server->list, 0, sizeof(server->list));
}

u32 slot_server(const struct yonder_view_slot *slot)
{
	return slot->addr.ip[0];
}

struct yonder_view_slot *host_slot(struct host *host, u32 server)
{
	struct yonder_view_slot *slot;
	unsigned int nr;

	yonder_for_each_slot(slot, nr, &host->view)
		if (slot_server(slot) == server)
			return slot;
	return NULL;
}

static struct yonder_view_slot *enlist(struct host *host, u32 server)
{
	struct yonder_view_slot **slot = host->view.slots;

	while (*slot)
		slot++;
	*slot = calloc(1, sizeof(**slot));
	if (!*slot)
		abort();
	(*slot)->addr.ip[0] = server;
	return *slot;
}

void host_boot(struct host *host, u32 seeds)
{
	for (u32 nr = 0; nr < YONDER_SERVERS_MAX; nr++)
		free(host->view.slots[nr]);
	memset(&host->view, 0, sizeof(host->view));
	host->step.action = YONDER_VIEW_DONE;
	for (u32 server = 0; server < SERVERS; server++)
		if (seeds & BIT(server))
			enlist(host, server)->seed = true;
}

void host_intend(struct host *host, u32 server, enum yonder_intent intent)
{
	struct yonder_view_slot *slot = host_slot(host, server);

	if (!slot && intent == YONDER_INTENT_ADD)
		slot = enlist(host, server);
	if (slot)
		slot->intent = intent;
}

static unsigned int slot_nr(const struct host *host, const struct yonder_view_slot *slot)
{
	unsigned int nr = 0;

	while (host->view.slots[nr] != slot)
		nr++;
	return nr;
}

static bool is_connected(const struct host *host, const struct yonder_view_slot *slot)
{
	u32 at = slot_server(slot);

	return slot->up && !host->cut[at] && !servers[at].off && host->life[at] == servers[at].life;
}

static void check_names(struct host *host, struct yonder_view_slot *newcomer)
{
	const u64 *objects = servers[slot_server(newcomer)].objects;
	const struct yonder_view_slot *slot;
	unsigned int nr;

	newcomer->clash[0] = '\0';
	yonder_for_each_slot(slot, nr, &host->view)
		for (u32 name = 0; name < NAMES && slot != newcomer && slot->up; name++)
			if (objects[name] && servers[slot_server(slot)].objects[name])
				newcomer->clash[0] = (char)('a' + name);
}

void host_hear(struct host *host, u32 server)
{
	struct yonder_view_slot *slot = host_slot(host, server);
	const struct server *real = &servers[server];

	if (!slot)
		return;
	slot->up = is_connected(host, slot);
	if (slot->up) {
		slot->news = server_news(real);
	} else if (!host->cut[server] && !real->off) {
		host->life[server] = real->life;
		slot->names_checked = false;
		yonder_view_hear(&host->view, slot_nr(host, slot), real->id, server_news(real),
				 &real->list);
		if (slot->clash[0])
			check_names(host, slot);
		slot->up = yonder_view_standing(&host->view, slot) < YONDER_STANDING_FOREIGN;
	}
}

void host_hear_all(struct host *host)
{
	for (u32 server = 0; server < SERVERS; server++)
		host_hear(host, server);
}

bool host_choose(struct host *host)
{
	yonder_view_next(&host->view, &host->step);
	return host->step.action != YONDER_VIEW_DONE;
}

static void print_list(const struct yonder_wire_members *list)
{
	const struct yonder_wire_member *entry;

	printf(" pool %04x epoch %llu stamp %08x:", (u16)le64_to_cpu(list->pool),
	       le64_to_cpu(list->epoch), le32_to_cpu(list->stamp));
	yonder_for_each_entry(entry, list)
		printf(" %c/%04x/%x", 'A' + entry->addr.ip[0], (u16)le64_to_cpu(entry->id),
		       le16_to_cpu(entry->flags));
	putchar('\n');
}

static bool store(struct host *host, u32 at, const struct yonder_wire_set_members *set)
{
	struct server *server = &servers[at];

	if (le32_to_cpu(set->news) != server_news(server))
		return false;
	/* The rules must never ask for what a server refuses. */
	if (!yonder_list_is_sound(&set->list) ||
	    yonder_list_refusal(&server->list, &set->list, server->id, server_news(server))) {
		print_list(&set->list);
		model_print();
		abort();
	}
	if (server->list.pool && server->list.pool != set->list.pool)
		host->life[at] = ++server->life;
	server->list = set->list;
	return true;
}

static void ask_server(struct host *host, enum yonder_view_action action, bool lose_reply)
{
	struct yonder_view_step *step = &host->step;
	struct yonder_view_slot *slot = host->view.slots[step->nr];
	const struct server *server = &servers[slot_server(slot)];

	if (!is_connected(host, slot) || action == YONDER_VIEW_DISCONNECT) {
		slot->up = false;
		return;
	}
	if (action == YONDER_VIEW_SET && store(host, slot_server(slot), &step->set) &&
	    !lose_reply)
		yonder_view_stored(&host->view, step);
	if (lose_reply) {
		slot->up = false;
		return;
	}
	slot->news = server_news(server);
	if (action == YONDER_VIEW_ASK)
		yonder_view_hear(&host->view, step->nr, server->id, slot->news, &server->list);
	if (action == YONDER_VIEW_CHECK_NAMES) {
		check_names(host, slot);
		slot->names_checked = !slot->clash[0];
	}
}

void host_act(struct host *host, bool lose_reply)
{
	enum yonder_view_action action = host->step.action;

	host->step.action = YONDER_VIEW_DONE;
	if (action == YONDER_VIEW_ADD_SLOT) {
		if (!host_slot(host, host->step.addr.ip[0]))
			enlist(host, host->step.addr.ip[0]);
	} else if (action == YONDER_VIEW_REMOVE_SLOT) {
		free(host->view.slots[host->step.nr]);
		host->view.slots[host->step.nr] = NULL;
	} else if (action != YONDER_VIEW_DONE) {
		ask_server(host, action, lose_reply);
	}
}

/* Whether it had anything to do. */
static bool host_round(struct host *host)
{
	__le32 stamp = host->view.list.stamp;

	host_act(host, false);
	/* A server may be refused until another has been heard. */
	host_hear_all(host);
	host_hear_all(host);
	if (!host_choose(host))
		return stamp != host->view.list.stamp;
	host_act(host, false);
	return true;
}

bool host_settle(struct host *host)
{
	for (u32 round = 0; round < SETTLE_ROUNDS; round++)
		if (!host_round(host))
			return true;
	return false;
}

bool model_settle(void)
{
	for (u32 round = 0; round < SETTLE_ROUNDS; round++) {
		bool busy = false;

		/* Not in lockstep, or two hosts could undo each other's work for ever. */
		for (u32 i = 0; i < HOSTS; i++)
			do
				busy |= host_round(&hosts[i]);
			while (one_in(2));
		if (!busy)
			return true;
	}
	return false;
}

u32 list_members(const struct yonder_wire_members *list)
{
	const struct yonder_wire_member *member;
	u32 members = 0;

	yonder_for_each_member(member, list)
		members |= BIT(member->addr.ip[0]);
	return members;
}

u32 list_losses(const struct yonder_wire_members *list)
{
	const struct yonder_wire_member *entry;
	u32 losses = 0;

	yonder_for_each_entry(entry, list)
		if (yonder_entry_is_loss(entry))
			losses |= BIT(entry->addr.ip[0]);
	return losses;
}

void model_print(void)
{
	const struct yonder_view_slot *slot;
	unsigned int nr;

	for (u32 i = 0; i < SERVERS; i++) {
		printf("# server %c/%04x%s news %u", 'A' + i, (u16)servers[i].id,
		       servers[i].off ? " off" : "", server_news(&servers[i]) & ~YONDER_NEWS_STAMP);
		print_list(&servers[i].list);
	}
	for (u32 i = 0; i < HOSTS; i++) {
		printf("# host");
		yonder_for_each_slot(slot, nr, &hosts[i].view)
			printf(" %c%s", 'A' + slot_server(slot), slot->up ? "" : "(down)");
		print_list(&hosts[i].view.list);
	}
	fflush(stdout);
}
