// SPDX-License-Identifier: GPL-2.0-only
/*
 * Judges a history. Linearizability is local, so each key is searched alone.
 * Only YONDER_OP_LINKED orders different keys, and what follows from it is first
 * carried over to each key: as narrower times, and as steps that must come first.
 */
#include <errno.h>
#include <linux/minmax.h>
#include <stdlib.h>

#include "step.h"

struct checker {
	const struct history *history;
	FILE *report;
	u32 *sorted;		/* the keys, in order */
	u32 *place;		/* where each is in @sorted */
	struct step *steps;	/* one for each operation, and then those of scans */
	u32 nr_steps;
	struct step **by_key;
	u32 *key_start;		/* in @by_key */
	struct value *values;
	u32 nr_values;
	struct table value_numbers;
};

/* Places in the order of keys. */
struct span {
	u32 from;
	u32 to;
};

static void print_op(const struct history *history, const struct history_op *op, FILE *report)
{
	const struct history_batch *batch = &history->batches[op->batch];

	fprintf(report, "  client %u [%llu, %lld] #%td: ", batch->client, batch->called,
		(s64)batch->returned, op - &history->ops[batch->first_op]);
	history_print_op(history, op, report);
}

void step_print(const struct history *history, const struct step *step, FILE *report)
{
	print_op(history, step->op, report);
	if (step->op->opcode != YONDER_OP_SCAN)
		return;
	for (u32 i = 0; i < step->op->count; i++) {
		const struct history_record *record = &history->records[step->op->first_record + i];

		if (record->key == step->key)
			fprintf(report, "      which returned it, value=%llx\n", record->value);
	}
	if (step->need == NEED_ABSENT)
		fputs("      which left it out\n", report);
}

static bool reject(struct checker *checker, const struct history_op *op, const char *why)
{
	fprintf(checker->report, "%s:\n", why);
	print_op(checker->history, op, checker->report);
	return false;
}

static int compare_keys(const void *a, const void *b, void *keys)
{
	return history_key_compare((struct history_key *)keys + *(const u32 *)a,
				   (struct history_key *)keys + *(const u32 *)b);
}

static void sort_keys(struct checker *checker)
{
	u32 nr = checker->history->nr_keys;

	checker->sorted = must_alloc(nr, sizeof(u32));
	checker->place = must_alloc(nr, sizeof(u32));
	for (u32 i = 0; i < nr; i++)
		checker->sorted[i] = i;
	qsort_r(checker->sorted, nr, sizeof(u32), compare_keys, checker->history->keys);
	for (u32 i = 0; i < nr; i++)
		checker->place[checker->sorted[i]] = i;
}

static struct span asked_span(const struct checker *checker, const struct history_op *op)
{
	const struct history *history = checker->history;

	return (struct span){
		checker->place[op->key] + !!(op->flags & YONDER_OP_AFTER),
		history->keys[op->end].len ? checker->place[op->end] : history->nr_keys,
	};
}

/* A scan that stopped early says nothing of what lies past its last record. */
static struct span covered_span(const struct checker *checker, const struct history_op *scan)
{
	struct span span = asked_span(checker, scan);

	if (scan->more && scan->count) {
		u32 last = checker->history->records[scan->first_record + scan->count - 1].key;

		if (scan->flags & YONDER_OP_REVERSE)
			span.from = max(span.from, checker->place[last]);
		else
			span.to = min(span.to, checker->place[last] + 1);
	}
	span.to = max(span.from, span.to);
	return span;
}

/* The state in which @key holds @value; STATE_UNNAMED until it has been named. */
static u32 value_state(struct checker *checker, u32 key, u64 value, bool name)
{
	u64 hash = mix64(value + mix64(key + 1));
	u32 state = table_get(&checker->value_numbers, hash);

	if (state || !name)
		return state ?: STATE_UNNAMED;
	table_add(&checker->value_numbers, hash, checker->nr_values);
	return checker->nr_values++;
}

