/* SPDX-License-Identifier: GPL-2.0-only */
/* Deciding what is to leave a server, and where each thing can go. */
#ifndef _YONDER_ADMIN_MOVE_PLAN_H
#define _YONDER_ADMIN_MOVE_PLAN_H

#include "object/object.h"

/* Take everything away, homes too. */
#define YONDER_PLAN_ALL		U64_MAX
/* Take the segments that are better placed on emptier servers, as balance.h has it. */
#define YONDER_PLAN_SURPLUS	0

/**
 * struct yonder_planned_object - an object that has something on the server
 * @node: in the plan
 * @desc: what it is
 * @home: where its home is
 * @barred: a bit for each place among the members that must get none of it
 * @home_move: the move for its home, if it has one
 */
struct yonder_planned_object {
	struct list_head node;
	struct yonder_descriptor desc;
	const struct yonder_peer *home;
	u64 barred;
	struct yonder_planned_move *home_move;
};

enum yonder_move_kind {
	YONDER_MOVE_SEGMENT,
	YONDER_MOVE_HOME,
	YONDER_MOVE_WHOLE,	/* a pinned object: its home and its segments together */
};

/**
 * struct yonder_planned_move - one move
 * @node: in the plan
 * @object: whose segment or home it is
 * @kind: what moves
 * @segment: the one that moves, for YONDER_MOVE_SEGMENT
 * @bytes: in the segments that move
 * @to: the server that gets them
 */
struct yonder_planned_move {
	struct list_head node;
	struct yonder_planned_object *object;
	enum yonder_move_kind kind;
	struct yonder_wire_segment segment;
	u64 bytes;
	const struct yonder_peer *to;
};

/**
 * struct yonder_move_plan - the moves that it takes
 * @members: the servers
 * @objects: struct yonder_planned_object
 * @moves: struct yonder_planned_move, in order
 * @bytes: in their segments
 * @lost: bytes of objects that have no home, and stay
 */
struct yonder_move_plan {
	struct yonder_members *members;
	struct list_head objects;
	struct list_head moves;
	u64 bytes;
	u64 lost;
};

/*
 * Plan to take at least @bytes off @from. An ERR_PTR() comes with a sentence in
 * @why: -ENOSPC if they fit nowhere, -EBUSY if another server has a mover.
 */
struct yonder_move_plan *yonder_move_plan_create(const struct yonder_peer *from, u64 bytes,
						 char *why);
void yonder_move_plan_free(struct yonder_move_plan *plan);

#endif /* _YONDER_ADMIN_MOVE_PLAN_H */
