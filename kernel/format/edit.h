/* SPDX-License-Identifier: GPL-2.0-only */
/* The rules of an operation on one key. The module and the server both go by these. */
#ifndef _YONDER_FORMAT_EDIT_H
#define _YONDER_FORMAT_EDIT_H

#include <linux/errno.h>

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

/* What yonder_edit_apply() would return, given room. */
int yonder_edit_test(const struct yonder_edit *edit, const struct yonder_rec *old);

/*
 * Decide @edit, and change @bucket accordingly, leaving it unsealed. @old is the key's record
 * there, or NULL. Returns zero, and then any opcode but a get has changed the bucket; the status
 * of an operation that fails; or, if it is not decided, -ENOSPC because its record does not fit,
 * or -EAGAIN because the far value of @old has to be read first.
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
