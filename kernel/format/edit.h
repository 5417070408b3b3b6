/* SPDX-License-Identifier: GPL-2.0-only */
/* The rules of an operation on one key. The module and the server both go by these. */
#ifndef _YONDER_FORMAT_EDIT_H
#define _YONDER_FORMAT_EDIT_H

#include <linux/errno.h>

#include "format/bucket.h"

/**
 * struct yonder_edit - an operation on one key, as its bucket sees it
 * @opcode: from YONDER_OP_GET to YONDER_OP_DELETE
 * @rec: the key, with the value to store if there is one
 * @expected: what a swap expects a record to hold: the value or, with @expected_far,
 *	the struct yonder_far_value of one that is known to equal it, or else zeros
 * @expected_len: the length of the value that a swap expects
 * @expected_far: a value of that length lies out of line
 */
struct yonder_edit {
	u8 opcode;
	struct yonder_rec rec;
	const u8 *expected;
	u32 expected_len;
	bool expected_far;
};

/**
 * yonder_edit_apply() - decide an operation, and change its bucket accordingly
 * @edit: the operation
 * @layout: the leaf's
 * @bucket: the key's, which is left unsealed
 * @old: the key's record in @bucket, or NULL
 *
 * Return: zero, and then any opcode but a get has changed the bucket; the status of
 * an operation that fails; or, if it is not decided, -ENOSPC because its record does
 * not fit, or -EAGAIN because the far value of @old has to be read first.
 */
int yonder_edit_apply(const struct yonder_edit *edit, const struct yonder_leaf_layout *layout,
		      struct yonder_bucket *bucket, const struct yonder_rec *old);

/* Write @edit, less its key, for a call. Returns its length, or zero if that is over @room. */
u32 yonder_edit_pack(const struct yonder_edit *edit, u8 *out, u32 room);

/* Take the next edit off the front of @packed, for the key @suffix. False if it is malformed. */
bool yonder_edit_unpack(struct yonder_edit *edit, struct yonder_key *packed,
			const struct yonder_format *fmt, const struct yonder_leaf_layout *layout,
			struct yonder_key suffix);

#endif /* _YONDER_FORMAT_EDIT_H */
