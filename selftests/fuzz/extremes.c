// SPDX-License-Identifier: GPL-2.0-only
/* The formats at sizes that no test pool has: the largest region, and the last segment. */
#include <linux/sizes.h>
#include <linux/err.h>

#include "format/reply.h"
#include "format/region_layout.h"

#include <kselftest_harness.h>

#define STRIPE		SZ_256K
#define TIB		(1ULL << 40)

static struct yonder_wire_segment largest_segment(u32 nr)
{
	u32 column = nr % YONDER_SERVERS_MAX;

	return (struct yonder_wire_segment){
		.nr = cpu_to_le32(nr),
		.size = cpu_to_le32(YONDER_WIRE_SEGMENT_MAX),
		.width = cpu_to_le16(YONDER_SERVERS_MAX),
		.column = cpu_to_le16(column),
		.start = cpu_to_le64((u64)(nr - column) * YONDER_WIRE_SEGMENT_MAX),
		.server.id = cpu_to_le64(column + 1),
	};
}

TEST(the_last_byte_of_the_largest_region)
{
	u32 nr = YONDER_REGION_SIZE_MAX / YONDER_WIRE_SEGMENT_MAX, within;
	struct yonder_region_layout *layout =
		calloc(1, sizeof(*layout) + nr * sizeof(*layout->segments));

	*layout = (struct yonder_region_layout){ .size = YONDER_REGION_SIZE_MAX, .nr = nr };
	for (u32 i = 0; i < nr; i++)
		layout->segments[i] = largest_segment(i);
	EXPECT_LE(16 * TIB, layout->size);
	EXPECT_TRUE(yonder_region_layout_check(layout, STRIPE));
	EXPECT_EQ(nr - 1,
		  yonder_stripe_find(layout, STRIPE, layout->size - 1, &within) - layout->segments);
	EXPECT_EQ(YONDER_WIRE_SEGMENT_MAX - 1, within);

	layout->size++;
	layout->capacity = 0;
	EXPECT_FALSE(yonder_region_layout_check(layout, STRIPE));
	free(layout);
}

static int decode(struct yonder_wire_segment entry)
{
	u8 page[sizeof(struct yonder_wire_table) + sizeof(entry)] __aligned(8) = {};
	struct yonder_wire_table *table = (void *)page;

	table->segments[0] = entry;
	return yonder_table_decode(table, sizeof(page), 0);
}

TEST(the_last_and_largest_segment)
{
	struct yonder_wire_segment entry = largest_segment(YONDER_WIRE_SEGMENTS_MAX - 1);

	EXPECT_EQ(1, decode(entry));
	entry.size = cpu_to_le32(YONDER_WIRE_SEGMENT_MAX + YONDER_WIRE_SEGMENT_ALIGN);
	EXPECT_EQ(-EUCLEAN, decode(entry));
	EXPECT_EQ(-EUCLEAN, decode(largest_segment(YONDER_WIRE_SEGMENTS_MAX)));
}

TEST_HARNESS_MAIN
