// SPDX-License-Identifier: GPL-2.0-only
/* The module's decoders of what servers send. Answers to calls are in tree.c. */
#include <ctype.h>
#include <linux/err.h>
#include <linux/log2.h>

#include "fabric/decode.h"
#include "lib/fuzz.h"
#include "format/reply.h"
#include "format/region_layout.h"

#define SENDER		1
#define STRIPE		65536
#define ENTRIES_MAX	12

static void expect_printable(const char *text, size_t size)
{
	expect(strnlen(text, size) < size);
	for (; *text; text++)
		expect(isascii(*text) && isprint(*text));
}

static void fuzz_failure(struct input *in)
{
	struct yonder_wire_header header = { .status = cpu_to_le16(take_edgy(in)) };
	int status = yonder_status_decode(&header);
	char why[YONDER_WHY_SIZE];

	expect(!status == !header.status && status <= 0 && status > -512 && status != -EINTR);
	yonder_why_decode(why, (const char *)in->data, in->size);
	expect_printable(why, sizeof(why));
}

static void fuzz_welcome(struct input *in)
{
	struct yonder_wire_welcome welcome;
	struct yonder_conn_info info;
	struct yonder_link link;

	take_bytes(in, &welcome, sizeof(welcome));
	if (yonder_welcome_decode(&info, &link, &welcome, YONDER_WIRE_LANES_MAX))
		return;
	expect(link.id && link.lock_groups);
	expect(info.nr_lanes && info.nr_lanes <= YONDER_WIRE_LANES_MAX);
	expect(info.beat_ms && info.beat_ms < info.term_ms && info.term_ms <= info.fence_ms);
}

static void fuzz_object(struct input *in)
{
	struct yonder_wire_object *wire = take_exactly(in, sizeof(*wire));
	struct yonder_descriptor desc;

	if (yonder_object_decode(&desc, wire, SENDER)) {
		expect_printable(desc.info.name, sizeof(desc.info.name));
		expect(!strchr(desc.info.name, '/') && desc.info.id && desc.info.mode <= 0777);
		if (desc.info.health == YONDER_HEALTH_OK && desc.info.kind == YONDER_KIND_INDEX)
			expect(is_power_of_2(desc.node_size));
	}
	free(wire);
}

/* Each ends in a range, as a notice of a lease does. */
static void fuzz_holders(struct input *in)
{
	size_t len = in->size;
	u8 *page = take_exactly(in, len);
	struct yonder_holder holder;
	int used;

	for (size_t at = 0; at < len; at += used) {
		used = yonder_holder_decode(&holder, (void *)(page + at), len - at, SENDER);
		if (used < 0)
			break;
		expect(used && holder.mode <= YONDER_LEASE_EXCLUSIVE);
		expect(holder.from_len <= YONDER_KEY_MAX && holder.to_len <= YONDER_KEY_MAX);
		expect_printable(holder.host, sizeof(holder.host));
	}
	free(page);
}

/* Whole stripe sets, until the input says otherwise. */
static void draw_entries(struct input *in, struct yonder_wire_segment *entries, u32 nr)
{
	struct yonder_wire_segment next = { .server.id = cpu_to_le64(SENDER) };

	for (u32 i = 0; i < nr; i++) {
		if (next.column == next.width) {
			next.start = cpu_to_le64(yonder_stripe_set_end(&next));
			next.size = cpu_to_le32(STRIPE * (1 + take_edgy(in)));
			next.width = cpu_to_le16(1 + take_below(in, 3));
			next.column = 0;
		}
		next.nr = cpu_to_le32(i);
		entries[i] = next;
		next.column = cpu_to_le16(le16_to_cpu(next.column) + 1);
	}
	for (u32 edits = take_below(in, 4); edits; edits--) {
		u32 at = take_below(in, nr * sizeof(*entries));

		((u8 *)entries)[at] = take(in, 1);
	}
}

static void use_layout(struct input *in, const struct yonder_region_layout *layout)
{
	u64 offsets[] = { 0, layout->capacity - 1, take(in, 8) % layout->capacity };

	for (u32 i = 0; i < ARRAY_SIZE(offsets); i++) {
		u32 within;
		const struct yonder_wire_segment *segment =
			yonder_stripe_find(layout, STRIPE, offsets[i], &within);

		expect(segment >= layout->segments && segment < layout->segments + layout->nr);
		expect(within < le32_to_cpu(segment->size));
	}
}

static void fuzz_table(struct input *in)
{
	u32 nr = 1 + take_below(in, ENTRIES_MAX);
	size_t len = nr * sizeof(struct yonder_wire_segment);
	struct yonder_wire_table *table = calloc(1, sizeof(*table) + len);
	struct yonder_region_layout *layout = calloc(1, sizeof(*layout) + len);

	draw_entries(in, table->segments, nr);
	if (yonder_table_decode(table, sizeof(*table) + len, 0) == nr) {
		layout->nr = nr;
		layout->size = take_edgy(in);
		memcpy(layout->segments, table->segments, len);
		if (yonder_region_layout_check(layout, STRIPE))
			use_layout(in, layout);
	}
	free(layout);
	free(table);
}

void fuzz(struct input *in)
{
	static void (*const kinds[])(struct input *in) = {
		fuzz_failure, fuzz_welcome, fuzz_object, fuzz_holders, fuzz_table,
	};

	kinds[take_below(in, ARRAY_SIZE(kinds))](in);
}

const unsigned int fuzz_rounds = 10000;
