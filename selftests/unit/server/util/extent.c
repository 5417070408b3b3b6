// SPDX-License-Identifier: GPL-2.0-only
/* The extent allocator, against a plain array of flags. */

#include <stdlib.h>
#include <string.h>

#include "server/util/extent.h"

#include <kselftest_harness.h>

#define UNITS	1000

static __le64 bits[(UNITS + 63) / 64];
static bool used[UNITS];

static u32 run_length(u32 start, u32 most, bool state)
{
	u32 len = 0;

	while (len < most && start + len < UNITS && used[start + len] == state)
		len++;
	return len;
}

static u32 first_fit(u32 len)
{
	u32 start = 0;

	while (start < UNITS && run_length(start, len, false) < len)
		start++;
	return start;
}

TEST(agrees_with_a_model)
{
	u32 total = 0, refused = 0, full = 0;
	struct extent_map map;

	extent_map_init(&map, bits, UNITS);
	for (int round = 0; round < 200000; round++) {
		u32 len = 1 + random() % (round % 3 ? 4 : 80), count = 1 + random() % 3;
		u32 start = random() % (UNITS + 8), pieces, expected;

		if (random() % 8) {
			bool whole = run_length(start, len, true) == len;

			ASSERT_EQ(whole, extent_free(&map, start, len));
			refused += !whole;
			if (whole) {
				memset(used + start, 0, len);
				total -= len;
			}
			continue;
		}
		expected = first_fit(len);
		pieces = extent_alloc(&map, len, count, &start);
		ASSERT_EQ(run_length(expected, len * count, false) / len, pieces);
		full += !pieces;
		if (pieces) {
			ASSERT_EQ(expected, start);
			memset(used + start, 1, pieces * len);
			total += pieces * len;
		}
		ASSERT_EQ(total, map.used);
	}
	EXPECT_GT(refused, 1000);
	EXPECT_GT(full, 1000);

	extent_map_init(&map, bits, UNITS);
	EXPECT_EQ(total, map.used);
}

TEST(lengths_do_not_wrap)
{
	struct extent_map map;
	u32 start;

	extent_map_init(&map, bits, UNITS);
	EXPECT_EQ(0, extent_alloc(&map, ~0U, 1, &start));
	EXPECT_EQ(UNITS / 16, extent_alloc(&map, 16, 1U << 28, &start));
	EXPECT_FALSE(extent_free(&map, 8, ~0U));
	EXPECT_FALSE(extent_free(&map, 8, 0));
	EXPECT_FALSE(extent_claim(&map, 991, 2));
	EXPECT_FALSE(extent_claim(&map, 992, 9));
	EXPECT_TRUE(extent_claim(&map, 992, 8));
	EXPECT_EQ(UNITS, map.used);
}

TEST_HARNESS_MAIN
