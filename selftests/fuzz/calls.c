// SPDX-License-Identifier: GPL-2.0-only
/* Calls to a server's threads: asks that fit real leaves, with any of their bytes changed. */
#include "lib/index.h"
#include "lib/scribble.h"
#include "offload/serve.h"

#define RECORDS		100
#define ASKS_MAX	8
#define KEYS_MAX	3
#define EDITS_MAX	3
#define PAYLOAD_MAX	(256 + KEYS_MAX * (256 + EDITS_MAX * 3 * 256))

static u64 nodes_addr;

static u32 draw_edits(struct input *in, u8 *out)
{
	u8 *pos = out;

	for (u32 left = take_below(in, EDITS_MAX + 1); left; left--) {
		struct yonder_packed_edit edit = { .opcode = take_below(in, 8) };
		u32 len;

		edit.value.len = take_edgy(in);
		len = edit.value.len == YONDER_VALUE_FAR ? sizeof(struct yonder_far_value) :
							   edit.value.len;
		pos = (u8 *)memset(mempcpy(pos, &edit, sizeof(edit)), 'v', len) + len;
		if (edit.opcode == YONDER_OP_CAS) {
			len = (u8)take_edgy(in);
			put_unaligned_le32(len, pos);
			pos = (u8 *)memset(pos + sizeof(__le32), 'v', len) + len;
		}
	}
	return pos - out;
}

/* Keys of @len bytes, each with its edits. */
static u32 draw_keys(struct input *in, u8 *out, u32 len, u32 buckets)
{
	u8 *pos = out, key[KEY_SIZE];

	for (u32 left = take_below(in, KEYS_MAX + 1); left; left--) {
		struct yonder_call_key *head = (struct yonder_call_key *)pos;

		index_key(key, take_below(in, 2 * RECORDS));
		pos = mempcpy(head + 1, key + KEY_SIZE - len, len);
		head->key_len = cpu_to_le16(len);
		head->bucket = take_below(in, buckets);
		head->edits_len = cpu_to_le16(draw_edits(in, pos));
		pos += le16_to_cpu(head->edits_len);
	}
	return pos - out;
}

static u8 *add_ask(struct input *in, const struct yonder_format *fmt, u8 *pos)
{
	u32 nr = take_below(in, index_nodes()), len;
	const struct yonder_node *leaf = (void *)(subject.nodes + (size_t)nr * fmt->node_size);
	struct yonder_leaf_layout layout = { .nr_buckets = 1 };
	struct yonder_offload_req req;
	u8 key[KEY_SIZE], *end;

	if (yonder_node_valid(fmt, leaf))
		yonder_leaf_layout_of(&layout, fmt, leaf);
	yonder_offload_init(&req, YONDER_CALL_GET, &layout, take_below(in, layout.nr_buckets), 0);
	req.wire.addr = cpu_to_le64(nodes_addr + (u64)nr * fmt->node_size);
	req.wire.kind = take_below(in, YONDER_CALL_SWAP + 2);
	req.wire.flags = take(in, 1);
	req.wire.limit = cpu_to_le16(take_edgy(in));
	req.lock.group = cpu_to_le32(take_below(in, 10));
	req.lock.ticket = cpu_to_le32(take_edgy(in));
	req.lock.words = take(in, 1);
	len = KEY_SIZE - min_t(u32, layout.prefix_len, KEY_SIZE);
	req.wire.key_len = cpu_to_le16(len);
	index_key(key, take_below(in, 2 * RECORDS));

	end = pos + sizeof(req.wire);
	if (req.wire.flags & YONDER_CALL_F_LOCK)
		end = mempcpy(end, &req.lock, sizeof(req.lock));
	end = mempcpy(end, key + KEY_SIZE - len, len);
	if (req.wire.kind >= YONDER_CALL_STORE) {
		/* A node, and now and then no sibling or the right checksum. */
		static u8 packed[YONDER_NODE_MAX] __aligned(8);

		if (take_below(in, 4)) {
			end -= len;
			req.wire.key_len = 0;
			req.wire.seed = leaf->sum;
		}
		len = yonder_node_pack(fmt, memcpy(packed, leaf, fmt->node_size));
		memcpy(end, packed, len);
	} else {
		len = draw_keys(in, end, len, layout.nr_buckets);
	}
	req.wire.aux_len = cpu_to_le16(len);
	memcpy(pos, &req.wire, sizeof(req.wire));
	return end + len;
}

static u32 draw_call(struct input *in, const struct yonder_format *fmt, u8 *call)
{
	u32 count = take_below(in, ASKS_MAX + 1), len;
	struct yonder_call_header header = {
		.seed = cpu_to_le64(fmt->seed),
		.count = cpu_to_le16(count),
		.room = cpu_to_le16(YONDER_CALL_MAX),
		.format = YONDER_INDEX_FORMAT,
		.node_shift = fmt->node_shift,
	};
	u8 *pos = mempcpy(call, &header, sizeof(header));

	while (count--)
		pos = add_ask(in, fmt, pos);
	len = pos - call;
	for (u32 edits = take_below(in, 4); edits; edits--) {
		u32 at = take_below(in, len);

		call[at] = take(in, 1);
	}
	return take_below(in, 8) == 7 ? take_below(in, len) : len;
}

static void check_reply(const struct yonder_call_header *header, const u8 *reply, u32 len)
{
	u32 at = 0;

	for (u32 left = le16_to_cpu(header->count); left; left--) {
		const struct yonder_call_answer *answer = (const void *)(reply + at);

		expect(at + sizeof(*answer) <= len && answer->result <= YONDER_ANSWER_BUSY);
		at += sizeof(*answer) + le16_to_cpu(answer->len);
	}
	expect(at == len && len <= le16_to_cpu(header->room));
}

void fuzz(struct input *in)
{
	u8 drawn[sizeof(struct yonder_call_header) +
		 ASKS_MAX * (sizeof(struct yonder_call_req) + PAYLOAD_MAX)];
	const struct yonder_format *fmt;
	struct yonder_link *link;
	void *call, *reply;
	u32 len, room;

	index_open(YONDER_NODE_SHIFT_MIN + 1, RECORDS, true);
	expect(!yonder_object_reach(subject.object, NODES, yonder_io_deadline()));
	expect(!yonder_object_enter(subject.object, yonder_io_deadline(), &link));
	nodes_addr = yonder_object_segment(subject.object, NODES)->addr;
	fmt = &subject.tree->fmt;
	for (u32 left = take_below(in, 3); left; left--)
		scribble(&(struct scribbler){ fmt, subject.nodes, index_nodes(), in });

	len = draw_call(in, fmt, drawn);
	call = take_exactly(&(struct input){ drawn, len }, len);
	room = YONDER_CALL_MAX >> take_below(in, 14);
	reply = malloc(room);
	len = sim_server_call(0, &(struct yonder_served_call){ link->id, call, len, reply, room });
	expect(len <= room);
	if (len)
		check_reply(call, reply, len);
	free(reply);
	free(call);
	yonder_object_leave(subject.object);
	index_close();
}

const unsigned int fuzz_rounds = 2000;
