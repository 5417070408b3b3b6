// SPDX-License-Identifier: GPL-2.0-only
#include "format/edit.h"

static u32 expected_size(const struct yonder_edit *edit)
{
	return edit->expected_far ? sizeof(struct yonder_far_value) : edit->expected_len;
}

static int edit_compare(const struct yonder_edit *edit, const struct yonder_rec *old)
{
	bool same;

	if (yonder_rec_value_len(old) != edit->expected_len || old->far != edit->expected_far)
		return -ESTALE;
	same = !memcmp(old->value, edit->expected, old->value_len);
	if (!old->far)
		return same ? 0 : -ESTALE;
	return same && yonder_rec_far(old)->ptr ? 0 : -EAGAIN;
}

int yonder_edit_test(const struct yonder_edit *edit, const struct yonder_rec *old)
{
	if (edit->opcode == YONDER_OP_PUT)
		return 0;
	if (edit->opcode == YONDER_OP_INSERT)
		return old ? -EEXIST : 0;
	if (!old)
		return -ENOENT;
	if (edit->opcode == YONDER_OP_GET)
		return old->far ? -EAGAIN : 0;
	return edit->opcode == YONDER_OP_CAS ? edit_compare(edit, old) : 0;
}

bool yonder_edit_apply(const struct yonder_edit *edit, const struct yonder_leaf_layout *layout,
		       struct yonder_bucket *bucket, const struct yonder_rec *old)
{
	if (edit->opcode != YONDER_OP_DELETE)
		return yonder_bucket_set(layout, bucket, old, &edit->rec);
	yonder_bucket_remove(bucket, old);
	return true;
}

u32 yonder_edit_pack(const struct yonder_edit *edit, u8 *out, u32 room)
{
	u32 len = sizeof(struct yonder_packed_edit) + edit->rec.value_len;
	u32 more = edit->opcode == YONDER_OP_CAS ? sizeof(__le32) + expected_size(edit) : 0;

	if (len + more > room)
		return 0;
	*out = edit->opcode;
	yonder_value_pack(&edit->rec, out + offsetof(struct yonder_packed_edit, value), room);
	if (more) {
		put_unaligned_le32(edit->expected_len, out + len);
		memcpy(out + len + sizeof(__le32), edit->expected, expected_size(edit));
	}
	return len + more;
}

bool yonder_edit_unpack(struct yonder_edit *edit, struct yonder_key *packed,
			const struct yonder_format *fmt, const struct yonder_leaf_layout *layout,
			struct yonder_key suffix)
{
	const u8 *opcode = yonder_key_take(packed, sizeof(*opcode));
	u32 key_len = layout->prefix_len + suffix.len;
	const void *expected_len;

	if (!opcode || *opcode < YONDER_OP_GET || *opcode > YONDER_OP_DELETE ||
	    yonder_value_unpack(&edit->rec, packed, fmt, key_len))
		return false;
	edit->opcode = *opcode;
	edit->rec.suffix = suffix.data;
	edit->rec.suffix_len = suffix.len;
	if (edit->opcode != YONDER_OP_CAS)
		return true;

	expected_len = yonder_key_take(packed, sizeof(__le32));
	if (!expected_len)
		return false;
	edit->expected_len = get_unaligned_le32(expected_len);
	edit->expected_far = yonder_value_is_far(fmt, key_len, edit->expected_len);
	edit->expected = yonder_key_take(packed, expected_size(edit));
	return edit->expected;
}