static u8 need_of_success(u8 opcode)
{
	switch (opcode) {
	case YONDER_OP_PUT:
		return NEED_NOTHING;
	case YONDER_OP_INSERT:
		return NEED_ABSENT;
	case YONDER_OP_REPLACE:
	case YONDER_OP_DELETE:
		return NEED_PRESENT;
	default:
		return NEED_EQUAL;
	}
}

/* False for a status that this operation cannot have. */
static bool describe(struct step *step)
{
	u8 opcode = step->op->opcode;

	switch (step->op->status) {
	case -ECOMM:
		if (opcode == YONDER_OP_GET)
			return true;
		step->optional = true;
		fallthrough;
	case 0:
		step->need = need_of_success(opcode);
		step->writes = opcode != YONDER_OP_GET;
		return true;
	case -ENOENT:
		step->need = NEED_ABSENT;
		return opcode != YONDER_OP_PUT && opcode != YONDER_OP_INSERT;
	case -EEXIST:
		step->need = NEED_PRESENT;
		return opcode == YONDER_OP_INSERT;
	case -ERANGE:
		step->need = NEED_PRESENT;
		return opcode == YONDER_OP_GET;
	case -ESTALE:
		step->need = NEED_OTHER;
		return opcode == YONDER_OP_CAS;
	default:
		return true;
	}
}

/* The rest failed without effect, or stand for a whole range. */
static bool touches_key(const struct step *step)
{
	return step->writes || step->need != NEED_NOTHING;
}

static bool add_op_step(struct checker *checker, const struct history_op *op, struct step *step)
{
	const struct history_batch *batch = &checker->history->batches[op->batch];
	bool linked = op->flags & YONDER_OP_LINKED && op != &checker->history->ops[batch->first_op];

	*step = (struct step){ op, batch->called, op->ended ?: batch->returned, op->key };
	if (batch->returned != HISTORY_NEVER &&
	    (op->status == -ECANCELED) != (linked && op[-1].status))
		return reject(checker, op, "cancelled for no reason, or run after a failure");
	if (linked && !op[-1].status)
		step->linked = step - 1;
	if (history_is_range(op->opcode))
		return true;
	if (!describe(step))
		return reject(checker, op, "not a status of this operation");
	if (step->optional)
		step->latest = batch->settled;
	if (step->need >= NEED_EQUAL)
		step->compared = value_state(checker, op->key, op->opcode == YONDER_OP_GET ?
					     op->value : op->expected, true);
	return true;
}

static bool add_scan_steps(struct checker *checker, const struct step *whole)
{
	const struct history_op *scan = whole->op;
	struct span span = covered_span(checker, scan);
	u32 seen = 0;

	if (scan->limit && scan->count > scan->limit)
		return reject(checker, scan, "a scan went past its limit");
	if (scan->more && !scan->count)
		return reject(checker, scan, "a scan stopped with nothing to resume from");
	for (u32 i = 0; i < span.to - span.from; i++) {
		struct step *step = &checker->steps[checker->nr_steps++];
		const struct history_record *record;

		*step = *whole;
		step->key = checker->sorted[scan->flags & YONDER_OP_REVERSE ? span.to - 1 - i :
									     span.from + i];
		step->need = NEED_ABSENT;
		if (seen == scan->count)
			continue;
		record = &checker->history->records[scan->first_record + seen];
		if (record->key != step->key)
			continue;
		seen++;
		step->need = scan->flags & YONDER_OP_KEYS_ONLY ? NEED_PRESENT : NEED_EQUAL;
		if (step->need == NEED_EQUAL)
			step->compared = value_state(checker, step->key, record->value, true);
	}
	return seen == scan->count ||
	       reject(checker, scan, "a scan's keys are out of order, repeated or out of range");
}

static bool is_good_scan(const struct history_op *op)
{
	return op->opcode == YONDER_OP_SCAN && !op->status;
}

