/* SPDX-License-Identifier: GPL-2.0-only */
/* One server together with its present connection, and asking it. */
#ifndef _YONDER_CLUSTER_PEER_H
#define _YONDER_CLUSTER_PEER_H

#include <yonder/wire/object.h>
#include <yonder/wire/session.h>

#include "base/why.h"
#include "cluster/request.h"
#include "cluster/server.h"

/* How long work that has other servers to turn to waits for a silent one. */
#define YONDER_SILENCE_MS	2000

/* References to a server, and to its connection or NULL. @id may be zero. */
struct yonder_peer {
	struct yonder_server *server;
	struct yonder_conn *conn;
	u64 id;
};

/*
 * yonder_request(), with a sentence for a failure. A server that is or goes down
 * gives -EHOSTDOWN.
 */
int yonder_ask(const struct yonder_peer *peer, struct yonder_rpc *rpc, char *why);

/* Do what yonder_ask() does with the result @err of a request, and the server's sentence @cause. */
int yonder_peer_explain(const struct yonder_peer *peer, int err, const char *cause, char *why);

int yonder_peer_status(const struct yonder_peer *peer, struct yonder_wire_status *status,
		       u64 deadline);

/* -ENOENT unless @peer is the home of @key, or holds segments of it. */
int yonder_peer_lookup(const struct yonder_peer *peer, const struct yonder_wire_name *key,
		       struct yonder_wire_object *found, u64 deadline, char *why);

/* Whether @err, from a lookup, says that the server has nothing of the object. */
static inline bool yonder_is_denial(int err)
{
	return err == -ENOENT || err == -EREMOTE;
}

/* Say why @peer is not connected. Returns -EHOSTDOWN. */
int yonder_peer_down(const struct yonder_peer *peer, char *why);

/* Fill in how other servers are to name @peer. */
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

/* What yonder_peer_find() would return, for a caller that has nothing to ask of the server. */
int yonder_peer_check(const struct yonder_wire_server *name);

/* yonder_peer_find(), with -EHOSTDOWN and a sentence in @why for every failure but -EIO. */
int yonder_holder_find(const struct yonder_wire_server *name, struct yonder_peer *peer, char *why);

/* Take references to @server and, if it is up, to its connection. */
void yonder_peer_get(struct yonder_peer *peer, struct yonder_server *server);
void yonder_peer_put(struct yonder_peer *peer);

#endif /* _YONDER_CLUSTER_PEER_H */
