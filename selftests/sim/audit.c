// SPDX-License-Identifier: GPL-2.0-only
/* What must hold once the faults and the load have stopped. Most of it is read from the stores. */
#include "cluster/membership.h"
#include "world.h"

#define for_each_server(nr)	for (u32 nr = 0; nr < config.servers + config.spares; nr++)

static char complaint[256];
static struct {
	__le32 stamp;
	struct world_host *dissenter;
	bool split;
} vote;

#define complain(...)	(snprintf(complaint, sizeof(complaint), __VA_ARGS__), false)

/* Wait until @holds, which otherwise complains. */
static void await(bool (*holds)(void))
{
	u64 deadline = now + patient_timeout() * NSEC_PER_SEC;

	for (u64 pause = config.term / 64; !holds(); pause += pause / 2) {
		if (now > deadline)
			fail("in the end, %s", complaint);
		fiber_sleep(pause);
	}
	sim_progress();
}

static const struct yonder_store_object *find_home(u64 id, const char *name, u64 except)
{
	const struct yonder_store_object *home;

	for_each_server(nr)
		for_each_stored(home, nr, YONDER_STORE_OBJECT)
			if (home->committed && le64_to_cpu(home->object.id) != except &&
			    (name ? !strcmp(home->object.name, name) :
				    le64_to_cpu(home->object.id) == id))
				return home;
	return NULL;
}

void audit_names(void)
{
	const struct yonder_store_object *home;

	for_each_server(nr)
		for_each_stored(home, nr, YONDER_STORE_OBJECT)
			if (home->committed &&
			    find_home(0, home->object.name, le64_to_cpu(home->object.id)))
				fail("two objects are named '%s'", home->object.name);
}

static u32 table_size(const struct yonder_store_object *home)
{
	return (le32_to_cpu(home->block.pages) * YONDER_STORE_PAGE - sizeof(*home)) /
	       sizeof(*home->table);
}

static bool entry_names(const struct yonder_store_entry *entry, u32 server,
			const struct yonder_wire_label *label)
{
	return le32_to_cpu(entry->state) == YONDER_ENTRY_COMMITTED &&
	       entry->segment.object == label->object && entry->segment.serial == label->serial &&
	       le64_to_cpu(entry->segment.server.id) == sim_store_id(server);
}

static bool is_member(u64 id)
{
	for_each_server(nr)
		if (sim_store_id(nr) == id)
			return stored_members() & BIT(nr);
	return false;
}

static bool segment_is_wanted(u32 server, const struct yonder_store_segment *segment)
{
	const struct yonder_wire_label *label = &segment->label;
	const struct yonder_store_object *home = find_home(le64_to_cpu(label->object), NULL, 0);
	u32 nr = le32_to_cpu(label->nr);

	/* With nobody left to ask, it shows as a lost object until it is dropped. */
	if (may_leave_segments(le64_to_cpu(label->object)) ||
	    (!home && !is_member(le64_to_cpu(label->home.id))))
		return true;
	if (!home || nr >= table_size(home) || !entry_names(&home->table[nr], server, label))
		return complain("s%u keeps segment %u of '%s', which no home knows of", server, nr,
				label->name);
	if (segment->frozen || le32_to_cpu(segment->state) != YONDER_SEGMENT_KEPT)
		return complain("segment %u of '%s' on s%u is not settled", nr, label->name,
				server);
	return true;
}

static bool entry_is_backed(const struct yonder_store_entry *entry)
{
	const struct yonder_store_segment *segment;

	for_each_server(nr)
		for_each_stored(segment, nr, YONDER_STORE_SEGMENT)
			if (entry_names(entry, nr, &segment->label))
				return true;
	return false;
}

static bool home_is_whole(u32 server, const struct yonder_store_object *home)
{
	u64 id = le64_to_cpu(home->object.id);

	if (find_home(id, NULL, 0) != home)
		return complain("s%u keeps a second or unfinished home of '%s'", server,
				home->object.name);
	for (u32 nr = 0; nr < table_size(home) && !object_is_lost(id); nr++)
		if (le32_to_cpu(home->table[nr].state) == YONDER_ENTRY_COMMITTED &&
		    !entry_is_backed(&home->table[nr]))
			return complain("no server has segment %u of '%s'", nr, home->object.name);
	return true;
}

static bool stores_match_tables(void)
{
	const struct yonder_store_segment *segment;
	const struct yonder_store_object *home;

	for_each_server(nr) {
		for_each_stored(segment, nr, YONDER_STORE_SEGMENT)
			if (!segment_is_wanted(nr, segment))
				return false;
		for_each_stored(home, nr, YONDER_STORE_OBJECT)
			if (!home_is_whole(nr, home))
				return false;
	}
	return true;
}