static bool add_steps(struct checker *checker)
{
	const struct history *history = checker->history;
	size_t room = history->nr_ops;

	for (u32 i = 0; i < history->nr_ops; i++) {
		if (is_good_scan(&history->ops[i])) {
			struct span span = covered_span(checker, &history->ops[i]);

			room += span.to - span.from;
		}
	}
	checker->steps = must_alloc(room, sizeof(*checker->steps));
	checker->nr_steps = history->nr_ops;
	checker->nr_values = STATE_NAMED;
	for (u32 i = 0; i < history->nr_ops; i++) {
		if (!add_op_step(checker, &history->ops[i], &checker->steps[i]))
			return false;
		if (is_good_scan(&history->ops[i]) && !add_scan_steps(checker, &checker->steps[i]))
			return false;
	}
	return true;
}

/* @step happened. So did the write that it saw, if only one can have been. */
static bool trace_source(struct checker *checker, struct step *step)
{
	while (step->need == NEED_EQUAL) {
		struct value *value = &checker->values[step->compared];

		if (!value->writers) {
			fputs("a value that nobody wrote to this key:\n", checker->report);
			step_print(checker->history, step, checker->report);
			return false;
		}
		if (value->writers > 1)
			break;
		step->source = value->writer;
		step = value->writer;
		if (!step->optional)
			break;
		step->optional = false;
	}
	return true;
}

static bool match_values(struct checker *checker)
{
	struct step *step, *end = checker->steps + checker->nr_steps;

	checker->values = must_alloc(checker->nr_values, sizeof(*checker->values));
	for (step = checker->steps; step < end; step++) {
		if (!step->writes)
			continue;
		if (step->op->opcode != YONDER_OP_DELETE)
			step->leaves = value_state(checker, step->key, step->op->value, false);
		checker->values[step->leaves].writer = step;
		checker->values[step->leaves].writers++;
	}
	for (step = checker->steps; step < end; step++)
		if (!step->optional && !trace_source(checker, step))
			return false;
	for (step = checker->steps; step < end; step++)
		if (!step->optional && step->need == NEED_EQUAL)
			checker->values[step->compared].readers++;
	return true;
}

static void add_after(struct step *step, struct step *first)
{
	for (u32 i = 0; i < STEP_AFTER_MAX && step->after[i] != first; i++) {
		if (!step->after[i]) {
			step->after[i] = first;
			first->awaited = true;
			break;
		}
	}
}

static void order_within_batches(struct checker *checker)
{
	struct step **last = must_alloc(checker->history->nr_keys, sizeof(struct step *));

	for (u32 i = 0; i < checker->history->nr_ops; i++) {
		struct step *step = &checker->steps[i], *before = last[step->key];

		if (!touches_key(step) || step->optional)
			continue;
		if (before && before->op->batch == step->op->batch)
			add_after(step, before);
		last[step->key] = step;
	}
	free(last);
}

static bool narrow(struct step *first, struct step *then)
{
	if (!first || then->optional ||
	    (first->latest <= then->latest && first->earliest <= then->earliest))
		return false;
	first->latest = min(first->latest, then->latest);
	then->earliest = max(first->earliest, then->earliest);
	return true;
}

static void narrow_times(struct checker *checker)
{
	bool changed = true;

	for (bool back = false; changed; back = !back) {
		changed = false;
		for (u32 i = 0; i < checker->nr_steps; i++) {
			struct step *step = &checker->steps[back ? checker->nr_steps - 1 - i : i];

			changed |= narrow(step->linked, step);
			changed |= narrow(step->source, step);
			changed |= narrow(step->after[0], step);
		}
	}
}

/* Follow causes back from @cause, as far as the clock leaves their order to @step open. */
static void find_earlier(struct step *step, struct step *cause)
{
	if (!cause || cause->visitor == step || cause->latest < step->earliest)
		return;
	cause->visitor = step;
	if (cause->key == step->key && touches_key(cause)) {
		add_after(step, cause);
		return;
	}
	find_earlier(step, cause->linked);
	find_earlier(step, cause->source);
	find_earlier(step, cause->after[0]);
}

