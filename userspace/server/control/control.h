/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of the control plane share. */
#ifndef _YONDERD_CONTROL_H
#define _YONDERD_CONTROL_H

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <asm/byteorder.h>
#include <linux/kernel.h>
#include <linux/ktime.h>
#include <linux/limits.h>
#include <yonder/wire/dax.h>
#include <yonder/wire/lease.h>
#include <yonder/wire/move.h>
#include <yonder/wire/notice.h>
#include <yonder/wire/session.h>
#include <yonder/wire/task.h>

#include "control/server.h"
#include "home/lease.h"
#include "util/log.h"

/* What this server has of an object: its descriptor, some segments, or both. */
struct object {
	struct server *server;
	u64 id;
	struct home *home;
	struct idmap segments;		/* by number, and then by serial */
	u64 epoch;
};

/* Of one segment, or of the home itself. */
struct move {
	struct session *mover;			/* NULL if there is none */
	struct yonder_wire_server to;
	__le64 serial;
	__le32 nr;
	bool of_home;				/* and its openers have been told to go */
	bool whole;				/* the home takes this server's segments along */
	bool paused;				/* the segment is out of use */
	bool recalled;				/* and every host knows */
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
	struct list_head holder_records;
	struct list_head dirty;
	u64 due;
	u32 forgetting;				/* FORGET and RECALL notices not acked */
	bool dropping;
	bool fence_unsent;			/* for lack of memory */
};

struct opener {
	struct home *home;
	struct session *session;
	struct list_head home_node;
	struct list_head session_node;
	struct lease_holder *holder;
	u64 cookie;
	u32 forgetting;
	bool notified;				/* it has a notice to ack */
	bool change_queued;
	bool evicted;				/* it is being told to REOPEN */
};

/* The record of memory that has no segment any more, but that a worker may still be in. */
struct retired_memory {
	struct list_head node;
	const struct yonder_store_segment *record;
	u64 last_viewed;
};

struct segment {
	struct retired_memory retired;			/* must come first */
	struct object *object;
	const struct yonder_store_segment *record;
	void *memory;
	u32 size;
	u32 unit;				/* zero in a region */
	u32 copied;				/* to its refuge */
	const struct yonder_store_segment *relocation;	/* see escape.c */
	struct mr mr;
	struct extent_map map;

	u64 coordinator;				/* ask if this connection ends */
	struct list_head doubt;
	u64 ask_at;
	u32 asked;

	u64 freezer;				/* the connection that is copying it */
	bool revoked;				/* it is frozen, and has no new key yet */
	bool may_thaw;				/* the home was asked with no freezer about */
	u64 last_viewed;			/* the generation in which it left the view */
};

/**
 * struct request - one attempt at a request
 * @server: where it came
 * @session: from whom
 * @body: at least as long as its op requires
 * @len: its length
 * @reply: YONDER_WIRE_BODY_MAX bytes, for reply_add()
 * @reply_len: how many are in use
 * @home: of the object that it names, if its op needs one
 * @opener: likewise
 * @again: it has been tried before
 * @late: it has waited as long as it may
 *
 * A handler that returns -EAGAIN is called again until it is late, and one that
 * returns -EINPROGRESS until it returns something else.
 */
struct request {
	struct server *server;
	struct session *session;
	const void *body;
	u32 len;
	void *reply;
	u32 reply_len;
	struct home *home;
	struct opener *opener;
	bool again;
	bool late;
};

static inline void server_wake_at(struct server *server, u64 when)
{
	server->due = min(server->due, when);
}

static inline u64 le64_add(__le64 *field, u64 addend)
{
	*field = cpu_to_le64(le64_to_cpu(*field) + addend);
	return le64_to_cpu(*field);
}

/* With a margin, for a clock that runs slow. */
static inline u64 lease_expiry(u64 renewed, u64 term)
{
	return renewed + term + term / 32;
}

#define wire_string_ok(field)	memchr(field, 0, sizeof(field))

/* session.c */
void session_send(struct session *session, struct yonder_wire_header header, const void *body,
		  u32 len);
void session_fence(struct session *session, const char *why);
bool session_fence_client(struct session *asker, u64 client, const char *why);
void session_poll(struct session *session);
int serve_fence(struct request *req);

/* server.c */
/* YONDER_WIRE_SERVED_LOCKS, YONDER_WIRE_DEVICE_LOCKS or zero. */
u32 server_lock_flags(const struct server *server);
int serve_status(struct request *req);

/* members.c */
int members_restore(struct server *server);
/* What goes in the header of each of its messages: see <yonder/members.h>. */
u32 members_news(struct server *server);
int serve_members(struct request *req);
int serve_set_members(struct request *req);

/* restore.c */
int server_restore(struct server *server);

/* handshake.c */
int serve_hello(struct request *req);
int serve_auth(struct request *req);

