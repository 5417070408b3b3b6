// SPDX-License-Identifier: GPL-2.0-only
/* The logged writes of a range of keys, for scans and counts. */
#include "index/log/private.h"

/* What is left of a range in one generation: the keys from @low up to @high in its order. */
struct span {
	const struct yonder_generation *gen;
	u32 low;
	u32 high;
};

static struct span span_of(struct yonder_generation *gen, const struct yonder_fences *range,
			   bool after)
{
	struct span span = { gen };

	if (!gen)
		return span;
	yonder_generation_sort(gen);
	span.high = gen->nr_sorted;
	if (range->low.len)
		span.low = yonder_generation_seek(gen, range->low, after);
	if (range->high.len && span.low < span.high)
		span.high = yonder_generation_seek(gen, range->high, false);
	return span;
}

/* Take the next write that is acknowledged off @span; or NULL. */
static const struct yonder_log_write *span_next(struct span *span, bool reverse)
{
	const struct yonder_log_write *write = NULL;

	while (!write && span->low < span->high) {
		u32 at = reverse ? --span->high : span->low++;

		write = yonder_acked_write(span->gen, yonder_sorted_key(span->gen, at));
	}
	return write;
}

/* Negative if @a comes first in the scan, or @b is NULL; and positive the other way round. */
static int precedence(const struct yonder_log_write *a, const struct yonder_log_write *b,
		      bool reverse)
{
	int order;

	if (!a || !b)
		return a ? -1 : 1;
	order = yonder_key_cmp(yonder_logged_key(a), yonder_logged_key(b));
	return reverse ? -order : order;
}

u32 yonder_log_collect(struct yonder_log *log, const struct yonder_fences *range, bool after,
		       bool reverse, struct yonder_write *out, u32 max)
{
	const struct yonder_log_write *newer, *older;
	struct span active, frozen;
	u32 nr = 0;

	yonder_gate_assert_entered(log->object);

	if (!log->frozen && !READ_ONCE(log->active->acked))
		return 0;

	spin_lock(&log->order_lock);
	active = span_of(log->active, range, after);
	frozen = span_of(log->frozen, range, after);
	newer = span_next(&active, reverse);
	older = span_next(&frozen, reverse);
	while (nr < max && (newer || older)) {
		int order = precedence(newer, older, reverse);

		out[nr++] = yonder_logged_decode(order <= 0 ? newer : older);
		if (order <= 0)
			newer = span_next(&active, reverse);
		if (order >= 0)
			older = span_next(&frozen, reverse);
	}
	spin_unlock(&log->order_lock);
	return nr;
}
