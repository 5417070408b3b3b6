/* SPDX-License-Identifier: GPL-2.0-only */
/* The simulated fabric: connections, and the memory that their verbs reach. */
#ifndef _SIM_LINK_H
#define _SIM_LINK_H

#include <yonder/redo.h>

#include "host.h"

struct lane {
	struct link *link;
	u32 nr;
	u32 slowness;
	u64 verbs;			/* posted so far; which numbers them */
	u64 written;			/* the last WRITE known to have completed */
	u64 flushed;			/* the last READ, atomic or answered call */
	struct list_head posts;		/* chains that have not ended */
	struct list_head works;		/* verbs that have not run to their end */
	struct list_head calls;		/* those that await their answers */
	struct list_head hidden;	/* bytes written that nobody can see yet */
	struct event step;
	struct event land;
	struct event complete;
};

/* Either end can give a connection up, and the other learns of it later. */
struct link {
	struct yonder_link face;	/* poisoned once the pool has let go of it */
	struct list_head node;
	struct host *host;
	u64 id;
	u32 server;
	bool failed;			/* at the client */
	bool dropped;			/* at the server, which is fencing it */
	bool severed;			/* its queue pairs are destroyed */
	bool fenced;
	u64 stalled_until;		/* no verb moves */
	u64 heard;			/* the last heartbeat */
	struct event beat;
	struct event hang_up;		/* tells the other end */
	struct lane lanes[LANES_MAX];
	u32 calls;			/* that the server has taken and not finished */
	u8 *redo;
	struct session *session;	/* the server's */
};

/* A call that has reached its server. */
struct call {
	struct lane *lane;
	struct work *work;		/* NULL once the client has given up */
	bool required;
	u32 room;
	u32 len;
	u8 request[];
};

static inline struct link *link_of(const struct yonder_link *face)
{
	return container_of(face, struct link, face);
}

/* link.c */
struct link *link_create(struct host *host, u32 server, u64 id);
void link_fail(struct link *link, const char *why);
void link_let_go(struct link *link);
void link_sever(struct link *link);
void link_fenced(struct link *link);
struct link *link_latest(u32 host, u32 server);

/* Its host has used memory that is not there. That fails the seed, unless it missed a recall. */
void link_excuse_stale_key(const struct link *link, u64 addr);

bool links_are_calm(void);
bool links_have_ended(void);
void links_destroy(void);

/* When a message sent now could arrive, either way. */
u64 link_open_at(const struct link *link);

/* Sleep while a control message travels. False if the client has given up on it. */
bool link_carry(struct link *link, u64 deadline);

/* lane.c */
void lane_init(struct lane *lane, struct link *link, u32 nr);
void lane_post(struct lane *lane, struct yonder_chain *chain);
void lane_answer(struct call *call, const void *reply, u32 len);
void lane_fail(struct lane *lane);
void lane_sever(struct lane *lane);

/* Returns a key: as on a ConnectX, the last that its server revoked. @name is for traces. */
u32 memory_register(u32 server, void *bytes, u64 addr, u32 size, const char *name_format, ...)
	__printf(5, 6);
void memory_revoke(u32 rkey);
void memory_forget_all(void);

/* waiter.c */
void chain_end(struct yonder_chain *chain, int status);

#endif /* _SIM_LINK_H */
