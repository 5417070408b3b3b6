/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The checker's view of a history: steps, each on one key, that need a state
 * and may leave another. A scan is one reading step for each key in the range
 * that it covered, whether it returned that key or not.
 */
#ifndef _HISTORY_STEP_H
#define _HISTORY_STEP_H

#include "history.h"

/* A key's state is one of these, or above them the number of a value that some step names. */
enum { STATE_ABSENT, STATE_UNNAMED, STATE_NAMED };

enum step_need { NEED_NOTHING, NEED_ABSENT, NEED_PRESENT, NEED_EQUAL, NEED_OTHER };

#define STEP_AFTER_MAX	4

struct step {
	const struct history_op *op;
	u64 earliest;
	u64 latest;
	u32 key;
	u32 compared;		/* for NEED_EQUAL and NEED_OTHER */
	u32 leaves;		/* if it writes */
	u8 need;
	bool writes;
	bool optional;		/* a write that may never have happened */

	/* Steps that came first, whatever the clock says. */
	struct step *linked;
	struct step *source;	/* the only writer of the value that it saw */
	struct step *after[STEP_AFTER_MAX];	/* of the same key */
	const struct step *visitor;

	/* For the search. */
	u32 rank;
	bool done;
	bool awaited;		/* is in some @after */
	struct step *prev;
	struct step *next;
};

/* Counts the steps that are not yet done. */
struct value {
	struct step *writer;
	u32 writers;
	u32 readers;		/* that are not optional */
};

/* Look for an order of one key's steps, which come sorted by @earliest. */
bool steps_linearize(const struct history *history, struct step **steps, u32 nr,
		     struct value *values, FILE *report);

void step_print(const struct history *history, const struct step *step, FILE *report);

#endif /* _HISTORY_STEP_H */
