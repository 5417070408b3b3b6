/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The connections that an object's verbs use.
 *
 * One is attached only while the gate is shut. Otherwise a batch could check
 * its lease, stall until this host had been fenced everywhere, and then write
 * through a new connection that the fence had never seen.
 */
#ifndef _YONDER_OBJECT_CONN_H
#define _YONDER_OBJECT_CONN_H

#include "object/object.h"

/* An object's dealings with one server. It lasts as long as the object. */
struct yonder_object_conn {
	struct list_head node;
	struct yonder_wire_server server;
	struct yonder_conn *conn;	/* the one that the object's verbs may use, or NULL */
	u64 bytes;			/* the size of the known segments on that server */
	bool unfenced;			/* its connection ended with WRITEs that may yet land */
};

/* Under the object's mutex: find or add the entry for @server. NULL if there is no room. */
struct yonder_object_conn *yonder_object_conn_get(struct yonder_object *object,
						  const struct yonder_wire_server *server);

/* With the gate shut: give @oconn @conn. -ENOTCONN if that, or the one it holds, has failed. */
int yonder_object_conn_attach(struct yonder_object *object, struct yonder_object_conn *oconn,
			      struct yonder_conn *conn);
/* With the gate shut: let go of @oconn's connection, if it has one. */
void yonder_object_conn_detach(struct yonder_object *object, struct yonder_object_conn *oconn);

/* With the gate shut: let go of each server but @keep that has no known segment. */
void yonder_object_conns_trim(struct yonder_object *object, const struct yonder_object_conn *keep);

/* Under the object's mutex: make this host's WRITEs visible. False if some may yet land. */
bool yonder_object_flush(struct yonder_object *object);

/* The size of the object's known segments: all, or those @on one server. Does not wait. */
u64 yonder_object_bytes(struct yonder_object *object, const struct yonder_server *on);

/* Whether the object's home, or the server of a segment, is seen to be down. Does not wait. */
bool yonder_object_has_server_down(struct yonder_object *object);

/* Where flushes put what they read, which nobody looks at. */
extern struct yonder_arena *yonder_flush_sink;

#endif /* _YONDER_OBJECT_CONN_H */
