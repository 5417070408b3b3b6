// SPDX-License-Identifier: GPL-2.0-only

#include <linux/list_sort.h>
#include <linux/slab.h>

#include "admin/catalog.h"
#include "admin/list.h"
#include "cluster/sync.h"
#include "object/object.h"
#include "object/segment.h"

/* Bounds on what servers can make this host keep, or wait for. */
#define OBJECTS_MAX	65536
#define HOLDERS_MAX	65536

struct usage {
	u64 id;
	u64 deadline;
	unsigned int nr;
	struct yonder_share shares[YONDER_SHARES_MAX];
};

static int count_segment(const struct yonder_wire_segment *segment, void *arg)
{
	struct usage *usage = arg;
	struct yonder_share *share = usage->shares;
	struct yonder_peer peer;
	int err;

	while (share < usage->shares + usage->nr &&
	       share->server_id != le64_to_cpu(segment->server.id))
		share++;
	if (share == usage->shares + usage->nr) {
		if (usage->nr == YONDER_SHARES_MAX)
			return -E2BIG;
		usage->nr++;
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

static int count_table(struct usage *usage, const struct yonder_descriptor *desc, char *why)
{
	struct yonder_peer home;
	int err;

	err = yonder_peer_find(&desc->home, &home) ?:
	      yonder_table_walk(&home, usage->id, usage->deadline, count_segment, usage);
	yonder_peer_put(&home);
	if (err == -EIDRM)
		return yonder_why(why, -ENOENT, "'%s' has been dropped", desc->info.name);
	if (err && err != -EINTR && err != -ENOMEM && err != -EREMOTE)
		return yonder_why(why, -EHOSTDOWN, "server %s did not list the segments of '%s'",
				  desc->info.home, desc->info.name);
	return err;
}

/* With no table to go by, ask a server how many segments it holds. */
static u32 count_keys(struct usage *usage, const struct yonder_peer *peer)
{
	struct yonder_wire_page page = { .object = cpu_to_le64(usage->id) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_KEYS, &page, usage->deadline);
	struct yonder_wire_key *keys = yonder_rpc_page(&rpc);
	u32 count, total = 0;

	while (keys && total < YONDER_WIRE_SEGMENTS_MAX && !yonder_ask(peer, &rpc, NULL)) {
		count = rpc.reply_len / sizeof(*keys);
		if (!count)
			break;
		total += count;
		page.first = cpu_to_le32(le32_to_cpu(keys[count - 1].nr) + 1);
		rpc.reply_len = YONDER_WIRE_BODY_MAX;
	}
	kfree(keys);
	return total;
}

/* A share counts as lost until its server has owned up to it. */
static void ask_holder(struct usage *usage, const struct yonder_peer *peer, bool orphan)
{
	struct yonder_wire_name key = { .object = cpu_to_le64(usage->id) };
	struct yonder_share *share = usage->shares;
	struct yonder_wire_object found;
	int err;

	while (share < usage->shares + usage->nr && share->server_id != peer->id)
		share++;
	if (share == usage->shares + usage->nr && !orphan)
		return;

	err = yonder_peer_lookup(peer, &key, &found, usage->deadline, NULL);
	if (err) {
		if (!orphan && err != -ENOENT && err != -EREMOTE)
			share->health = YONDER_HEALTH_UNREACHABLE;
		return;
	}
	if (orphan) {
		usage->nr++;
		strscpy(share->addr, peer->server->name, sizeof(share->addr));
		share->server_id = peer->id;
		share->segments = count_keys(usage, peer);
		share->segment_bytes = le64_to_cpu(found.local_bytes);
	}
	share->health = YONDER_HEALTH_OK;
	share->remote_bytes = le64_to_cpu(found.local_allocated);
}

static int collect_shares(struct usage *usage, const struct yonder_descriptor *desc, char *why)
{
	bool orphan = desc->info.health != YONDER_HEALTH_OK;
	struct yonder_members *members;
	struct yonder_peer *peer;
	int err = 0;

	/* The servers count what is in this host's allocation cache as in use. */
	err = yonder_objects_return_space(usage->id, usage->deadline);
	if (!err && !orphan)
		err = count_table(usage, desc, why);
	if (err)
		return err;

	members = yonder_members_get();
	if (!members)
		return -ENOMEM;
	yonder_for_each_peer(peer, members)
		ask_holder(usage, peer, orphan);
	yonder_members_put(members);
	return 0;
}

int yonder_catalog_shares(struct yonder_descriptor *desc,
			  int (*emit)(const void *share, void *arg), void *arg, char *why)
{
	struct usage *usage = kvzalloc(sizeof(*usage), GFP_KERNEL_ACCOUNT);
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
			err = emit(share, arg);
	}
	kvfree(usage);
	return err;
}

int yonder_catalog_holders(const struct yonder_descriptor *desc,
			   int (*emit)(const void *holder, void *arg), void *arg, char *why)
{
	struct yonder_wire_page page = { .object = cpu_to_le64(desc->info.id) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_LEASES, &page, yonder_io_deadline());
	struct yonder_holder *holder = kmalloc(sizeof(*holder), GFP_KERNEL);
	void *reply = yonder_rpc_page(&rpc);
	int used, err = holder && reply ? 0 : -ENOMEM;
	u32 at, count = 0;

	while (!err && rpc.reply_len && count < HOLDERS_MAX) {
		page.first = cpu_to_le32(count);
		rpc.reply_len = YONDER_WIRE_BODY_MAX;
		err = yonder_catalog_ask_home(desc, &rpc, why);
		for (at = 0; !err && at < rpc.reply_len; at += used, count++) {
			used = yonder_holder_decode(holder, reply + at, rpc.reply_len - at,
						    yonder_client_id());
			err = used < 0 ? used : emit(holder, arg);
		}
	}
	kfree(reply);
	kfree(holder);
	return err;
}

struct listed {
	struct list_head node;
	struct yonder_descriptor desc;
};

static int list_add_object(struct list_head *list, const struct yonder_peer *peer,
			   const struct yonder_wire_object *wire, char *why)
{
	struct listed *entry = kmalloc(sizeof(*entry), GFP_KERNEL_ACCOUNT);
	int err = entry ? yonder_descriptor_decode(&entry->desc, peer, wire, why) : -ENOMEM;

	if (err)
		kfree(entry);
	else
		list_add_tail(&entry->node, list);
	return err;
}

static int list_server(struct list_head *list, const struct yonder_peer *peer, char *why)
{
	struct yonder_wire_id after = {};
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_LIST, &after, yonder_io_deadline());
	struct yonder_wire_object *objects = yonder_rpc_page(&rpc);
	u32 i, count, total = 0;
	int err;

	if (!objects)
		return -ENOMEM;
	do {
		rpc.reply_len = YONDER_WIRE_BODY_MAX;
		err = yonder_ask(peer, &rpc, why);
		count = err ? 0 : rpc.reply_len / sizeof(*objects);
		for (i = 0; i < count && !err; i++) {
			after.id = objects[i].id;
			err = list_add_object(list, peer, &objects[i], why);
		}
		total += count;
		if (total > OBJECTS_MAX)
			err = yonder_why(why, -E2BIG, "server %s has more than %d objects",
					 peer->server->name, OBJECTS_MAX);
	} while (count && !err);
	kfree(objects);
	return err;
}

