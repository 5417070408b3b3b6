// SPDX-License-Identifier: MIT
/* Ranges of keys: counting them and walking them. */

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

#include "internal.h"

/*
 * A caller that stops early should not have paid for much, and one that goes on
 * should get many leaves a round trip. So the buffer grows with each refill.
 */
#define ITER_SIZE_FIRST	4096
#define ITER_SIZE_AMPLE	(256 << 10)
#define ITER_GROWTH	4

#define RANGE_FLAGS	(YONDER_OP_REVERSE | YONDER_OP_AFTER | YONDER_OP_KEYS_ONLY)

struct yonder_iter {
	int fd;
	bool more;			/* is there anything in @rest? */
	struct yonder_bounds rest;	/* what lies beyond the buffer */
	void *buf;
	size_t size;
	size_t next_size;
	const void *at;
	uint64_t buffered;		/* records from @at on */
};

static int compare(const void *a, size_t a_len, const void *b, size_t b_len)
{
	int order = memcmp(a, b, a_len < b_len ? a_len : b_len);

	if (order)
		return order;
	return (a_len > b_len) - (a_len < b_len);
}

static void set_bound(unsigned char *bound, size_t *bound_len, const void *key, size_t len)
{
	if (len)
		memcpy(bound, key, len);
	*bound_len = len;
}

static void narrow_to_prefix(struct yonder_bounds *bounds, const unsigned char *prefix, size_t len)
{
	unsigned char end[YONDER_KEY_MAX];

	if (compare(prefix, len, bounds->from, bounds->from_len) > 0) {
		set_bound(bounds->from, &bounds->from_len, prefix, len);
		bounds->flags &= ~YONDER_OP_AFTER;
	}

	/* The first key past the prefix; there is none if all its bytes are 0xff. */
	while (len && prefix[len - 1] == 0xff)
		len--;
	if (!len)
		return;
	memcpy(end, prefix, len);
	end[len - 1]++;
	if (!bounds->to_len || compare(end, len, bounds->to, bounds->to_len) < 0)
		set_bound(bounds->to, &bounds->to_len, end, len);
}

static int check_len(const char *what, size_t len)
{
	if (len <= YONDER_KEY_MAX)
		return 0;
	return yonder_fail(-E2BIG, "a %s of %zu bytes is past the limit of %d", what, len,
			   YONDER_KEY_MAX);
}

int yonder_bounds_init(struct yonder_bounds *bounds, const struct yonder_range *range)
{
	static const struct yonder_range everything;
	int err;

	if (!range)
		range = &everything;
	err = check_len("bound", range->from_len);
	if (err)
		return err;
	err = check_len("bound", range->to_len);
	if (err)
		return err;
	err = check_len("prefix", range->prefix_len);
	if (err)
		return err;
	if (range->flags & ~RANGE_FLAGS)
		return yonder_fail(-EINVAL, "a range does not take the flags %#x",
				   range->flags & ~RANGE_FLAGS);

	set_bound(bounds->from, &bounds->from_len, range->from, range->from_len);
	set_bound(bounds->to, &bounds->to_len, range->to, range->to_len);
	bounds->limit = range->limit;
	bounds->flags = range->flags;
	if (range->prefix_len)
		narrow_to_prefix(bounds, range->prefix, range->prefix_len);
	return 0;
}

int yonder_count(int fd, const struct yonder_range *range, uint64_t *count)
{
	struct yonder_bounds bounds = {};
	struct yonder_op op;
	int err;

	err = yonder_bounds_init(&bounds, range);
	if (err)
		return err;
	yonder_prep_count(&op, bounds.from, bounds.from_len, bounds.to, bounds.to_len);
	op.flags = bounds.flags & YONDER_OP_AFTER;
	op.limit = bounds.limit;
	err = yonder_run(fd, &op);
	if (!err)
		*count = op.count;
	return err;
}

int yonder_iter_open(int fd, const struct yonder_range *range, struct yonder_iter **iter)
{
	struct yonder_iter *it = malloc(sizeof(*it));
	int err;

	if (!it)
		return yonder_fail_errno(-ENOMEM);
	*it = (struct yonder_iter){ .fd = fd, .more = true, .next_size = ITER_SIZE_FIRST };
	err = yonder_bounds_init(&it->rest, range);
	if (err) {
		free(it);
		return err;
	}
	*iter = it;
	return 0;
}

void yonder_iter_close(struct yonder_iter *iter)
{
	if (iter)
		free(iter->buf);
	free(iter);
}

static int iter_grow(struct yonder_iter *iter)
{
	void *buf;

	if (iter->next_size <= iter->size)
		return 0;
	buf = malloc(iter->next_size);
	if (!buf)
		return yonder_fail_errno(-ENOMEM);
	free(iter->buf);
	iter->buf = buf;
	iter->size = iter->next_size;
	return 0;
}

/* May succeed with no records, having learned how large a buffer they need. */
static int iter_refill(struct yonder_iter *iter)
{
	struct yonder_bounds *rest = &iter->rest;
	struct yonder_op op;
	int err;

	err = iter_grow(iter);
	if (err)
		return err;
	yonder_prep_scan(&op, rest->from, rest->from_len, rest->to, rest->to_len,
			 iter->buf, iter->size, rest->limit);
	op.flags = rest->flags;
	err = yonder_submit(iter->fd, &op, 1);
	if (err)
		return err;
	if (op.status == -ERANGE && op.result_len > iter->size) {
		iter->next_size = op.result_len;
		return 0;
	}
	if (op.status)
		return yonder_op_status(&op);

	iter->at = iter->buf;
	iter->buffered = op.count;
	iter->more = op.result_flags & YONDER_RESULT_MORE;
	if (rest->limit) {
		rest->limit -= op.count;
		iter->more &= rest->limit > 0;
	}
	if (iter->size < ITER_SIZE_AMPLE)
		iter->next_size = iter->size * ITER_GROWTH;
	return 0;
}

static void iter_resume_after(struct yonder_iter *iter, const struct yonder_item *last)
{
	struct yonder_bounds *rest = &iter->rest;

	if (rest->flags & YONDER_OP_REVERSE) {
		set_bound(rest->to, &rest->to_len, last->key, last->key_len);
	} else {
		set_bound(rest->from, &rest->from_len, last->key, last->key_len);
		rest->flags |= YONDER_OP_AFTER;
	}
}

int yonder_iter_ready(const struct yonder_iter *iter)
{
	return iter->buffered || !iter->more;
}

int yonder_iter_next(struct yonder_iter *iter, struct yonder_item *item)
{
	while (!iter->buffered) {
		int err;

		if (!iter->more)
			return 0;
		err = iter_refill(iter);
		if (err)
			return err;
	}
	iter->at = yonder_record_read(iter->at, item);
	if (!--iter->buffered)
		iter_resume_after(iter, item);
	return 1;
}
