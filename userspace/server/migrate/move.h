/* SPDX-License-Identifier: GPL-2.0-only */
/* What the control plane has for moving segments and homes: see <yonder/wire/move.h>. */
#ifndef _YONDERD_MOVE_H
#define _YONDERD_MOVE_H

#include "control/control.h"

/* move.c: the home's part */
static inline bool home_is_leaving(const struct home *home)
{
	return home->move.mover && home->move.of_home;
}

/* Nobody can open a region whose home is leaving, so its users' lost holders do not expire meanwhile. */
static inline bool home_holds_expiry(const struct home *home)
{
	return home_is_leaving(home) && is_region(home);
}

/* In a whole move: the serial of the copy of segment @nr. */
static inline u64 move_copy_serial(const struct move *move, u32 nr)
{
	return le64_to_cpu(move->serial) + 1 + nr;
}

void move_end(struct home *home);
/* What a move has to say to a SEGMENT_RETIRE: one if nothing. */
int move_judge(struct home *home, const struct yonder_wire_verdict *verdict);
void home_note_user(struct home *home, const struct session *session, bool creator);
int serve_move_begin(struct request *req);
int serve_move_recall(struct request *req);
int serve_move_commit(struct request *req);
int serve_move_cancel(struct request *req);
int serve_home_fits(struct request *req);
int serve_home_leave(struct request *req);
int serve_home_read(struct request *req);

/* image.c: a home, packed for the journey */
struct yonder_store_image *image_pack(const struct home *home, const struct yonder_wire_server *to,
				      u32 *len);
bool image_is_sound(const struct server *server, const struct yonder_store_image *image, u32 len);
int image_unpack(struct server *server, const struct yonder_store_image *image);

static inline const struct yonder_store_object *image_record(const struct yonder_store_image *image)
{
	return (const void *)(image + 1);
}

/* migration.c: homes that are arriving, or have left */
int migration_depart(struct home *home);
/* Refuse a request that needs the home of object @id, which is not here. */
int migration_refuse(struct request *req, u64 id);
/* The same for a LOOKUP, if a migration says more than the segments that are here. */
int migration_lookup(struct request *req, const struct yonder_wire_name *name, bool found);
bool migration_awaits(struct server *server, const char *name);
/* The name of a region on its way here that must keep apart from that one, or NULL. */
const char *migration_conflict(struct server *server, __le64 id, __le64 apart_from);
bool migrations_pending(struct server *server);
void migration_purge(struct server *server, u64 id);
int migration_restore(struct server *server, const struct yonder_store_migration *record);
int migrations_resume(struct server *server);
void migrations_disconnect(struct session *session);
void migrations_poll(struct server *server);
void migrations_exit(struct server *server);
int serve_home_write(struct request *req);
int serve_home_retire(struct request *req);
int serve_home_settle(struct request *req);
int serve_migration(struct request *req);
int serve_relabel(struct request *req);

/* apart.c */
static inline bool must_keep_apart(__le64 a, __le64 a_apart_from, __le64 b, __le64 b_apart_from)
{
	return a_apart_from == b || b_apart_from == a;
}

/* Refuse to take in any of region @id if that would bring it together with a rival. */
int check_anti_affinity(struct request *req, __le64 id, __le64 apart_from, const char *name);

/* freeze.c: the part of the server that a segment leaves */
static inline bool segment_is_frozen(const struct segment *segment)
{
	return segment->record->frozen;
}

/* False if it cannot be yet. */
bool segment_thaw(struct segment *segment);
void redo_discard_stale(struct server *server, const struct fence *fence);
int serve_segment_freeze(struct request *req);

/* drain.c */
static inline bool server_is_closed(const struct server *server)
{
	const struct drain *drain = &server->drain;

	return (drain->mover && !drain->balancing) || drain->finished || drain->stopping ||
	       server->outside;
}

int refuse_closed(struct request *req);
void drain_disconnect(struct session *session);
void drain_poll(struct server *server);
int serve_drain(struct request *req);
int serve_lend(struct request *req);

#endif /* _YONDERD_MOVE_H */
