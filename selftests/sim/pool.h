/* SPDX-License-Identifier: GPL-2.0-only */
/* A host's side of the pool: kernel/object/, over simulated servers. */
#ifndef _SIM_POOL_H
#define _SIM_POOL_H

#include "server.h"

#define STASH_MAX	1024

struct yonder_object {
	struct host *host;
	struct link *home;		/* on which it is open, if it is */
	struct link *lost[SERVERS_MAX];	/* the last connection that has ended */
	u32 helpers;			/* fibers */
	bool closing;
	u32 activity;

	u32 inside;
	bool shut;			/* by the keeper */
	bool seizing;
	bool seized;			/* shut for all but the seizer */
	bool seizer_inside;
	bool quiesced;
	bool recalled;

	struct yonder_segment known[SEGMENTS_MAX];	/* size zero: not known */
	u64 epoch;
	bool overstocked;
	u32 stashed;
	struct yonder_extent stash[STASH_MAX];		/* the last in is the first out */
};

/* keeper.c: connects, and does what has to be done with the gate shut. */
struct yonder_object *object_create(struct host *host);
void object_connect(struct yonder_object *object);
void object_close(struct yonder_object *object);
bool object_is_healthy(const struct yonder_object *object);
void object_recall_segments(struct yonder_object *object);

/* gate.c */
void object_assert_inside(const struct yonder_object *object, const char *what);
bool object_knows(const struct yonder_object *object, u32 nr);
void object_learn(struct yonder_object *object, u32 nr);

/* YONDER_WIRE_READING and _WRITING, since the last call. */
u32 object_activity(struct yonder_object *object);

/* Sleep until something about the host changes, or fail as object.h says. */
int object_wait(struct yonder_object *object, u64 deadline);

/* Carry a request to the home. On success @object->home has a session, until the next sleep. */
int object_ask_home(struct yonder_object *object, u64 deadline);

/* As YONDER_IOC_LEASE. */
int object_take_lease(struct yonder_object *object, const struct lease_range *range, u32 mode,
		      u64 deadline);

/* stash.c */
void stash_return(struct yonder_object *object, u32 keep);
void stash_follow_epoch(struct yonder_object *object);

#endif /* _SIM_POOL_H */