/* request.c */
void request_receive(struct session *session, const struct yonder_wire_header *header, u32 len);
void requests_retry(struct server *server);
void requests_cancel(struct session *session);

/* Refuse the session's waiting request to create that segment. Not from a request that waits. */
void requests_withdraw_create(struct session *session, const struct yonder_wire_verdict *verdict);

/* Zeroed room at the end of the reply, or NULL if it is full. */
void *reply_add(struct request *req, size_t len);
__printf(2, 3) void reply_explain(struct request *req, const char *format, ...);

/* Explains, and is -@err. */
#define refuse(req, err, ...)	(reply_explain(req, __VA_ARGS__), -(err))

/* notice.c */
struct relay {
	struct yonder_wire_server to;
	enum yonder_wire_op op;
	u64 object;
	union {
		struct yonder_wire_id id;
		struct yonder_wire_verdict verdict;
	};
	/* @status is -ENOTCONN if the session ended first. */
	void (*done)(struct session *session, const struct relay *relay, int status);
};

/* Without memory, these three fail the session. */
void notice_queue(struct opener *opener, enum yonder_wire_notice_op op, u32 nr, const void *extra,
		  u32 len);
bool notice_relay(struct session *session, const struct relay *relay);
void notice_evacuate(struct session *session);
void notice_acked(struct session *session, const struct yonder_wire_header *ack);
u64 notices_deadline(const struct session *session);
void notices_forget_opener(struct opener *opener);
void notices_cancel(struct session *session);

/* catalog.c */
bool name_is_valid(const char name[YONDER_WIRE_NAME_SIZE]);
const char *descriptor_fault(const struct yonder_wire_object *wanted, u64 server);
struct object *object_get(struct server *server, u64 id);
void object_prune(struct object *object);
void object_destroy(struct object *object);
void object_describe(const struct object *object, struct yonder_wire_object *out);
bool name_is_reserved(struct server *server, const char *name);
void reservations_cancel(struct session *session);
int serve_lookup(struct request *req);
int serve_list(struct request *req);
int serve_reserve(struct request *req);
int serve_recheck(struct request *req);
int serve_unreserve(struct request *req);
int serve_create(struct request *req);
int serve_commit(struct request *req);
int serve_setattr(struct request *req);
int serve_drop(struct request *req);
int serve_purge(struct request *req);

/* home.c */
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

struct home *home_find(struct server *server, u64 id);
int home_adopt(struct object *object, const struct yonder_store_object *record);
int home_create(struct object *object, const struct yonder_wire_object *wanted);
void home_destroy(struct home *home);
void home_mark_dirty(struct home *home);
void home_notify_all(struct home *home, enum yonder_wire_notice_op op, u32 nr);
void homes_poll(struct server *server);
void homes_connect(struct session *session);
void homes_disconnect(struct session *session);
struct opener *opener_find(struct home *home, const struct session *session);
void opener_acked(struct opener *opener, enum yonder_wire_notice_op op, bool unclean);
int serve_open(struct request *req);
int serve_close(struct request *req);

/* holder record.c */
bool holder_record_add(struct home *home, u64 client, const char *host);
bool holder_record_is_inherited(const struct home *home, u64 client);
void holder_records_prune(struct home *home);
int holder_record_restore(struct home *home, const struct yonder_store_holder *record);
bool holder_record_inherit(struct home *home, const struct yonder_store_lost_holder *lost);

/* leasing.c */
#define LEASE_RANGE_WIRE_MAX	(sizeof(struct yonder_wire_range) + 2 * YONDER_KEY_MAX)

u32 range_to_wire(void *out, const struct lease_range *range, enum yonder_lease_mode mode);
int serve_openers(struct request *req);
int serve_want(struct request *req);
int serve_lease(struct request *req);
int serve_leases(struct request *req);
int serve_activity(struct request *req);
int serve_lock_exclusive(struct request *req);
int serve_repair(struct request *req);
int serve_unlock_exclusive(struct request *req);

/* table.c */
const struct yonder_store_object *table_new(struct store *store,
					    const struct yonder_store_object *from, u32 entries,
					    size_t size);
bool table_is_sound(const struct store *store, const struct yonder_store_object *record);
void table_resume(struct home *home);
void table_add_up(const struct home *home, struct yonder_wire_object *out);
const struct yonder_wire_server *table_next_server(const struct home *home, u64 after, u64 skip);
const struct yonder_wire_segment *table_committed(const struct home *home, __le32 nr);
void table_relocate(struct home *home, __le32 nr, __le64 serial,
		    const struct yonder_wire_server *to);
u32 table_length(const struct home *home);
bool table_is_settled(const struct home *home);
int table_retire(struct home *home, const struct yonder_wire_verdict *verdict);
void table_forgotten(struct home *home, u32 notices);
void table_abandon(struct home *home, u64 connection);
int serve_table(struct request *req);
int serve_segment_begin(struct request *req);
int serve_segment_commit(struct request *req);
int serve_segment_retire(struct request *req);
int serve_resize(struct request *req);

