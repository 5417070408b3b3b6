/* SPDX-License-Identifier: GPL-2.0-only */
/* Deciding what is to leave a server, and where each thing can go. */
#ifndef _YONDER_PLAN_H
#define _YONDER_PLAN_H

#include "pool/object.h"

/* Take everything away, homes too. */
#define YONDER_PLAN_ALL		U64_MAX

/**
 * struct yonder_tenant - an object that has something on the server
 * @node: in the plan
 * @desc: what it is
 * @home: where its home is now
 * @barred: a bit for each place in the roll that must get none of it
 * @lead: the step for its home, if it has one
 */
struct yonder_tenant {
	struct list_head node;
	struct yonder_descriptor desc;
	const struct yonder_peer *home;
	u64 barred;
	struct yonder_step *lead;
};

/**
 * struct yonder_step - one move
 * @node: in the plan
 * @tenant: whose
 * @segment: what to move; for a home, all zeros
 * @weight: the room that it needs; the home of a pinned object stands for all of that
 * @to: where
 */
struct yonder_step {
	struct list_head node;
	struct yonder_tenant *tenant;
	struct yonder_wire_segment segment;
	u64 weight;
	const struct yonder_peer *to;
};

/**
 * struct yonder_plan - the moves that it takes
 * @roll: the servers
 * @tenants: struct yonder_tenant
 * @steps: struct yonder_step, homes first
 * @bytes: in their segments
 * @lost: bytes of objects that have no home, and stay
 */
struct yonder_plan {
	struct yonder_roll *roll;
	struct list_head tenants;
	struct list_head steps;
	u64 bytes;
	u64 lost;
};

/*
 * Plan to take at least @bytes off @from. An ERR_PTR() comes with a sentence in
 * @why: -ENOSPC if they fit nowhere, -EBUSY if another server is being drained.
 */
struct yonder_plan *yonder_plan_make(const struct yonder_peer *from, u64 bytes, char *why);
/* -EAGAIN if a region that must stay apart has since come to where @step goes. */
int yonder_plan_check(const struct yonder_plan *plan, const struct yonder_step *step, char *why);
void yonder_plan_free(struct yonder_plan *plan);

#endif /* _YONDER_PLAN_H */