static bool locks_are_free(void)
{
	for_each_server(nr)
		if (sim_server_machine(nr) && sim_server_held_lock(nr) >= 0)
			return complain("lock %d of s%u is held", sim_server_held_lock(nr), nr);
	return true;
}

static bool has_a_home(const struct yonder_wire_members *list)
{
	const struct yonder_wire_member *member;

	yonder_for_each_member(member, list)
		if (yonder_entry_is(member, YONDER_MEMBER_HOME))
			return true;
	return false;
}

/*
 * A host that knew of no other members than the lost ones may have made a second pool. That
 * lasts only if it has objects, and a server that is up still has the list of the first.
 */
bool sees_a_second_pool(void)
{
	const struct yonder_view *view = yonder_membership_lock();
	const struct yonder_view_slot *slot;
	bool first = false, second = false;
	unsigned int nr;

	yonder_for_each_slot(slot, nr, view) {
		first |= slot->up && slot->list.pool == view->list.pool;
		second |= yonder_view_standing(view, slot) == YONDER_STANDING_FOREIGN &&
			  has_a_home(&slot->list);
	}
	yonder_membership_unlock();
	return first && second && list_may_be_lost();
}

static void poll_host(struct world_host *host)
{
	const struct yonder_view *view = yonder_membership_lock();

	vote.stamp = vote.stamp ?: view->list.stamp;
	if (!yonder_view_is_agreed(view) || view->list.stamp != vote.stamp)
		vote.dissenter = host;
	yonder_membership_unlock();
	vote.split |= sees_a_second_pool();
}

static bool hosts_agree(void)
{
	struct world_host *host;

	memset(&vote, 0, sizeof(vote));
	for_each_live_host(host)
		host_call(host, poll_host);
	return !vote.dissenter || vote.split ||
	       complain("h%u does not agree on the members", vote.dissenter->net.nr);
}

static bool servers_are_given_up(void)
{
	return operator_give_up_servers() || complain("a dead server cannot be removed");
}

static void give_up_servers(struct world_host *host)
{
	apply_timeout();
	await(servers_are_given_up);
}

/* If the list itself may have gone with the stores, nothing is left to record the loss. */
static void audit_loss(struct world_host *host)
{
	struct yonder_server_info loss;

	if (!lost_home() || loss_may_be_accepted() || list_may_be_lost())
		return;
	for (u32 nr = 0; yonder_membership_loss(nr, &loss); nr++) {
		if (loss.id == lost_home()) {
			tally(losses_recorded);
			return;
		}
	}
	fail("a home has been lost with its server, and the pool has no record of that");
}

/* The home may yet have a connection fenced, for an earlier fault, and so spoil a check. */
static void check_in_calm(struct world_host *host, u32 flags, struct yonder_check *check)
{
	for (u32 tries = 0; host_check(host, flags, check); tries++) {
		if (tries == config.faults)
			fail("the last check could not run");
		fiber_sleep(2 * config.term);
	}
}

static void audit_index(struct world_host *host)
{
	u64 records = client_read_all(host);
	struct yonder_check check;

	check_in_calm(host, 0, &check);
	if (check.records != records)
		fail("the check counts %llu records, and a scan %llu", check.records, records);
	tally_add(tall_trees, check.height > 2);
	if (!check.leaked_bytes)
		return;
	check_in_calm(host, YONDER_CHECK_REPAIR, &check);
	check_in_calm(host, 0, &check);
	if (check.leaked_bytes || check.records != records)
		fail("a repair left %llu records and %llu leaked bytes", check.records,
		     check.leaked_bytes);
	tally(leaks_repaired);
}

static bool all_is_dropped(void)
{
	if (names_list(true))
		return complain("some object cannot be dropped");
	for_each_server(nr)
		if (sim_server_machine(nr) && sim_server_used_bytes(nr))
			return complain("s%u lends memory to no object", nr);
	return true;
}

static void drop_all(struct world_host *host)
{
	await(all_is_dropped);
}

void audit_all(struct world_host *survivor)
{
	struct world_host *host;

	/* A host that booted after all lists were lost cannot do that for one that has a list. */
	for_each_live_host(host)
		host_call(host, give_up_servers);
	if (!main_is_lost())
		host_call(survivor, audit_index);
	await(stores_match_tables);
	await(locks_are_free);
	audit_names();
	await(hosts_agree);
	if (vote.split && vote.dissenter)
		return;
	host_call(survivor, audit_loss);
	if (one_in(2))
		host_call(survivor, drop_all);
}
