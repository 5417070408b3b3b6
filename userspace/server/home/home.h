/* SPDX-License-Identifier: GPL-2.0-only */
/* The home of an object keeps its descriptor, its segment table, its openers and their leases. */
#ifndef _YONDERD_HOME_H
#define _YONDERD_HOME_H

#include "home/lease.h"
#include "segment/segment.h"
#include "session/notice.h"

/* A move of one segment, or of the home itself: see migrate/move.c. */
struct move {
	struct session *mover;			/* NULL if there is none */
	struct yonder_wire_server to;
	__le64 serial;
	__le32 nr;
	bool of_home;				/* the home moves; its openers were told to go */
	bool whole;				/* the home takes this server's segments along */
	bool paused;				/* the segment is out of use */
	bool recalled;				/* every host knows of the pause */
	u64 left_at;				/* when the openers were told to go */
	struct yonder_store_image *image;
	u32 len;
};

struct home {
	struct object *object;
	const struct yonder_store_object *record; /* moves when the table grows */
	struct session *creator;		/* until it commits */
	struct lease_table leases;
	struct move move;
	struct list_head openers;
	struct idmap holder_records;		/* in the store, by client */
	struct list_head dirty;			/* in server->dirty_homes */
	u64 due;				/* when @leases next need polling */
	u64 replay_at;				/* when a host is asked to replay an orphan */
	int replays_asked;
	u32 forgetting;				/* FORGET and RECALL notices not acked */
	bool dropping;
	bool log_recalled;			/* the logger has been told to close its log */
	bool fence_unsent;			/* a fence was not relayed, for lack of memory */
};

/* One session's open of an object. */
struct opener {
	struct home *home;
	struct session *session;
	struct list_head home_node;
	struct list_head session_node;
	struct lease_holder *holder;
	struct notice_stream notices;
	u64 cookie;
	u32 forgetting;				/* its share of the home's */
	bool evicted;				/* it is being told to REOPEN */
};

#define home_set(home, field, value) \
	store_set((home)->object->server->store, (home)->record, field, value)

static inline void home_write(struct home *home, const struct yonder_store_object *copy)
{
	store_write(home->object->server->store, home->record, copy);
}

static inline const struct yonder_wire_object *descriptor(const struct home *home)
{
	return &home->record->object;
}

static inline bool is_region(const struct home *home)
{
	return le32_to_cpu(descriptor(home)->kind) == YONDER_KIND_REGION;
}

static inline bool home_is_leaving(const struct home *home)
{
	return home->move.mover && home->move.of_home;
}

/* Nobody can open a region whose home is leaving, so its lost holders do not expire meanwhile. */
static inline bool home_holds_expiry(const struct home *home)
{
	return home_is_leaving(home) && is_region(home);
}

/* When a lease ends, with a margin for a clock that runs slow. */
static inline u64 lease_expiry(u64 renewed, u64 term)
{
	return renewed + term + term / 32;
}

/* home.c */

struct home *home_find(struct server *server, u64 id);

/* Why @wanted cannot describe an object whose home is the server of that id, or NULL. */
const char *descriptor_fault(const struct yonder_wire_object *wanted, u64 server);

/* Become the home of @object, with a @record that is in the store. */
int home_adopt(struct object *object, const struct yonder_store_object *record);

/* Become the home of @object, with a copy of @from and of its first @entries. */
int home_create(struct object *object, const struct yonder_store_object *from, u32 entries);

/* Free @home. The caller then calls object_prune(). */
void home_destroy(struct home *home);

/* Destroy all that this server has of @object. */
void object_destroy(struct object *object);

/* Have the lease table polled before the server next sleeps, or now. */
void home_mark_dirty(struct home *home);
void home_poll_leases(struct home *home);
void homes_poll(struct server *server);

/* Give each host that had the region when its home began to leave a whole term to come back in. */
void home_extend_leases(struct home *home);

