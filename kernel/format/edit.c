// SPDX-License-Identifier: GPL-2.0-only
#include <yonder/call.h>

#include "format/edit.h"

static u32 expected_size(const struct yonder_edit *edit)
{
	if (edit->opcode != YONDER_OP_CAS)
		return 0;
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

int yonder_edit_apply(const struct yonder_edit *edit, const struct yonder_leaf_layout *layout,
		      struct yonder_bucket *bucket, const struct yonder_rec *old)
{
	int ret = yonder_edit_test(edit, old);

	if (ret || edit->opcode == YONDER_OP_GET)
		return ret;
	if (edit->opcode == YONDER_OP_DELETE)
		yonder_bucket_remove(bucket, old);
	else if (!yonder_bucket_set(layout, bucket, old, &edit->rec))
		return -ENOSPC;
	return 0;
}

u32 yonder_edit_pack(const struct yonder_edit *edit, u8 *out, u32 room)
{
	struct yonder_packed_edit *head = (struct yonder_packed_edit *)out;
	u32 value = edit->rec.value_len, expected = expected_size(edit);

	if (sizeof(*head) + value + expected > room)
		return 0;
	*head = (struct yonder_packed_edit){
		.expected_len = cpu_to_le32(edit->expected_len),
		.opcode = edit->opcode,
		.value_len = edit->rec.far ? YONDER_VALUE_FAR : value,
	};
	memcpy(out + sizeof(*head), edit->rec.value, value);
	memcpy(out + sizeof(*head) + value, edit->expected, expected);
	return sizeof(*head) + value + expected;
}

bool yonder_edit_unpack(struct yonder_edit *edit, struct yonder_key *packed,
			const struct yonder_format *fmt, const struct yonder_leaf_layout *layout,
			struct yonder_key suffix)
{
	const struct yonder_packed_edit *head = (const struct yonder_packed_edit *)packed->data;
	struct yonder_rec *rec = &edit->rec;
	u64 size;

	if (packed->len < sizeof(*head) || head->opcode < YONDER_OP_GET ||
	    head->opcode > YONDER_OP_DELETE)
		return false;

	edit->opcode = head->opcode;
	edit->expected_len = le32_to_cpu(head->expected_len);
	edit->expected_far = yonder_value_is_far(fmt, layout->prefix_len + suffix.len,
						 edit->expected_len);
	rec->suffix = suffix.data;
	rec->suffix_len = suffix.len;
	rec->far = head->value_len == YONDER_VALUE_FAR;
	rec->value_len = rec->far ? sizeof(struct yonder_far_value) : head->value_len;
	size = (u64)sizeof(*head) + rec->value_len + expected_size(edit);
	if (size > packed->len)
		return false;

	rec->value = packed->data + sizeof(*head);
	edit->expected = rec->value + rec->value_len;
	*packed = yonder_key_skip(*packed, size);
	return true;
}
