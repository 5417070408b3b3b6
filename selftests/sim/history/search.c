// SPDX-License-Identifier: GPL-2.0-only
/*
 * A depth-first search for a linearization of one key, which remembers its dead
 * ends. Three rules keep it small without losing any order: a read that fits
 * goes at once; a value is not overwritten while a reader still needs it; and
 * of interchangeable writes only the most urgent is tried.
 */
#include <linux/minmax.h>
#include <stdlib.h>

#include "step.h"

#define DEAD_ENDS_MAX	4000000
#define REPORT_BEFORE	12
#define REPORT_AFTER	24

struct position {
	u64 done;		/* a hash of the set */
	u32 state;
	u32 required;		/* steps left that are not optional */
};

/* A read has no alternative. To drop an optional write is to say that it never happened. */
struct move {
	struct position from;
	struct step *step;
	enum { MOVE_READ, MOVE_DROP, MOVE_WRITE } kind;
};

struct search {
	struct step todo;
	struct value *values;
	struct position at;
	struct move *moves;
	u32 depth;
	struct table dead_ends;
	struct step **best;	/* the longest order so far */
	u32 best_depth;
	u32 best_shared;	/* how much of it @moves still has */
};

static bool fits(const struct step *step, u32 state)
{
	switch (step->need) {
	case NEED_ABSENT:
		return state == STATE_ABSENT;
	case NEED_PRESENT:
		return state != STATE_ABSENT;
	case NEED_EQUAL:
		return state == step->compared;
	case NEED_OTHER:
		return state != STATE_ABSENT && state != step->compared;
	default:
		return true;
	}
}

static bool can_go(const struct search *search, const struct step *step)
{
	if (!fits(step, search->at.state))
		return false;
	for (u32 i = 0; i < STEP_AFTER_MAX && step->after[i]; i++)
		if (!step->after[i]->done)
			return false;
	return true;
}

static bool strands_reader(const struct search *search, const struct step *write)
{
	const struct value *value = &search->values[search->at.state];

	return search->at.state >= STATE_NAMED && !value->writers &&
	       value->readers > (write->need == NEED_EQUAL && !write->optional);
}

static bool more_urgent(const struct step *a, const struct step *b)
{
	if (a->optional != b->optional)
		return b->optional;
	return a->latest != b->latest ? a->latest < b->latest : a->op < b->op;
}

/* Writes that can stand in for each other share a kind. Zero is none. */
static u32 write_kind(const struct step *step)
{
	if (step->awaited || step->leaves >= STATE_NAMED || step->need >= NEED_EQUAL)
		return 0;
	return 1 + (step->need * 2 + step->leaves) * 2 + step->optional;
}

#define WRITE_KINDS	(1 + NEED_EQUAL * 2 * 2)

static void consider(struct move *move, struct step *step, const struct step *tried)
{
	if ((!tried || more_urgent(tried, step)) && (!move->step || more_urgent(step, move->step)))
		move->step = step;
}

/* The step whose time runs out first. None that starts later than that can go yet. */
static struct step *first_due(struct search *search)
{
	struct step *due = search->todo.next;

	for (struct step *step = due; step != &search->todo && step->earliest <= due->latest;
	     step = step->next)
		if (step->latest < due->latest)
			due = step;
	return due;
}

/* The next move from here, after the one that has been @tried. Its step is NULL if none is left. */
static struct move next_move(struct search *search, const struct move *tried)
{
	const struct step *last_write = tried->kind == MOVE_WRITE ? tried->step : NULL;
	struct step *of_kind[WRITE_KINDS] = {}, *due = first_due(search);
	struct move move = { search->at, NULL, MOVE_WRITE };

