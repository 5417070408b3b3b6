// SPDX-License-Identifier: GPL-2.0-only
/* One generation of the write log: the order of its keys, and what a replay makes of its bytes. */
#include "index/log/generation.h"
#include "sim/pool/testbed.h"

#include <kselftest_harness.h>

#define SIZE		SZ_128K
#define INCARNATION	0x1234567

static struct yonder_format fmt;
static struct yonder_generation gen, copy;
static u8 bytes[SIZE], copied[SIZE];

static bool add(const void *key, u32 key_len, u32 value_len, bool far)
{
	static const u8 value[U8_MAX];
	struct yonder_write write = { key, value, key_len, value_len, far };
	u64 hash = yonder_key_hash(&fmt, (struct yonder_key){ key, key_len });
	u32 start = gen.used, *slot;

	yonder_generation_find(&gen, (struct yonder_key){ key, key_len }, hash, &slot);
	if (!yonder_record_begin(&gen) || !yonder_record_add(&gen, &write, hash, slot))
		return false;
	yonder_record_seal(&gen, start);
	gen.acked = gen.nr_writes;
	return true;
}

/* How many writes a replay finds if only @len bytes have landed; or -1 if it refuses them. */
static int replayed(u32 len, u64 incarnation, u64 number)
{
	memset(copied, 0, gen.used);
	memcpy(copied, bytes, len);
	yonder_generation_reset(&copy, incarnation, number, 64);
	return yonder_generation_parse(&copy, &fmt) ? (int)copy.nr_writes : -1;
}

FIXTURE(generation) {
};

FIXTURE_SETUP(generation)
{
	testbed_start();
	testbed_start_server(0, &(struct sim_server_options){ SZ_1M, 1000, 0, 8 });
	testbed_boot(1, 0);
	yonder_format_init(&fmt, YONDER_NODE_SHIFT_MAX, 1);
	ASSERT_EQ(0, yonder_generation_init(&gen, bytes, SIZE));
	ASSERT_EQ(0, yonder_generation_init(&copy, copied, SIZE));
	yonder_generation_reset(&gen, INCARNATION, 2, U32_MAX);
}

FIXTURE_TEARDOWN(generation)
{
	yonder_generation_release(&gen);
	yonder_generation_release(&copy);
	testbed_stop();
}

static struct yonder_key key_at(u32 at)
{
	return yonder_logged_key(yonder_acked_write(&gen, yonder_sorted_key(&gen, at)));
}

/* The keys share less and less, tie in their heads, and differ by zeros at their ends. */
TEST_F(generation, sorts_its_keys_whenever_it_is_asked)
{
	u8 key[24];

	for (u32 shared = 20; shared < sizeof(key); shared--) {
		for (u32 more = spread(1, 300); more; more--) {
			for (u32 i = 0; i < sizeof(key); i++)
				key[i] = i < shared ? 7 : one_of(0, 0, 7, 255);
			ASSERT_TRUE(add(key, between(shared + 1, sizeof(key)), 0, false));
		}
		yonder_generation_sort(&gen);
		ASSERT_EQ(gen.nr_keys, gen.nr_sorted);
		for (u32 at = 0; at < gen.nr_keys; at++) {
			ASSERT_TRUE(!at || yonder_key_cmp(key_at(at - 1), key_at(at)) < 0);
			ASSERT_EQ(at, yonder_generation_seek(&gen, key_at(at), false));
			ASSERT_EQ(at + 1, yonder_generation_seek(&gen, key_at(at), true));
		}
	}
	EXPECT_LT(100, gen.nr_keys);
}

TEST_F(generation, takes_no_more_keys_than_it_may)
{
	yonder_generation_reset(&gen, INCARNATION, 2, 2);
	EXPECT_TRUE(add("a", 1, 0, false) && add("b", 1, 0, false));
	EXPECT_FALSE(add("c", 1, 0, false));
	EXPECT_TRUE(add("a", 1, 0, false));
}

TEST_F(generation, a_replay_takes_the_whole_records_before_a_cut)
{
	u32 each;

	for (u32 i = 0; i < 3; i++)
		add("key", 3, 0, false);
	each = gen.used / 3;
	for (u32 len = 0; len <= gen.used; len++)
		EXPECT_EQ(len / each, replayed(len, INCARNATION, 2));
}

TEST_F(generation, a_replay_refuses_a_damaged_record_before_a_sound_one)
{
	add("key", 3, 0, false);
	add("key", 3, 0, false);
	for (u32 at = 0; at < gen.used / 2; at++) {
		bytes[at] ^= 1;
		EXPECT_EQ(-1, replayed(gen.used, INCARNATION, 2));
		bytes[at] ^= 1;
	}
}

TEST_F(generation, a_replay_takes_no_record_of_another_time_or_place)
{
	add("key", 3, 0, false);
	EXPECT_EQ(0, replayed(gen.used, INCARNATION, 4));
	EXPECT_EQ(0, replayed(gen.used, INCARNATION + 2, 2));

	memcpy(bytes + gen.used, bytes, gen.used);
	gen.used *= 2;
	EXPECT_EQ(1, replayed(gen.used, INCARNATION, 2));
}

TEST_F(generation, a_replay_refuses_what_no_leaf_could_hold)
{
	static const u8 key[YONDER_KEY_MAX + 1];
	static const struct {
		u32 key_len;
		u32 value_len;
		bool far;
	} bad[] = {
		{ 0, 8 }, { sizeof(key), 8 }, { 8, 200 }, { 8, 8, true },
		{ 8, sizeof(struct yonder_far_value), true },
	};

	for (u32 i = 0; i < ARRAY_SIZE(bad); i++) {
		yonder_generation_reset(&gen, INCARNATION, 2, 64);
		add(key, bad[i].key_len, bad[i].value_len, bad[i].far);
		EXPECT_EQ(-1, replayed(gen.used, INCARNATION, 2));
	}
}

TEST_HARNESS_MAIN
