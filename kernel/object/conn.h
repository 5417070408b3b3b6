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

/* Under the object's mutex. */

/* Find or add the part for @server. NULL if there is no room. */
struct yonder_object_conn *yonder_object_conn_get(struct yonder_object *object,
						  const struct yonder_wire_server *server);
struct yonder_object_conn *yonder_object_conn_find(struct yonder_object *object,
						   struct yonder_conn *conn);

/* With the object shut. */

/* -ENOTCONN if @conn has failed, or the part has yet to let go of one that has. */
int yonder_object_conn_attach(struct yonder_object_conn *oconn, struct yonder_conn *conn);
void yonder_object_conn_detach(struct yonder_object *object, struct yonder_object_conn *oconn);

/* Make all this host's WRITEs visible to others. False if some may yet land. */
bool yonder_object_flush(struct yonder_object *object);

/* Let go of each server but @keep that has no known segment, so that its end goes unnoticed. */
void yonder_object_conns_trim(struct yonder_object *object, const struct yonder_object_conn *keep);

void yonder_object_conns_free(struct yonder_object *object);

/* Whether its home, or the server of a segment, is seen to be down. Waits for nothing. */
bool yonder_object_has_server_down(struct yonder_object *object);

int yonder_object_conns_init(void);
void yonder_object_conns_exit(void);

#endif /* _YONDER_OBJECT_CONN_H */
