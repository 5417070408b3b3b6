// SPDX-License-Identifier: GPL-2.0-only
/* Reports on objects: which there are, where their memory is, and who has leases. */

#include <linux/list_sort.h>
#include <linux/slab.h>

#include "admin/catalog.h"
#include "cluster/listing.h"
#include "cluster/sync.h"

/* Bounds on what servers can make this host keep, or wait for. */
#define OBJECTS_MAX	65536
#define HOLDERS_MAX	65536
/* Servers that have come back empty have a share too. */
#define SHARES_MAX	(4 * YONDER_SERVERS_MAX)

/* What each server holds of object @id. */
struct pool_usage {
	u64 id;
	u64 deadline;
	unsigned int nr;
	struct yonder_share shares[SHARES_MAX];
};

static struct yonder_share *find_share(struct pool_usage *usage, u64 server_id)
{
	struct yonder_share *share;

	for (share = usage->shares; share < usage->shares + usage->nr; share++)
		if (share->server_id == server_id)
			return share;
	return NULL;
}

static int count_segment(const struct yonder_wire_segment *segment, void *arg)
{
	struct pool_usage *usage = arg;
	struct yonder_share *share = find_share(usage, le64_to_cpu(segment->server.id));
	struct yonder_peer peer;
	int err;

	if (!share) {
		if (usage->nr == SHARES_MAX)
			return -E2BIG;
		share = &usage->shares[usage->nr++];
		share->server_id = le64_to_cpu(segment->server.id);
		err = yonder_peer_find(&segment->server, &peer);
		share->health = !err || err == -EIO ? YONDER_HEALTH_LOST :
						      YONDER_HEALTH_UNREACHABLE;
		if (peer.server)
			strscpy(share->addr, peer.server->name, sizeof(share->addr));
		yonder_peer_put(&peer);
	}
	share->segments++;
	share->segment_bytes += le32_to_cpu(segment->size);
	return 0;
}

static int count_table(struct pool_usage *usage, const struct yonder_descriptor *desc, char *why)
{
	struct yonder_peer home;
	int err;

	err = yonder_peer_find(&desc->home, &home);
	if (!err)
		err = yonder_table_walk(&home, usage->id, usage->deadline, count_segment, usage,
					NULL);
	yonder_peer_put(&home);
	if (err == -EIDRM)
		return yonder_why(why, -ENOENT, "'%s' has been dropped", desc->info.name);
	if (err && err != -EINTR && err != -ENOMEM && err != -EREMOTE)
		return yonder_why(why, -EHOSTDOWN, "server %s did not list the segments of '%s'",
				  desc->info.home, desc->info.name);
	return err;
}

/* A share counts as lost until its server has owned up to it. An orphan has no others. */
static void note_answer(struct pool_usage *usage, const struct yonder_peer *peer,
			const struct yonder_answer *answer, bool orphan)
{
	struct yonder_share *share = find_share(usage, peer->id);

	if (orphan && !answer->err) {
		share = &usage->shares[usage->nr++];
		strscpy(share->addr, peer->server->name, sizeof(share->addr));
		share->server_id = peer->id;
		share->segments = le32_to_cpu(answer->object.segments);
		share->segment_bytes = le64_to_cpu(answer->object.local_bytes);
	}
	if (share && !answer->err) {
		share->health = YONDER_HEALTH_OK;
		share->remote_bytes = le64_to_cpu(answer->object.local_allocated);
	} else if (share && !yonder_is_denial(answer->err)) {
		share->health = YONDER_HEALTH_UNREACHABLE;
	}
}

static u64 without_share(struct pool_usage *usage, const struct yonder_members *members)
{
	unsigned int i;
	u64 set = 0;

	for (i = 0; i < members->nr; i++)
		if (!find_share(usage, members->peers[i].id))
			set |= BIT_ULL(i);
	return set;
}

static int collect_shares(struct pool_usage *usage, const struct yonder_descriptor *desc, char *why)
{
	struct yonder_wire_name key = { .object = cpu_to_le64(usage->id) };
	bool orphan = desc->info.health != YONDER_HEALTH_OK;
	struct yonder_members *members;
	const struct yonder_peer *peer;
	int err;

	/* The servers count what is in this host's allocation cache as in use. */
	err = yonder_objects_return_space(usage->id, usage->deadline);
	if (!err && !orphan)
		err = count_table(usage, desc, why);
	if (err)
		return err;

	members = yonder_members_get();
	if (!members)
		return -ENOMEM;
	yonder_lookup_all(members, orphan ? 0 : without_share(usage, members), &key, false,
			  usage->deadline);
	yonder_for_each_peer(peer, members)
		note_answer(usage, peer, yonder_answer_of(members, peer), orphan);
	yonder_members_put(members);
	return 0;
}

int yonder_catalog_shares(struct yonder_descriptor *desc,
			  yonder_emit_fn *emit, struct yonder_array *array, char *why)
{
	struct pool_usage *usage = kvzalloc(sizeof(*usage), GFP_KERNEL_ACCOUNT);
	struct yonder_object_info *info = &desc->info;
	struct yonder_share *share;
	int err;

	if (!usage)
		return -ENOMEM;
	usage->id = info->id;
	usage->deadline = yonder_io_deadline();
	err = collect_shares(usage, desc, why);
	if (err || info->health == YONDER_HEALTH_UNREACHABLE)
		info->flags |= YONDER_OBJECT_NO_USAGE;
	for (share = usage->shares; !err && share < usage->shares + usage->nr; share++) {
		info->segments += share->segments;
		info->segment_bytes += share->segment_bytes;
		info->remote_bytes += share->remote_bytes;
		if (share->health == YONDER_HEALTH_UNREACHABLE)
			info->flags |= YONDER_OBJECT_NO_USAGE;
		info->health = max_t(u32, info->health,
				     min_t(u32, share->health, YONDER_HEALTH_DAMAGED));
		if (emit)
			err = emit(array, share, sizeof(*share));
	}
	kvfree(usage);
	return err;
}

