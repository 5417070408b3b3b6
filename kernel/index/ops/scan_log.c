// SPDX-License-Identifier: GPL-2.0-only
/*
 * Merging the write log into a scan. A logged write is newer than what its leaf has of
 * that key, or the same. It stays in the log until all who read that leaf have left the gate.
 */
#include "index/log/log.h"
#include "index/ops/scan.h"

#define WRITES_AT_ONCE	8

/* Logged writes of one leaf, in the direction of the scan. */
struct logged {
	struct yonder_fences range;	/* what has not been collected yet */
	bool after;
	u32 nr;
	u32 taken;
	struct yonder_write writes[WRITES_AT_ONCE];
};

static struct yonder_key write_key(const struct yonder_write *write)
{
	return (struct yonder_key){ write->key, write->key_len };
}

static void logged_collect(const struct yonder_index_op *op, struct logged *logged, u32 most)
{
	struct yonder_fences range = logged->range;

	logged->taken = 0;
	logged->nr = yonder_log_collect(op->batch->log, &range, logged->after,
					yonder_scan_reverse(op), logged->writes, most);
}

static void logged_start(const struct yonder_index_op *op, struct logged *logged,
			 const struct yonder_fences *leaf, u32 most)
{
	struct yonder_leaf_bounds bounds = yonder_scan_bounds(op, leaf, 0);

	logged->range.low = bounds.has_from ? bounds.from : leaf->low;
	logged->range.high = bounds.has_to ? bounds.to : leaf->high;
	logged->after = bounds.has_from && bounds.after;
	logged_collect(op, logged, most);
}

static const struct yonder_write *logged_next(const struct yonder_index_op *op,
					      struct logged *logged)
{
	if (logged->taken == WRITES_AT_ONCE) {
		struct yonder_key last = write_key(&logged->writes[WRITES_AT_ONCE - 1]);

		if (yonder_scan_reverse(op)) {
			logged->range.high = last;
		} else {
			logged->range.low = last;
			logged->after = true;
		}
		logged_collect(op, logged, WRITES_AT_ONCE);
	}
	return logged->taken < logged->nr ? &logged->writes[logged->taken++] : NULL;
}

bool yonder_scan_is_logged(const struct yonder_index_op *op, const struct yonder_fences *leaf)
{
	struct logged logged;

	if (!op->batch->log)
		return false;
	logged_start(op, &logged, leaf, 1);
	return logged.nr;
}

/* Output @write as if it were the one record of @leaf. */
static bool write_output(struct yonder_index_op *op, const struct yonder_sorted *leaf,
			 const struct yonder_write *write)
{
	struct yonder_bucket *bucket = (struct yonder_bucket *)op->batch->scratch;
	struct yonder_sorted one = *leaf;
	static const u16 start;

	bucket->used = 0;
	yonder_bucket_add(bucket, &(struct yonder_rec){
		.suffix = write->key + leaf->prefix_len,
		.suffix_len = write->key_len - leaf->prefix_len,
		.value = write->value,
		.value_len = write->value_len,
		.far = write->far,
	});
	one.base = bucket->records;
	one.at = &start;
	one.nr = 1;
	return yonder_scan_output(op, &one);
}

/*
 * Move the records that the scan meets before @key from @rest to @before, and drop
 * the one with @key. Returns whether there was such a record, or is one beyond.
 */
static bool records_part(struct yonder_sorted *rest, struct yonder_sorted *before,
			 struct yonder_key key, bool reverse)
{
	struct yonder_key suffix = yonder_key_skip(key, rest->prefix_len);
	u32 at = yonder_sorted_search(rest, suffix, false);
	struct yonder_sorted *high = reverse ? before : rest;
	struct yonder_sorted *low = reverse ? rest : before;
	bool same = yonder_sorted_is(rest, at, suffix);

	*before = *rest;
	yonder_sorted_slice(low, 0, at);
	yonder_sorted_slice(high, at + same, high->nr);
	return same || rest->nr;
}

bool yonder_scan_merge(struct yonder_index_op *op, const struct yonder_sorted *records, bool cut)
{
	struct yonder_sorted rest = *records, before;
	const struct yonder_write *write;
	struct logged logged;

	logged_start(op, &logged, &records->fences, WRITES_AT_ONCE);
	while ((write = logged_next(op, &logged))) {
		bool within = records_part(&rest, &before, write_key(write),
					   yonder_scan_reverse(op));

		if (!yonder_scan_output(op, &before))
			return false;
		/* Records that were left out may come before this one. */
		if (cut && !within)
			break;
		if (!write->deleted && !write_output(op, records, write))
			return false;
	}
	return yonder_scan_output(op, &rest);
}
