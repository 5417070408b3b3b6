// SPDX-License-Identifier: GPL-2.0-only

#include <linux/slab.h>

#include "cluster/reap.h"
#include "object/conn.h"

/* Servers that have come back empty count twice, or more. */
#define CONNS_MAX	(16 * YONDER_SERVERS_MAX)

struct yonder_arena *yonder_flush_sink;

struct yonder_object_conn *yonder_object_conn_get(struct yonder_object *object,
						  const struct yonder_wire_server *server)
{
	struct yonder_object_conn *oconn;
	unsigned int count = 0;

	lockdep_assert_held(&object->lock);

	list_for_each_entry(oconn, &object->conns, node) {
		if (oconn->server.id == server->id)
			return oconn;
		count++;
	}
	oconn = count < CONNS_MAX ? kzalloc(sizeof(*oconn), GFP_NOIO) : NULL;
	if (oconn) {
		oconn->server = *server;
		spin_lock(&object->link_lock);
		list_add_tail(&oconn->node, &object->conns);
		spin_unlock(&object->link_lock);
	}
	return oconn;
}

int yonder_object_conn_attach(struct yonder_object *object, struct yonder_object_conn *oconn,
			      struct yonder_conn *conn)
{
	yonder_gate_assert_shut(object);

	if (yonder_conn_failed(conn) || (oconn->conn && oconn->conn != conn))
		return -ENOTCONN;
	if (!oconn->conn)
		oconn->conn = yonder_conn_get(conn);
	oconn->unfenced = false;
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

void yonder_object_conn_detach(struct yonder_object *object, struct yonder_object_conn *oconn)
{
	yonder_gate_assert_shut(object);

	if (!oconn->conn)
		return;
	yonder_segments_unlink(object, oconn);
	oconn->unfenced = link_unflushed(yonder_conn_link(oconn->conn));
	yonder_conn_put(oconn->conn);
	oconn->conn = NULL;
}

static void hurry_if_killed(struct yonder_chain *chains)
{
	if (fatal_signal_pending(current))
		yonder_reap_hurry();
}

static bool flush_link(struct yonder_object *object, struct yonder_link *link)
{
	u32 lane, nr = 0;
	int err;

	for (lane = 0; lane < link->nr_lanes; lane++) {
		if (!yonder_lane_unflushed(link, lane))
			continue;
		yonder_verb_flush(&object->flush_verbs[lane], link, yonder_flush_sink->base);
		object->flush_chains[nr++] = (struct yonder_chain) {
			.link = link,
			.lane = lane,
			.arena = yonder_flush_sink,
			.first = &object->flush_verbs[lane],
		};
	}
	err = yonder_chains_run(object->flush_chains, nr, hurry_if_killed);
	return !err || err == -EINTR;
}

/* A server fences a host's old connection before it admits a new one. */
static bool is_fenced(struct yonder_object_conn *oconn)
{
	int err = oconn->unfenced ? yonder_peer_check(&oconn->server) : 0;

	oconn->unfenced = err && err != -EIO;
	return !oconn->unfenced;
}

bool yonder_object_flush(struct yonder_object *object)
{
	struct yonder_object_conn *oconn;
	bool flushed = true;

	lockdep_assert_held(&object->lock);

	list_for_each_entry(oconn, &object->conns, node) {
		if (oconn->conn)
			flushed &= flush_link(object, yonder_conn_link(oconn->conn));
		else
			flushed &= is_fenced(oconn);
	}
	return flushed;
}

u64 yonder_object_bytes(struct yonder_object *object, const struct yonder_server *on)
{
	struct yonder_object_conn *oconn;
	u64 bytes = 0;

	spin_lock(&object->link_lock);
	list_for_each_entry(oconn, &object->conns, node)
		if (!on || le64_to_cpu(oconn->server.id) == READ_ONCE(on->id))
			bytes += READ_ONCE(oconn->bytes);
	spin_unlock(&object->link_lock);
	return bytes;
}

bool yonder_object_has_server_down(struct yonder_object *object)
{
	struct yonder_object_conn *oconn;
	bool down = false;

	if (!mutex_trylock(&object->lock))
		return false;
	list_for_each_entry(oconn, &object->conns, node)
		if (!down && (oconn == object->home || oconn->bytes))
			down = yonder_peer_check(&oconn->server);
	mutex_unlock(&object->lock);
	return down;
}

/* The end of such a server then goes unnoticed, and resets nothing. */
void yonder_object_conns_trim(struct yonder_object *object, const struct yonder_object_conn *keep)
{
	struct yonder_object_conn *oconn;
	bool flushed;

	yonder_gate_assert_shut(object);

	list_for_each_entry(oconn, &object->conns, node) {
		if (!oconn->conn || oconn == keep || oconn->bytes)
			continue;
		flushed = flush_link(object, yonder_conn_link(oconn->conn));
		yonder_object_conn_detach(object, oconn);
		/* Whatever is unflushed by now is another object's. */
		oconn->unfenced = !flushed;
	}
}
