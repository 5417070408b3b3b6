/* SPDX-License-Identifier: GPL-2.0-only */
/* The rules of an operation on one key. The module and the server both go by these. */
#ifndef _YONDER_FORMAT_EDIT_H
#define _YONDER_FORMAT_EDIT_H

#include <linux/errno.h>
#include <yonder/call.h>

#include "format/bucket.h"

/*
 * An operation on one key, as its bucket sees it. If a swap expects a far value, @expected is
 * the struct yonder_far_value of one that is known to equal it, or else zeros.
 */
struct yonder_edit {
	u8 opcode;		/* from YONDER_OP_GET to YONDER_OP_DELETE */
	struct yonder_rec rec;	/* the key, with the value to store if there is one */
	const u8 *expected;	/* what a swap expects the record to hold */
	u32 expected_len;	/* the length of the value that a swap expects */
	bool expected_far;	/* a value of that length is far */
};

/*
 * Decide @edit against @old, which is the key's record or NULL. Returns zero if it succeeds; the
 * status of an operation that fails; or -EAGAIN if the far value of @old has to be read first.
 */
int yonder_edit_test(const struct yonder_edit *edit, const struct yonder_rec *old);

/*
 * Carry out a write that has passed yonder_edit_test(), and leave @bucket unsealed. @old is the
 * key's record there, or NULL. False if the new record does not fit.
 */
bool yonder_edit_apply(const struct yonder_edit *edit, const struct yonder_leaf_layout *layout,
		       struct yonder_bucket *bucket, const struct yonder_rec *old);

/* Whether @edit succeeds or fails whatever the key's value is, and leaves nothing of that. */
static inline bool yonder_edit_blind(const struct yonder_edit *edit)
{
	return edit->opcode == YONDER_OP_PUT || edit->opcode == YONDER_OP_DELETE;
}

/* Write @edit, less its key, for a call. Returns its length, or zero if that is over @room. */
u32 yonder_edit_pack(const struct yonder_edit *edit, u8 *out, u32 room);

/* Take the next edit off the front of @packed, for the key @suffix. False if it is malformed. */
bool yonder_edit_unpack(struct yonder_edit *edit, struct yonder_key *packed,
			const struct yonder_format *fmt, const struct yonder_leaf_layout *layout,
			struct yonder_key suffix);

/* Write the value of @rec, or NULL, for an answer. Returns its length, or zero if over @room. */
static __always_inline u32 yonder_value_pack(const struct yonder_rec *rec, u8 *out, u32 room)
{
	u32 len = rec ? rec->value_len : 0;

	if (sizeof(struct yonder_call_value) + len > room)
		return 0;
	if (!rec)
		*out = YONDER_VALUE_ABSENT;
	else
		*out = rec->far ? YONDER_VALUE_FAR : len;
	if (len)
		yonder_copy_short(out + sizeof(struct yonder_call_value), rec->value, len);
	return sizeof(struct yonder_call_value) + len;
}

/*
 * Take the value of a key of @key_len bytes off the front of @packed, and describe it in @rec.
 * Returns zero, -ENOENT if the key is absent, or -EPROTO if the bytes are malformed.
 */
static __always_inline int yonder_value_unpack(struct yonder_rec *rec, struct yonder_key *packed,
					       const struct yonder_format *fmt, u32 key_len)
{
	const struct yonder_call_value *head = yonder_key_take(packed, sizeof(*head));

	if (!head)
		return -EPROTO;
	if (head->len == YONDER_VALUE_ABSENT)
		return -ENOENT;
	rec->far = head->len == YONDER_VALUE_FAR;
	rec->value_len = rec->far ? sizeof(struct yonder_far_value) : head->len;
	rec->value = yonder_key_take(packed, rec->value_len);
	return rec->value && yonder_rec_valid(fmt, key_len, rec) ? 0 : -EPROTO;
}

#endif /* _YONDER_FORMAT_EDIT_H */
