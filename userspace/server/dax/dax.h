/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A dax client is a host that reaches the store by load and store. Nothing can fence one,
 * so each leaves its mark on the segments that it maps, and memory that bears a mark is
 * held back until the mark has gone. Marks last through a restart.
 */
#ifndef _YONDERD_DAX_H
#define _YONDERD_DAX_H

#include "segment/segment.h"

/* client.c */

bool dax_client_is_connected(const struct server *server, u32 slot);

/* The size of the segments that have gone, but whose memory is held back. */
u64 dax_clients_held_bytes(const struct server *server);

/* Let go of the marks that a session's arrival, or its end, shows to be void. */
void dax_clients_connect(struct session *session);
void dax_clients_disconnect(struct session *session);

/* On a restart: take up each record, check the marks of each segment, and then tidy up. */
int dax_client_restore(struct server *server, const void *block);
bool dax_clients_known(const struct server *server, const struct yonder_store_segment *record);
void dax_clients_resume(struct server *server);

request_handler serve_probe, serve_attach, serve_map, serve_unmap, serve_unmap_old, serve_write_off;

/* relocate.c */

/* Whether a restart has found a copy of @record of a later owner epoch, which is what counts. */
bool segment_was_relocated(const struct store *store, const struct yonder_store_segment *record);

/* Before a host gets keys in @owner_epoch, get @object's segments away from earlier writers. */
int dax_begin_owner_epoch(struct request *req, struct object *object, u64 owner_epoch);

#endif /* _YONDERD_DAX_H */
