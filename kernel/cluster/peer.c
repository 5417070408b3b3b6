// SPDX-License-Identifier: GPL-2.0-only

#include "cluster/address.h"
#include "cluster/membership.h"
#include "cluster/peer.h"

int yonder_peer_down(const struct yonder_peer *peer, char *why)
{
	struct yonder_server_report report;

	if (!why)
		return -EHOSTDOWN;
	yonder_server_report(peer->server, &report);
	return yonder_why(why, -EHOSTDOWN, "server %s is down: %s", peer->server->name,
			  report.why[0] ? report.why : "it does not answer");
}

int yonder_peer_explain(const struct yonder_peer *peer, int err, const char *cause, char *why)
{
	const char *name = peer->server->name;

	if (!peer->conn)
		return yonder_peer_down(peer, why);
	if (!err || err == -EINTR)
		return err;
	if (yonder_disconnected(err))
		return yonder_why(why, -EHOSTDOWN, "the connection to server %s broke", name);
	if (cause[0])
		return yonder_why(why, err, "server %s: %s", name, cause);
	if (err == -ETIMEDOUT)
		return yonder_why(why, err, "server %s did not answer in time", name);
	return yonder_why(why, err, "server %s: %pe", name, ERR_PTR(err));
}

int yonder_ask(const struct yonder_peer *peer, struct yonder_rpc *rpc, char *why)
{
	char cause[YONDER_WHY_SIZE] = "";
	int err;

	rpc->why = cause;
	err = peer->conn ? yonder_request(peer->conn, rpc) : -ENOTCONN;
	rpc->why = NULL;
	return yonder_peer_explain(peer, err, cause, why);
}

int yonder_peer_status(const struct yonder_peer *peer, struct yonder_wire_status *status,
		       u64 deadline)
{
	struct yonder_rpc rpc = { .op = YONDER_REQ_STATUS, .deadline = deadline };

	yonder_rpc_expect(&rpc, status, sizeof(*status));
	return yonder_ask(peer, &rpc, NULL);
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

void yonder_peer_get(struct yonder_peer *peer, struct yonder_server *server)
{
	peer->server = yonder_server_get(server);
	peer->conn = yonder_server_conn(server);
	peer->id = peer->conn ? yonder_conn_info(peer->conn)->server_id : READ_ONCE(server->id);
}

/* A reference to the listed server that stands for @name, whose id none has; or an ERR_PTR(). */
static struct yonder_server *find_by_address(const struct yonder_wire_server *name)
{
	struct yonder_wire_endpoint endpoint = {};
	const struct yonder_wire_member *member;
	struct yonder_server *server = NULL;
	const struct yonder_view_slot *slot;
	u64 id = le64_to_cpu(name->id);
	const struct yonder_view *view;
	char addr[YONDER_ADDR_SIZE];

	strscpy(addr, name->addr, sizeof(addr));
	yonder_endpoint_parse(addr, &endpoint, NULL);
	view = yonder_membership_lock();
	slot = yonder_view_slot_at(view, &endpoint);
	member = yonder_list_member(&view->list, id);
	if (!slot && yonder_view_is_gone(view, id, &endpoint))
		server = ERR_PTR(-EIO);
	else if (slot && (!member || yonder_view_slot_of(view, member) == slot))
		server = yonder_server_get(yonder_slot_server(slot));
	yonder_membership_unlock();
	return server ?: ERR_PTR(-ENXIO);
}

int yonder_peer_find(const struct yonder_wire_server *name, struct yonder_peer *peer)
{
	u64 id = le64_to_cpu(name->id);
	struct yonder_server *server = yonder_server_by_id(id);
	bool caught_up;

	memset(peer, 0, sizeof(*peer));
	if (!server)
		server = find_by_address(name);
	if (IS_ERR(server))
		return PTR_ERR(server);
	yonder_peer_get(peer, server);
	yonder_server_put(server);
	if (!peer->conn)
		return -EHOSTDOWN;
	if (peer->id == id)
		return 0;
	/*
	 * The server that this host is connected to may be the older, and dead. But then whoever
	 * named the newer has also given news of the list that has it.
	 */
	caught_up = yonder_view_is_current(yonder_membership_lock());
	yonder_membership_unlock();
	return caught_up && yonder_link_valid(yonder_conn_link(peer->conn)) ? -EIO : -EHOSTDOWN;
}

int yonder_peer_check(const struct yonder_wire_server *name)
{
	struct yonder_peer peer;
	int err = yonder_peer_find(name, &peer);

	yonder_peer_put(&peer);
	return err;
}

int yonder_holder_find(const struct yonder_wire_server *name, struct yonder_peer *peer, char *why)
{
	int err = yonder_peer_find(name, peer);

	if (err == -ENXIO)
		return yonder_why(why, -EHOSTDOWN, "a server that is needed is not in the pool");
	return err == -EHOSTDOWN ? yonder_peer_down(peer, why) : err;
}

void yonder_peer_put(struct yonder_peer *peer)
{
	yonder_conn_put(peer->conn);
	yonder_server_put(peer->server);
}