/* End the move, if there is one, whether it has been committed or not. */
void home_end_move(struct home *home);

/* Tell each home that a session has proved the key, or has ended. */
void homes_connect(struct session *session);
void homes_disconnect(struct session *session);

/* opener.c */

struct opener *opener_find(struct home *home, const struct session *session);

/* End an open. Unless @clean, it leaves a lost holder that may use its leases until @expires. */
void opener_end(struct opener *opener, bool clean, u64 expires);

/* Queue a notice about segment @nr or, unless @range is NULL, about a lease. */
void opener_notify(struct opener *opener, enum yonder_wire_notice_op op, u32 nr,
		   const struct yonder_fences *range, enum yonder_lease_mode mode);
void home_notify_all(struct home *home, enum yonder_wire_notice_op op, u32 nr);
request_handler serve_open, serve_close;

/* catalog.c */

/* Fill in what this server knows of @object, in zeroed memory. */
void object_describe(const struct object *object, struct yonder_wire_object *out);

/* Whether @session, which may be NULL, is to know of @object. */
bool object_is_visible(const struct object *object, const struct session *session);
const char *object_name(const struct object *object);

/* The object of that name that @session may know of, or NULL. */
struct object *object_find_name(const struct session *session, const char *name);
bool name_is_reserved(struct server *server, const char *name);

/* Whether the sender of @req has reserved @name for the object of that id. */
bool name_is_own(struct request *req, __le64 object, const char *name);
int name_reserve(struct request *req, const struct yonder_wire_name *name);

/* End a session's reservations, and the objects that it has not committed. */
void reservations_cancel(struct session *session);
request_handler serve_list, serve_recheck, serve_unreserve, serve_commit, serve_setattr;

/* swap.c */

/* If the region is for swap, keep it off the host of @session, its creator or its writer. */
void home_note_user(struct home *home, const struct session *session, bool creator);
request_handler serve_home_fits;

/* holder_record.c */

/* @client opens the object, and so has given up any earlier open. Call before it gets a lease. */
bool holder_record_add(struct home *home, u64 client, const char *host);

/* Take over a host that may still be using what the object's last home gave it. */
bool holder_record_inherit(struct home *home, const struct yonder_store_lost_holder *lost);
bool holder_record_is_inherited(const struct home *home, u64 client);

/* Forget the hosts that the lease table has done with. */
void holder_records_prune(struct home *home);

/* On a restart: make a lost holder of a record in the store. */
int holder_record_restore(struct server *server, const void *block);

/* ring.c */

/* How much memory the home with @record must keep free for a write log. */
u64 home_record_reserve(const struct yonder_store_object *record);

/* A new home takes a ring in its record for an orphan. One that goes frees the reserve. */
void home_log_adopt(struct home *home);
void home_log_release(struct home *home);

/* Have an orphan replayed, if it is due. Returns when to call again, or U64_MAX. */
u64 home_log_poll(struct home *home);

/* Ask the logger, if there is one, to close its log. Returns whether there is. */
bool home_log_recall(struct home *home);

/* Ask for the reserves of all indexes but @wanted_by. Returns whether any is going to be freed. */
bool homes_recall_reserves(struct server *server, u64 wanted_by);

/* Refuse with @err, and name the index with the largest reserve. Zero if none has one. */
int refuse_reserved(struct request *req, int err);
request_handler serve_log_open, serve_log_trim, serve_log_spend, serve_log_close, serve_log_claim,
		serve_log_unclaim;

/* lease_request.c */

/* Write a struct yonder_wire_range and its keys. Returns their length. */
u32 range_to_wire(void *out, const struct yonder_fences *range, enum yonder_lease_mode mode);
request_handler serve_want, serve_lease, serve_leases, serve_activity, serve_lock_exclusive,
		serve_repair, serve_unlock_exclusive;

#endif /* _YONDERD_HOME_H */