	for (struct step *step = search->todo.next;
	     step != &search->todo && step->earliest <= due->latest; step = step->next) {
		u32 kind;

		if (!can_go(search, step))
			continue;
		if (!step->writes)
			return (struct move){ search->at, step, MOVE_READ };
		if (strands_reader(search, step) ||
		    (step->optional && step->leaves == search->at.state))
			continue;
		kind = write_kind(step);
		if (!kind)
			consider(&move, step, last_write);
		else if (!of_kind[kind] || more_urgent(step, of_kind[kind]))
			of_kind[kind] = step;
	}
	if (due->optional && due->latest != HISTORY_NEVER && !tried->step)
		return (struct move){ search->at, due, MOVE_DROP };
	for (u32 kind = 1; kind < WRITE_KINDS; kind++)
		if (of_kind[kind])
			consider(&move, of_kind[kind], last_write);
	return move;
}

static void count_step(struct search *search, const struct step *step, int by)
{
	if (step->writes)
		search->values[step->leaves].writers += by;
	if (step->need == NEED_EQUAL && !step->optional)
		search->values[step->compared].readers += by;
}

static void advance(struct search *search, struct move move)
{
	struct step *step = move.step;

	search->moves[search->depth++] = move;
	step->done = true;
	step->prev->next = step->next;
	step->next->prev = step->prev;
	count_step(search, step, -1);
	search->at.done ^= mix64(step->rank);
	search->at.required -= !step->optional;
	if (move.kind == MOVE_WRITE)
		search->at.state = step->leaves;
}

static struct move retreat(struct search *search)
{
	struct move move = search->moves[--search->depth];
	struct step *step = move.step;

	step->done = false;
	step->prev->next = step;
	step->next->prev = step;
	count_step(search, step, 1);
	search->at = move.from;
	search->best_shared = min(search->best_shared, search->depth);
	return move;
}

static void note_best(struct search *search)
{
	if (search->depth <= search->best_depth)
		return;
	for (; search->best_shared < search->depth; search->best_shared++)
		search->best[search->best_shared] = search->moves[search->best_shared].step;
	search->best_depth = search->depth;
}

static u64 position_hash(const struct position *at)
{
	return mix64(at->done + at->state);
}

static bool find_order(struct search *search)
{
	struct move tried = {};

	while (search->at.required) {
		struct move move = {};

		if (tried.step || !table_get(&search->dead_ends, position_hash(&search->at))) {
			move = next_move(search, &tried);
			if (!move.step)
				table_add(&search->dead_ends, position_hash(&search->at), 1);
		}
		tried.step = NULL;
		if (move.step) {
			advance(search, move);
			continue;
		}
		note_best(search);
		do {
			if (!search->depth || search->dead_ends.used > DEAD_ENDS_MAX)
				return false;
			tried = retreat(search);
		} while (tried.kind == MOVE_READ);
	}
	return true;
}

static void explain(const struct history *history, struct search *search, struct step **steps,
		    u32 nr, FILE *report)
{
	u32 shown = 0;

	fputs(search->depth ? "the search gave up on key " : "not linearizable: key ", report);
	history_print_key(&history->keys[steps[0]->key], report);
	fputs("\nthe longest order found ends with:\n", report);
	while (search->depth)
		retreat(search);
	for (u32 i = 0; i < search->best_depth; i++) {
		search->best[i]->done = true;
		if (i + REPORT_BEFORE >= search->best_depth)
			step_print(history, search->best[i], report);
	}
	fputs("and cannot go on to:\n", report);
	for (u32 i = 0; i < nr; i++)
		if (!steps[i]->done && shown++ < REPORT_AFTER)
			step_print(history, steps[i], report);
}

bool steps_linearize(const struct history *history, struct step **steps, u32 nr,
		     struct value *values, FILE *report)
{
	struct search search = {
		.values = values,
		.moves = must_alloc(nr, sizeof(*search.moves)),
		.best = must_alloc(nr, sizeof(struct step *)),
	};
	struct step *last = &search.todo;
	bool found;

	for (u32 i = 0; i < nr; last = steps[i++]) {
		last->next = steps[i];
		steps[i]->prev = last;
		steps[i]->rank = i + 1;
		search.at.required += !steps[i]->optional;
	}
	last->next = &search.todo;
	search.todo.prev = last;

	found = find_order(&search);
	if (!found)
		explain(history, &search, steps, nr, report);
	table_free(&search.dead_ends);
	free(search.best);
	free(search.moves);
	return found;
}
