// SPDX-License-Identifier: GPL-2.0-only
/* The hashes of keys and buckets are part of the stored format, and must be those of XXH64. */
#include "format/hash.h"

#include <kselftest_harness.h>

TEST(any_length_at_any_alignment_hashes_as_in_the_library)
{
	u8 bytes[300];

	for (u32 i = 0; i < sizeof(bytes); i++)
		bytes[i] = xxh64(&i, sizeof(i), 0);
	for (u32 start = 0; start < 8; start++) {
		for (u32 len = 0; start + len <= sizeof(bytes); len++) {
			u64 seed = xxh64(&len, sizeof(len), start);
			u64 expected = xxh64(bytes + start, len, seed);

			ASSERT_EQ(expected, yonder_hash(bytes + start, len, seed));
			ASSERT_EQ(expected, yonder_hash_short(bytes + start, len, seed));
		}
	}
}

TEST_HARNESS_MAIN
