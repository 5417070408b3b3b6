// SPDX-License-Identifier: GPL-2.0-only

#include <linux/slab.h>

#include "base/deadline.h"
#include "cluster/reap.h"
#include "object/conn.h"
#include "object/segment.h"

/* Servers that have come back empty count twice, or more. */
#define PARTS_MAX	(16 * YONDER_SERVERS_MAX)

#define HURRY_MS	250

/* Where flushes put what they read, which nobody looks at. */
static struct yonder_arena *flush_sink;

struct yonder_part *yonder_part_get(struct yonder_object *object,
				    const struct yonder_wire_server *server)
{
	struct yonder_part *part;

	lockdep_assert_held(&object->lock);

	list_for_each_entry(part, &object->parts, node)
		if (part->server.id == server->id)
			return part;

	if (object->nr_parts == PARTS_MAX)
		return NULL;
	part = kzalloc(sizeof(*part), GFP_NOIO);
	if (!part)
		return NULL;
	part->server = *server;
	list_add_tail(&part->node, &object->parts);
	object->nr_parts++;
	return part;
}

struct yonder_part *yonder_part_using(struct yonder_object *object, struct yonder_conn *conn)
{
	struct yonder_part *part;

	lockdep_assert_held(&object->lock);

	list_for_each_entry(part, &object->parts, node)
		if (part->conn == conn)
			return part;
	return NULL;
}

int yonder_part_attach(struct yonder_part *part, struct yonder_conn *conn)
{
	if (yonder_conn_failed(conn) || (part->conn && part->conn != conn))
		return -ENOTCONN;
	if (!part->conn)
		part->conn = yonder_conn_get(conn);
	part->unfenced = false;
	return 0;
}

static bool link_unflushed(struct yonder_link *link)
{
	u32 lane;

	for (lane = 0; lane < link->nr_lanes; lane++)
		if (yonder_lane_unflushed(link, lane))
			return true;
	return false;
}

void yonder_part_detach(struct yonder_object *object, struct yonder_part *part)
{
	lockdep_assert_held(&object->lock);

	if (!part->conn)
		return;
	yonder_segments_unlink(object, part);
	part->unfenced = link_unflushed(yonder_conn_link(part->conn));
	yonder_conn_put(part->conn);
	part->conn = NULL;
}

/* Read the redo slot: a READ of a lock table in the NIC would flush nothing. */
static void flush_post(struct yonder_object *object, struct yonder_link *link, u32 lane,
		       struct yonder_waiter *waiter)
{
	object->flush_verbs[lane] = (struct yonder_verb) {
		.op = YONDER_VERB_READ,
		.buf = flush_sink->base,
		.len = sizeof(u64),
		.raddr = link->redo_addr,
		.rkey = link->redo_rkey,
	};
	object->flush_chains[lane] = (struct yonder_chain) {
		.link = link,
		.lane = lane,
		.arena = flush_sink,
		.first = &object->flush_verbs[lane],
		.waiter = waiter,
	};
	yonder_chain_post(&object->flush_chains[lane]);
}

static bool flush_link(struct yonder_object *object, struct yonder_link *link)
{
	struct yonder_waiter waiter;
	struct yonder_chain *chain;
	u32 lane, pending = 0;
	bool clean = true;

	yonder_waiter_init(&waiter);
	for (lane = 0; lane < link->nr_lanes; lane++) {
		if (yonder_lane_unflushed(link, lane)) {
			flush_post(object, link, lane, &waiter);
			pending++;
		}
	}

	/* The chains must be collected even by a task that is being killed. */
	while (pending) {
		LIST_HEAD(done);

		if (yonder_wait(&waiter, yonder_deadline_ms(HURRY_MS), &done))
			schedule_timeout_uninterruptible(1);
		else if (list_empty(&done) && fatal_signal_pending(current))
			yonder_reap_hurry();
		list_for_each_entry(chain, &done, waiter_node) {
			clean &= !chain->status;
			pending--;
		}
	}
	return clean;
}

/* A server fences a host's old connection before it admits a new one. */
static bool part_fenced(struct yonder_part *part)
{
	struct yonder_peer peer;
	int err;

	if (part->unfenced) {
		err = yonder_peer_find(&part->server, &peer);
		yonder_peer_put(&peer);
		part->unfenced = err && err != -EIO;
	}
	return !part->unfenced;
}

bool yonder_parts_flush(struct yonder_object *object)
{
	struct yonder_part *part;
	bool clean = true;

	lockdep_assert_held(&object->lock);

	list_for_each_entry(part, &object->parts, node) {
		if (part->conn)
			clean &= flush_link(object, yonder_conn_link(part->conn));
		else
			clean &= part_fenced(part);
	}
	return clean;
}

bool yonder_parts_away(struct yonder_object *object)
{
	struct yonder_part *part;
	struct yonder_peer peer;
	bool away = false;

	if (!mutex_trylock(&object->lock))
		return false;
	list_for_each_entry(part, &object->parts, node) {
		if (away || (part != object->home && !yonder_segments_on(object, part)))
			continue;
		away = yonder_peer_find(&part->server, &peer);
		yonder_peer_put(&peer);
	}
	mutex_unlock(&object->lock);
	return away;
}

void yonder_parts_trim(struct yonder_object *object, const struct yonder_part *keep)
{
	struct yonder_part *part;
	bool flushed;

	list_for_each_entry(part, &object->parts, node) {
		if (!part->conn || part == keep || yonder_segments_on(object, part))
			continue;
		flushed = flush_link(object, yonder_conn_link(part->conn));
		yonder_part_detach(object, part);
		/* Whatever is unflushed by now is another object's. */
		part->unfenced = !flushed;
	}
}

void yonder_parts_free(struct yonder_object *object)
{
	struct yonder_part *part, *next;

	list_for_each_entry_safe(part, next, &object->parts, node)
		kfree(part);
}

int yonder_parts_init(void)
{
	flush_sink = yonder_arena_create(PAGE_SIZE);
	return flush_sink ? 0 : -ENOMEM;
}

void yonder_parts_exit(void)
{
	yonder_arena_destroy(flush_sink);
}
