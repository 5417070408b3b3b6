/* SPDX-License-Identifier: GPL-2.0-only */
/* Moving segments and homes between servers, by the steps in <yonder/wire/move.h>. */
#ifndef _YONDERD_MIGRATE_H
#define _YONDERD_MIGRATE_H

#include <yonder/wire/move.h>

#include "home/table.h"

/* move.c */

/* In a whole move: the serial of the copy of segment @nr. */
static inline u64 move_copy_serial(const struct move *move, u32 nr)
{
	return le64_to_cpu(move->serial) + 1 + nr;
}

request_handler serve_move_begin, serve_move_recall, serve_move_commit, serve_move_cancel,
		serve_home_leave, serve_home_read;

/* image.c */

/* Pack a home for server @to, in *@len bytes that the caller frees. NULL without memory. */
struct yonder_store_image *image_pack(const struct home *home, const struct yonder_wire_server *to,
				      u32 *len);

/* Whether @len bytes, which are not trusted, are the image of a home for @server. */
bool image_is_sound(const struct server *server, const struct yonder_store_image *image, u32 len);

/* Become the home that @image describes. After a restart, part of that may be done already. */
int image_unpack(struct server *server, const struct yonder_store_image *image);

static inline const struct yonder_store_object *image_record(const struct yonder_store_image *image)
{
	return (const void *)(image + 1);
}

/* migration.c */

/* Store that @home has left, and destroy it. This is the commit point of its migration. */
int migration_depart(struct home *home);

/* Refuse a request that needs the home of object @id, which is not here. */
int migration_refuse(struct request *req, u64 id);

/* Refuse a LOOKUP if a migration says more than the segments that have been @found here. */
int migration_lookup(struct request *req, const struct yonder_wire_name *name, bool found);

/* Whether the home of an object of that name is on its way here. */
bool migration_awaits(struct server *server, const char *name);

/* The name of a region on its way here that must keep apart from region @id, or NULL. */
const char *migration_conflict(struct server *server, __le64 id, __le64 apart_from);

/* Forget where the home of an object that has been dropped went. */
void migration_purge(struct server *server, u64 id);

/* On a restart: take up each record, and then finish what the last server was killed in. */
int migration_restore(struct server *server, const void *block);
int migrations_resume(struct server *server);
void migrations_disconnect(struct session *session);
void migrations_poll(struct server *server);
void migrations_exit(struct server *server);
request_handler serve_home_expect, serve_home_write, serve_home_retire, serve_home_settle,
		serve_migration, serve_relabel;

/* admission.c */

static inline bool must_keep_apart(__le64 a, __le64 a_apart_from, __le64 b, __le64 b_apart_from)
{
	return a_apart_from == b || b_apart_from == a;
}

/* Refuse to take in any of region @id if a region that it must keep apart from is here. */
int check_anti_affinity(struct request *req, __le64 id, __le64 apart_from, const char *name);

/* Refuse a request because server_is_closed(). */
int refuse_closed(struct request *req);

/* drain.c */

/* Have a client drain the server. After each server_poll(), see whether that is over. */
void server_begin_stopping(struct server *server);
bool server_may_stop(struct server *server);
void drain_disconnect(struct session *session);
void drain_poll(struct server *server);
request_handler serve_drain, serve_lend;

#endif /* _YONDERD_MIGRATE_H */