/* Of the entries for one object, the home's comes first. */
static int compare_listed(void *unused, const struct list_head *a, const struct list_head *b)
{
	const struct yonder_object_info *x = &list_entry(a, struct listed, node)->desc.info;
	const struct yonder_object_info *y = &list_entry(b, struct listed, node)->desc.info;

	return strcmp(x->name, y->name) ?: x->id != y->id ? x->id > y->id : x->health > y->health;
}

static int emit_object(struct yonder_descriptor *desc, int (*emit)(const void *info, void *arg),
		       void *arg)
{
	int err;

	if (desc->info.health != YONDER_HEALTH_OK)
		yonder_descriptor_orphan(desc);
	err = yonder_catalog_shares(desc, NULL, NULL, NULL);
	if (err == -ENOENT)
		return 0;
	if (err == -EHOSTDOWN)
		desc->info.health = YONDER_HEALTH_UNREACHABLE;
	else if (err)
		return err;
	return emit(&desc->info, arg);
}

int yonder_catalog_list(u32 kind, int (*emit)(const void *info, void *arg), void *arg,
			bool *partial, char *why)
{
	struct yonder_members *members = yonder_members_get_synced(yonder_io_deadline(), why);
	struct listed *entry, *next;
	struct yonder_peer *peer;
	LIST_HEAD(list);
	u64 last = 0;
	int err = 0;

	if (IS_ERR(members))
		return PTR_ERR(members);
	*partial = false;
	yonder_for_each_peer(peer, members) {
		err = list_server(&list, peer, why);
		if (err == -EINTR || err == -ENOMEM)
			break;
		*partial |= err != 0;
		err = 0;
	}
	yonder_members_put(members);

	list_sort(NULL, &list, compare_listed);
	list_for_each_entry_safe(entry, next, &list, node) {
		if (!err && entry->desc.info.id != last && (!kind || entry->desc.info.kind == kind))
			err = emit_object(&entry->desc, emit, arg);
		last = entry->desc.info.id;
		kfree(entry);
	}
	return err;
}