struct holder_list {
	struct yonder_holder holder;
	yonder_emit_fn *emit;
	struct yonder_array *array;
};

static int take_holders(const struct yonder_peer *peer, void *request, const void *page, u32 len,
			void *arg)
{
	struct yonder_wire_page *next = request;
	struct holder_list *list = arg;
	int used, err;
	u32 at;

	for (at = 0; at < len; at += used, le32_add_cpu(&next->first, 1)) {
		used = yonder_holder_decode(&list->holder, page + at, len - at, yonder_client_id());
		if (used < 0)
			return used;
		err = list->emit(list->array, &list->holder, sizeof(list->holder));
		if (err)
			return err;
	}
	return len && le32_to_cpu(next->first) < HOLDERS_MAX;
}

int yonder_catalog_holders(const struct yonder_descriptor *desc,
			   yonder_emit_fn *emit, struct yonder_array *array, char *why)
{
	struct yonder_wire_page page = { .object = cpu_to_le64(desc->info.id) };
	struct holder_list *list = kmalloc(sizeof(*list), GFP_KERNEL);
	struct yonder_listing leases = {
		YONDER_RPC(YONDER_REQ_LEASES, &page, yonder_io_deadline()), 0, take_holders, list
	};
	struct yonder_peer home;
	int err;

	if (!list)
		return -ENOMEM;
	list->emit = emit;
	list->array = array;
	err = yonder_catalog_get_home(desc, &home, why);
	if (!err)
		err = yonder_listing_read(&leases, &home, 1, why);
	yonder_peer_put(&home);
	kfree(list);
	return err;
}

struct listed {
	struct list_head node;
	struct yonder_descriptor desc;
};

struct object_list {
	struct list_head entries;
	u32 counts[YONDER_SERVERS_MAX];		/* by the server's slot */
	char *why;
};

static int list_add_object(const struct yonder_peer *peer, const struct yonder_wire_object *wire,
			   void *arg)
{
	struct object_list *list = arg;
	struct listed *entry;
	int err;

	if (++list->counts[peer->server->slot] > OBJECTS_MAX)
		return yonder_why(list->why, -E2BIG, "server %s has more than %d objects",
				  peer->server->name, OBJECTS_MAX);
	entry = kmalloc(sizeof(*entry), GFP_KERNEL_ACCOUNT);
	err = entry ? yonder_descriptor_decode(&entry->desc, peer, wire, list->why) : -ENOMEM;
	if (err)
		kfree(entry);
	else
		list_add_tail(&entry->node, &list->entries);
	return err;
}

/* Of the entries for one object, the home's comes first. */
static int compare_listed(void *unused, const struct list_head *a, const struct list_head *b)
{
	const struct yonder_object_info *x = &list_entry(a, struct listed, node)->desc.info;
	const struct yonder_object_info *y = &list_entry(b, struct listed, node)->desc.info;
	int order = strcmp(x->name, y->name);

	if (order)
		return order;
	return x->id != y->id ? x->id > y->id : x->health > y->health;
}

static int emit_object(struct yonder_descriptor *desc, yonder_emit_fn *emit,
		       struct yonder_array *array)
{
	int err;

	if (desc->info.health != YONDER_HEALTH_OK)
		yonder_descriptor_verify(desc);
	err = yonder_catalog_shares(desc, NULL, NULL, NULL);
	if (err == -ENOENT)
		return 0;
	if (err == -EHOSTDOWN)
		desc->info.health = YONDER_HEALTH_UNREACHABLE;
	else if (err)
		return err;
	return emit(array, &desc->info, sizeof(desc->info));
}

/* Ask the members that this host knows of. -EAGAIN if their replies have told of others. */
static int list_members(struct yonder_list *request, struct object_list *list, u64 deadline)
{
	struct yonder_members *members = yonder_members_get_synced(deadline, list->why);
	int err;

	if (IS_ERR(members))
		return PTR_ERR(members);
	memset(list->counts, 0, sizeof(list->counts));
	err = yonder_list_objects(members->peers, members->nr, 0, list_add_object, list, list->why);
	request->result_flags = err ? YONDER_LIST_PARTIAL : 0;
	if (err != -EINTR && err != -ENOMEM)
		err = err || yonder_members_complete(members) ? 0 : -EAGAIN;
	yonder_members_put(members);
	return err;
}

int yonder_catalog_list(struct yonder_list *request, yonder_emit_fn *emit)
{
	struct object_list list = { .entries = LIST_HEAD_INIT(list.entries), .why = request->why };
	u64 deadline = yonder_io_deadline(), last = 0;
	struct listed *entry, *next;
	int err;

	/* What both attempts find is emitted once. */
	err = list_members(request, &list, deadline);
	if (err == -EAGAIN)
		err = list_members(request, &list, deadline);
	if (err == -EAGAIN) {
		yonder_members_out_of_reach(list.why);
		request->result_flags = YONDER_LIST_PARTIAL;
		err = 0;
	}

	list_sort(NULL, &list.entries, compare_listed);
	list_for_each_entry_safe(entry, next, &list.entries, node) {
		if (!err && entry->desc.info.id != last &&
		    (!request->kind || entry->desc.info.kind == request->kind))
			err = emit_object(&entry->desc, emit, &request->array);
		last = entry->desc.info.id;
		kfree(entry);
	}
	return err;
}
