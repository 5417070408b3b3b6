/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The memory servers of one index, around yonderd's own fencing, allocator and
 * lease table. A control message is a call, made at the moment that it arrives.
 */
#ifndef _SIM_SERVER_H
#define _SIM_SERVER_H

#include "util/extent.h"
#include "home/lease.h"
#include "offload/serve_lock.h"
#include "link.h"

#define HOME		0
#define OBJECT_ID	0x0b1ec7
#define SEGMENTS_MAX	256

struct segment {
	u8 *bytes;		/* NULL if the number is free */
	u32 size;
	u32 server;
	u32 rkey;
	u64 addr;
	enum yonder_space space;
	bool retiring;
	struct extent_map map;
};

/* server.c */
void servers_create(void);
void servers_destroy(void);

/* The host's earlier connection there must have been fenced. */
struct link *server_accept(struct host *host, u32 server);
void server_drop(struct link *link, const char *why);
void server_fence(struct link *link, const char *why);
void servers_assert_unlocked(void);

/* NULL unless that server serves its locks. */
struct yonder_lock_table *server_lock_table(u32 server);

/* call.c */
void server_call(struct call *call);
void server_await_calls(struct link *link);
void server_threads_destroy(void);

/* segment.c */
extern struct segment segments[SEGMENTS_MAX];

/* Raised by a repair, which takes back all that is in the stashes of absent hosts. */
extern u64 repair_epoch;

void segments_create(void);
void segments_destroy(void);
u32 space_unit(enum yonder_space space);
bool segment_alloc(u32 server, struct yonder_extent *extent);
void segment_free(const struct yonder_extent *extent);

/* Destroy the retiring segments that every host has forgotten. */
void segments_reap(void);

/* home.c: what the home knows of one open. */
struct session {
	struct list_head node;
	struct link *link;
	struct lease_holder *holder;
	enum yonder_wire_notice_op notice;	/* on its way, or zero */
	enum yonder_lease_mode mode;
	struct yonder_range range;
	u8 bounds[2][YONDER_KEY_MAX];
};

extern struct lease_table leases;
extern struct list_head sessions;

void home_create(void);
void home_destroy(void);
void home_open(struct link *link, bool clean);
void home_heard(struct link *link);
void home_acked(struct link *link, bool unclean);
void home_lost(struct link *link);

/* After a request. With @progress, those that wait are tried again. */
void home_run(bool progress);

#endif /* _SIM_SERVER_H */
