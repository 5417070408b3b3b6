/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Asking servers. Wherever a function takes @why, that is NULL or
 * YONDER_WHY_SIZE bytes in which a failure leaves a sentence.
 */
#ifndef _YONDER_CLUSTER_PEER_H
#define _YONDER_CLUSTER_PEER_H

#include <yonder/wire/object.h>
#include <yonder/wire/session.h>

#include "base/why.h"
#include "cluster/request.h"
#include "cluster/server.h"

/* References to a server, and to its connection or NULL. @id may be zero. */
struct yonder_peer {
	struct yonder_server *server;
	struct yonder_conn *conn;
	u64 id;
};

/* The listed servers at one instant, in the order of their ids. */
struct yonder_members {
	unsigned int nr;
	struct yonder_peer peers[YONDER_SERVERS_MAX];
};

#define yonder_for_each_peer(peer, members) \
	for (peer = (members)->peers; peer < (members)->peers + (members)->nr; peer++)

/* Wait a moment before trying again: zero, -ETIMEDOUT or -EINTR. */
int yonder_pause(u64 deadline);

/* Like yonder_request(); but a server that is or goes down gives -EHOSTDOWN. */
int yonder_ask(const struct yonder_peer *peer, struct yonder_rpc *rpc, char *why);

/* A server that has yet to join the pool shows as closed. */
int yonder_peer_status(const struct yonder_peer *peer, struct yonder_wire_status *status,
		       u64 deadline);

/* -ENOENT unless @peer is the home of @key, or holds segments of it. */
int yonder_peer_lookup(const struct yonder_peer *peer, const struct yonder_wire_name *key,
		       struct yonder_wire_object *found, u64 deadline, char *why);

/* Say why @peer is not connected. Returns -EHOSTDOWN. */
int yonder_peer_blame(const struct yonder_peer *peer, char *why);

void yonder_peer_name(const struct yonder_peer *peer, struct yonder_wire_server *name);

/**
 * yonder_peer_find() - reach a server that another has named
 * @name: its id, and the address under which it was recorded
 * @peer: to be put, whatever the result; @peer->server may be NULL
 *
 * Return: zero; -EHOSTDOWN if it is down; -EIO if what it held is lost, because
 * another server now answers at its address or the pool has taken it out; or -ENXIO
 * if this host has yet to hear from it.
 */
int yonder_peer_find(const struct yonder_wire_server *name, struct yonder_peer *peer);
void yonder_peer_put(struct yonder_peer *peer);

/* NULL if out of memory. */
struct yonder_members *yonder_members_get(void);
void yonder_members_put(struct yonder_members *members);

/*
 * Whether @members has every member, by all that the servers have said so far. Ask this
 * after they have all denied something, before believing that the pool lacks it.
 */
bool yonder_members_complete(const struct yonder_members *members);

#endif /* _YONDER_CLUSTER_PEER_H */
