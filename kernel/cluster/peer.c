// SPDX-License-Identifier: GPL-2.0-only

#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/sort.h>

#include "base/deadline.h"
#include "cluster/membership.h"
#include "cluster/peer.h"

#define PAUSE_MS	2

int yonder_pause(u64 deadline)
{
	if (!yonder_jiffies_until(deadline))
		return -ETIMEDOUT;
	schedule_timeout_killable(msecs_to_jiffies(PAUSE_MS));
	return fatal_signal_pending(current) ? -EINTR : 0;
}

int yonder_peer_blame(const struct yonder_peer *peer, char *why)
{
	struct yonder_server_report report;

	if (!why)
		return -EHOSTDOWN;
	yonder_server_report(peer->server, &report);
	return yonder_why(why, -EHOSTDOWN, "server %s is down: %s", peer->server->name,
			  report.why[0] ? report.why : "it does not answer");
}

int yonder_ask(const struct yonder_peer *peer, struct yonder_rpc *rpc, char *why)
{
	const char *name = peer->server->name;
	char cause[YONDER_WHY_SIZE] = "";
	int err;

	if (!peer->conn)
		return yonder_peer_blame(peer, why);

	rpc->why = cause;
	err = yonder_request(peer->conn, rpc);
	rpc->why = NULL;
	if (!err || err == -EINTR)
		return err;
	if (yonder_disconnected(err))
		return yonder_why(why, -EHOSTDOWN, "the connection to server %s broke", name);
	if (err == -ETIMEDOUT && !cause[0])
		return yonder_why(why, err, "server %s did not answer in time", name);
	if (!cause[0])
		return yonder_why(why, err, "server %s: %pe", name, ERR_PTR(err));
	return yonder_why(why, err, "server %s: %s", name, cause);
}

int yonder_peer_status(const struct yonder_peer *peer, struct yonder_wire_status *status,
		       u64 deadline)
{
	struct yonder_rpc rpc = { .op = YONDER_REQ_STATUS, .deadline = deadline };
	int err;

	yonder_rpc_expect(&rpc, status, sizeof(*status));
	err = yonder_ask(peer, &rpc, NULL);
	if (!err && !yonder_membership_may_hold(peer->server))
		status->flags |= cpu_to_le32(YONDER_WIRE_CLOSED);
	return err;
}

int yonder_peer_lookup(const struct yonder_peer *peer, const struct yonder_wire_name *key,
		       struct yonder_wire_object *found, u64 deadline, char *why)
{
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_LOOKUP, key, deadline);

	yonder_rpc_expect(&rpc, found, sizeof(*found));
	return yonder_ask(peer, &rpc, why);
}

void yonder_peer_name(const struct yonder_peer *peer, struct yonder_wire_server *name)
{
	name->id = cpu_to_le64(peer->id);
	strscpy_pad(name->addr, peer->server->name, sizeof(name->addr));
}

/* Takes over the reference to @server. */
static void peer_init(struct yonder_peer *peer, struct yonder_server *server)
{
	peer->server = server;
	peer->conn = yonder_server_conn(server);
	peer->id = peer->conn ? yonder_conn_info(peer->conn)->server_id : READ_ONCE(server->id);
}

int yonder_peer_find(const struct yonder_wire_server *name, struct yonder_peer *peer)
{
	char addr[YONDER_ADDR_SIZE], why[YONDER_WHY_SIZE];
	u64 id = le64_to_cpu(name->id);
	struct yonder_server *server;

	memset(peer, 0, sizeof(*peer));
	server = id ? yonder_server_by_id(id) : NULL;
	if (!server) {
		strscpy(addr, name->addr, sizeof(addr));
		server = yonder_server_find(addr, why);
		if (IS_ERR(server))
			return yonder_membership_is_gone(id, addr) ? -EIO : -ENXIO;
		if (yonder_membership_is_elsewhere(id, server)) {
			yonder_server_put(server);
			return -ENXIO;
		}
	}

	peer_init(peer, server);
	if (!peer->conn)
		return -EHOSTDOWN;
	if (peer->id == id)
		return 0;
	/* Unless it has answered lately, the id that this host knows may be the older. */
	return yonder_link_valid(yonder_conn_link(peer->conn)) ? -EIO : -EHOSTDOWN;
}

void yonder_peer_put(struct yonder_peer *peer)
{
	if (peer->conn)
		yonder_conn_put(peer->conn);
	if (peer->server)
		yonder_server_put(peer->server);
}

static int compare_peers(const void *a, const void *b)
{
	const struct yonder_peer *x = a, *y = b;

	return (x->id > y->id) - (x->id < y->id);
}

struct yonder_members *yonder_members_get(void)
{
	struct yonder_members *members = kmalloc(sizeof(*members), GFP_NOIO);
	struct yonder_server *server;
	unsigned int slot;

	if (!members)
		return NULL;
	members->nr = 0;
	for (slot = 0; (server = yonder_server_next(&slot)); slot++) {
		if (yonder_membership_is_applicant(server))
			yonder_server_put(server);
		else
			peer_init(&members->peers[members->nr++], server);
	}
	sort(members->peers, members->nr, sizeof(members->peers[0]), compare_peers, NULL);
	return members;
}

static bool has_member(const struct yonder_members *members, u64 id)
{
	const struct yonder_peer *peer;

	yonder_for_each_peer(peer, members)
		if (peer->id == id)
			return true;
	return false;
}

bool yonder_members_complete(const struct yonder_members *members)
{
	const struct yonder_view *view = yonder_membership_lock();
	bool all = yonder_view_is_current(view);
	const struct yonder_wire_member *member;

	yonder_for_each_member(member, &view->list)
		all = all && has_member(members, yonder_view_slot_of(view, member)->id);
	yonder_membership_unlock();
	return all;
}

void yonder_members_put(struct yonder_members *members)
{
	struct yonder_peer *peer;

	yonder_for_each_peer(peer, members)
		yonder_peer_put(peer);
	kfree(members);
}