/* segment.c */
#define segment_set(segment, field, value) \
	store_set((segment)->object->server->store, (segment)->record, field, value)

static inline void segment_record_generation(struct segment *segment)
{
	segment_set(segment, generation, cpu_to_le32(mr_generation(&segment->mr)));
}

static inline enum yonder_store_segment_state segment_state(const struct segment *segment)
{
	return le32_to_cpu(segment->record->state);
}

static inline void segment_set_state(struct segment *segment, enum yonder_store_segment_state state)
{
	segment_set(segment, state, cpu_to_le32(state));
}

static inline u64 segment_marks(const struct yonder_store_segment *record)
{
	return le64_to_cpu(record->readers | record->writers);
}

static inline bool segment_size_ok(u32 size)
{
	return size && size <= YONDER_WIRE_SEGMENT_MAX && !(size % YONDER_WIRE_SEGMENT_ALIGN);
}

bool node_size_ok(u32 size);
struct segment *segment_find(const struct object *object, u32 nr);
struct segment *segment_judged(struct server *server, const struct yonder_wire_verdict *verdict);
void *segment_locate(struct server *server, u64 id, u32 nr, u32 offset, u32 len);
u64 segment_allocated(const struct segment *segment);

/* Add the segment's key to the reply, which has room. -EAGAIN while it is being registered. */
int segment_reply_key(struct request *req, const struct segment *segment);
void segment_keep(struct segment *segment);
void segment_destroy(struct segment *segment);
int segment_restore(struct server *server, const struct yonder_store_segment *record);
int serve_segment_create(struct request *req);
int serve_segment_settle(struct request *req);
int serve_keys(struct request *req);

/* erase.c */

/* Wipe the memory of a record that is FILLING, and free both. Close its MR first. */
void segment_erase(struct server *server, const struct yonder_store_segment *record);

/* Of the store, less what is about to be free. */
u64 server_used_bytes(const struct server *server);

/* Whether some memory is about to be free, and the store will then have @size bytes to spare. */
bool room_is_coming(const struct server *server, u64 size);

/* What a request that destroyed segments returns: it waits a while for their memory to go back. */
int await_erasures(struct request *req);

/* dax client.c */
bool dax_client_is_connected(const struct server *server, u32 slot);
int dax_client_restore(struct server *server, const struct yonder_store_dax_client *record);
bool dax_clients_known(const struct server *server, const struct yonder_store_segment *record);
void dax_clients_resume(struct server *server);
void dax_clients_connect(struct session *session);
void dax_clients_disconnect(struct session *session);
u64 dax_clients_held_bytes(const struct server *server);
int serve_probe(struct request *req);
int serve_attach(struct request *req);
int serve_map(struct request *req);
int serve_unmap(struct request *req);
int serve_unmap_old(struct request *req);
int serve_write_off(struct request *req);

/* escape.c */
bool segment_was_relocated(const struct store *store, const struct yonder_store_segment *record);
void segment_cancel_relocation(struct segment *segment);
int dax_begin_owner_epoch(struct request *req, struct object *object, u64 owner_epoch);

/* space.c */
void segment_bitmap_changed(struct segment *segment);
int serve_alloc(struct request *req);
int serve_free(struct request *req);
int serve_bitmap(struct request *req);
int serve_segment_mark(struct request *req);

/* sweep.c */
void segment_doubt(struct segment *segment);
void segment_doubt_if_empty(struct segment *segment);
bool doubts_hurry(struct server *server);
struct session *session_pick_relay(struct server *server);
void segments_disconnect(struct session *session);
void reclaim_poll(struct server *server);

/* run.c */
int job_pool_init(struct server *server);
void job_pool_poll(struct server *server);
int serve_task(struct request *req);

/* Halt the session's tasks, or those in the segment. On return they are out of the store. */
void job_pool_cancel(struct session *session);
void job_pool_halt_in(struct segment *segment);

/* view.c */
void views_init(struct views *views);
int views_start(struct server *server, u32 viewers);
void views_exit(struct server *server);
void views_poll(struct server *server);
void view_add(struct segment *segment);

/* Keep workers out of a segment that has been frozen, and see whether the last has gone. */
void view_remove(struct segment *segment);
bool view_is_left(const struct segment *segment);

/* Erase the segment's present record, and free @retired, as soon as no worker can be in it. */
void segment_retire_memory(struct segment *segment, struct retired_memory *retired);

/* Of the records that wait for that, and that no dax client holds back. */
u64 retired_bytes(const struct server *server);
bool record_is_retired(const struct server *server, const struct yonder_store_segment *record);

#endif /* _YONDERD_CONTROL_H */