static int compare_steps(const void *a, const void *b)
{
	const struct step *x = *(struct step *const *)a, *y = *(struct step *const *)b;

	if (x->earliest != y->earliest)
		return x->earliest < y->earliest ? -1 : 1;
	return x < y ? -1 : 1;
}

static void group_by_key(struct checker *checker)
{
	struct step *step, *end = checker->steps + checker->nr_steps;
	u32 nr_keys = checker->history->nr_keys;
	u32 *start = must_alloc(nr_keys + 2, sizeof(u32));

	checker->by_key = must_alloc(checker->nr_steps, sizeof(struct step *));
	for (step = checker->steps; step < end; step++)
		start[step->key + 2] += touches_key(step);
	for (u32 key = 0; key < nr_keys; key++)
		start[key + 2] += start[key + 1];
	for (step = checker->steps; step < end; step++)
		if (touches_key(step))
			checker->by_key[start[step->key + 1]++] = step;
	checker->key_start = start;
}

static bool check_keys(struct checker *checker)
{
	order_within_batches(checker);
	narrow_times(checker);
	for (u32 i = 0; i < checker->nr_steps; i++)
		if (touches_key(&checker->steps[i]) && !checker->steps[i].optional)
			find_earlier(&checker->steps[i], checker->steps[i].linked);
	group_by_key(checker);
	for (u32 key = 0; key < checker->history->nr_keys; key++) {
		struct step **steps = &checker->by_key[checker->key_start[key]];
		u32 nr = checker->key_start[key + 1] - checker->key_start[key];

		qsort(steps, nr, sizeof(struct step *), compare_steps);
		if (!steps_linearize(checker->history, steps, nr, checker->values, checker->report))
			return false;
	}
	return true;
}

static bool leaves_present(const struct step *step)
{
	return step->writes ? step->leaves != STATE_ABSENT : step->need != NEED_ABSENT;
}

/*
 * Whether @key was certainly @present, or certainly not, all through @count:
 * it was seen so beforehand, and no write to the contrary can have come since.
 */
static bool stayed(const struct checker *checker, u32 key, const struct step *count, bool present)
{
	u64 seen = 0, disturbed = 0;

	for (u32 i = checker->key_start[key]; i < checker->key_start[key + 1]; i++) {
		const struct step *step = checker->by_key[i];

		if (step->earliest > count->latest)
			break;
		if (leaves_present(step) != present) {
			if (step->writes)
				disturbed = max(disturbed, step->latest);
		} else if (!step->optional && step->latest < count->earliest) {
			seen = max(seen, step->earliest);
		}
	}
	return seen > disturbed || (!present && !disturbed);
}

static bool check_count(struct checker *checker, const struct step *count)
{
	struct span span = asked_span(checker, count->op);
	u64 limit = count->op->limit ?: U64_MAX, least = 0, most = 0;

	for (u32 at = span.from; at < span.to && least < limit; at++) {
		least += stayed(checker, checker->sorted[at], count, true);
		most += !stayed(checker, checker->sorted[at], count, false);
	}
	most = min(most, limit);
	if (count->op->count >= least && count->op->count <= most)
		return true;
	fprintf(checker->report, "from %llu to %llu keys were there, but ", least, most);
	return reject(checker, count->op, "a count differs");
}

bool history_check(const struct history *history, FILE *report)
{
	struct checker checker = { history, report };
	bool good;

	sort_keys(&checker);
	good = add_steps(&checker) && match_values(&checker) && check_keys(&checker);
	for (u32 i = 0; good && i < history->nr_ops; i++)
		if (history->ops[i].opcode == YONDER_OP_COUNT && !history->ops[i].status)
			good = check_count(&checker, &checker.steps[i]);

	table_free(&checker.value_numbers);
	free(checker.values);
	free(checker.key_start);
	free(checker.by_key);
	free(checker.steps);
	free(checker.place);
	free(checker.sorted);
	return good;
}
