// SPDX-License-Identifier: GPL-2.0-only
/* The client cache on its own, with real threads and real RCU. */
#include <math.h>
#include <pthread.h>

#include "cache_workload.h"

#include <kselftest_harness.h>

static const u8 zeros[SZ_8K];

/* Entries of one owner, level and length, numbered from zero. */
struct set {
	u64 owner;
	u32 level;
	u32 len;
	u32 count;
};

static bool is_cached(struct yonder_cache *cache, struct yonder_cache_name name, u32 level)
{
	u8 buf[SZ_4K];
	u64 stamp;
	bool hit;

	rcu_read_lock();
	if (level != BUCKET)
		hit = yonder_cache_peek(cache, name, &stamp);
	else
		hit = yonder_cache_read(cache, name, buf, sizeof(buf));
	rcu_read_unlock();
	return hit;
}

static void store(struct yonder_cache *cache, struct yonder_cache_name name, u32 level,
		  const void *data, u32 len, u64 stamp)
{
	rcu_read_lock();
	yonder_cache_store(cache, name, level, data, len, stamp);
	rcu_read_unlock();
}

/* Do as the tree does. Returns whether it was a hit. */
static bool use(struct yonder_cache *cache, struct yonder_cache_name name, u32 level, u32 len)
{
	if (is_cached(cache, name, level))
		return true;
	rcu_read_lock();
	if (yonder_cache_admit(cache, name, level, len))
		yonder_cache_store(cache, name, level, zeros, len, 0);
	rcu_read_unlock();
	return false;
}

/* Returns the hits of the last round. */
static u32 use_set(struct yonder_cache *cache, const struct set *set, u32 rounds)
{
	u32 hits = 0;

	while (rounds--) {
		hits = 0;
		for (u32 nr = 0; nr < set->count; nr++)
			hits += use(cache, name_of(set->owner, nr), set->level, set->len);
	}
	return hits;
}

static u32 count_cached(struct yonder_cache *cache, const struct set *set)
{
	u32 count = 0;

	for (u32 nr = 0; nr < set->count; nr++)
		count += is_cached(cache, name_of(set->owner, nr), set->level);
	return count;
}

static size_t shrink(struct yonder_cache *cache, size_t bytes)
{
	rcu_read_lock();
	bytes = yonder_cache_shrink(cache, bytes);
	rcu_read_unlock();
	rcu_barrier();
	return bytes;
}

FIXTURE(mib) {
	struct yonder_cache *cache;
	size_t empty;
};

FIXTURE_SETUP(mib)
{
	self->cache = yonder_cache_create(SZ_1M);
	ASSERT_NE(NULL, self->cache);
	self->empty = yonder_cache_bytes(self->cache);
}

/* Every byte that a test charged must come back. */
FIXTURE_TEARDOWN(mib)
{
	EXPECT_EQ(0, yonder_cache_resize(self->cache, SZ_1M));
	shrink(self->cache, SIZE_MAX);
	EXPECT_EQ(self->empty, yonder_cache_bytes(self->cache));
	yonder_cache_destroy(self->cache);
}

TEST_F(mib, returns_every_length_as_stored)
{
	struct yonder_cache_name name = name_of(1, 1), other = { 2, name.what };
	u8 data[SZ_4K], buf[SZ_4K + 1];

	rcu_read_lock();
	for (u32 len = 1; len <= sizeof(data); len++) {
		for (u32 at = 0; at < len; at++)
			data[at] = at * 7 + len;
		buf[len] = 0x5a;
		yonder_cache_store(self->cache, name, BUCKET, data, len, 0);
		ASSERT_EQ(len, yonder_cache_read(self->cache, name, buf, len));
		ASSERT_EQ(0, memcmp(data, buf, len));
		ASSERT_EQ(0x5a, buf[len]);
		ASSERT_EQ(0, yonder_cache_read(self->cache, name, buf, len - 1));
		ASSERT_EQ(0, yonder_cache_read(self->cache, other, buf, len));
	}
	rcu_read_unlock();
}

TEST_F(mib, hides_until_stored_and_drops)
{
	struct yonder_cache_name name = name_of(1, 1);
	char buf[4];
	size_t bytes;

	rcu_read_lock();
	EXPECT_FALSE(yonder_cache_hide(self->cache, name));
	store(self->cache, name, BUCKET, "old", 4, 0);
	bytes = yonder_cache_bytes(self->cache);
	EXPECT_TRUE(yonder_cache_hide(self->cache, name));
	EXPECT_TRUE(yonder_cache_hide(self->cache, name));
	EXPECT_FALSE(is_cached(self->cache, name, BUCKET));

	store(self->cache, name, BUCKET, "new", 4, 0);
	ASSERT_EQ(4, yonder_cache_read(self->cache, name, buf, sizeof(buf)));
	EXPECT_STREQ("new", buf);
	EXPECT_EQ(bytes, yonder_cache_bytes(self->cache));

	yonder_cache_drop(self->cache, name);
	EXPECT_FALSE(is_cached(self->cache, name, BUCKET));
	rcu_read_unlock();
}

TEST_F(mib, a_failed_store_leaves_no_old_entry)
{
	for (u32 level = LEAF; level <= INNER; level++) {
		store(self->cache, name_of(1, level), level, "old", 4, 0);
		store(self->cache, name_of(1, level), level, zeros, sizeof(zeros), 1);
		EXPECT_FALSE(is_cached(self->cache, name_of(1, level), level));
	}
}

TEST_F(mib, inner_nodes_stay_put_and_never_go_back_in_time)
{
	struct yonder_cache_name name = name_of(1, 1);
	const char *first, *node;
	u64 stamp;

	rcu_read_lock();
	store(self->cache, name, INNER, "five", 5, 5);
	first = yonder_cache_peek(self->cache, name, &stamp);
	ASSERT_NE(NULL, first);
	store(self->cache, name, INNER, "nine", 5, 9);
	store(self->cache, name, INNER, "four", 5, 4);
	node = yonder_cache_peek(self->cache, name, &stamp);
	ASSERT_NE(NULL, node);
	EXPECT_EQ(0, (uintptr_t)node % 8);
	EXPECT_STREQ("nine", node);
	EXPECT_EQ(9, stamp);
	EXPECT_STREQ("five", first);
	rcu_read_unlock();
}

TEST_F(mib, admits_at_once_while_there_is_room)
{
	const struct set sets[] = { { 1, BUCKET, BUCKET_LEN, 3000 }, { 3, INNER, SZ_4K, 40 } };

	for (u32 i = 0; i < ARRAY_SIZE(sets); i++)
		EXPECT_EQ(sets[i].count, use_set(self->cache, &sets[i], 2));
}

TEST_F(mib, has_room_for_a_leaf_before_it_admits_it)
{
	const struct set leaves = { 1, LEAF, SZ_4K, 40 }, filling = { 2, BUCKET, 1000, 1000 };

	EXPECT_TRUE(yonder_cache_has_room(self->cache, LEAF, SZ_4K));
	EXPECT_EQ(0, use_set(self->cache, &leaves, 2));
	EXPECT_EQ(leaves.count, use_set(self->cache, &leaves, 1));
	use_set(self->cache, &filling, 1);
	EXPECT_FALSE(yonder_cache_has_room(self->cache, LEAF, SZ_4K));
}

/* The tree asks before it has read a bucket, and guesses that it is half full. */
TEST_F(mib, no_gap_admits_a_stream_of_first_misses)
{
	const u32 len = 1000;
	u32 nr = 0;

	while (nr < 2 * SZ_1M / len)
		store(self->cache, name_of(1, nr++), BUCKET, zeros, len, 0);

	/* Each smaller entry that gets in leaves a gap of another size. */
	for (u32 small = 8; small < len; small += 8) {
		u32 admitted = 0;

		store(self->cache, name_of(1, nr++), BUCKET, zeros, small, 0);
		for (u32 i = 0; i < 20; i++, nr++) {
			bool admit;

			rcu_read_lock();
			admit = yonder_cache_admit(self->cache, name_of(1, nr), BUCKET, len / 2);
			rcu_read_unlock();
			if (admit)
				store(self->cache, name_of(1, nr), BUCKET, zeros, len, 0);
			admitted += admit;
		}
		ASSERT_GE(5, admitted);
	}
}

TEST_F(mib, keeps_any_limit)
{
	const size_t limits[] = { SZ_1M, 300000, 5000, 1, 0, 40000, 2 * SZ_1M };
	u64 random = 0;

	for (u32 i = 0; i < ARRAY_SIZE(limits); i++) {
		struct set probe = { 10 + i, BUCKET, 1000, 4000 };
		size_t peak = 0;

		ASSERT_EQ(0, yonder_cache_resize(self->cache, limits[i]));
		ASSERT_LE(yonder_cache_bytes(self->cache), limits[i]);
		for (u32 n = 0; n < 20000; n++) {
			u32 level = draw(&random, 50) ? draw(&random, 2) : INNER;

			store(self->cache, name_of(level, draw(&random, 5000)), level, zeros,
			      1 + draw(&random, level == BUCKET ? 256 : SZ_4K), 0);
			ASSERT_LE(yonder_cache_bytes(self->cache), limits[i]);
			if (yonder_cache_bytes(self->cache) > peak)
				peak = yonder_cache_bytes(self->cache);
		}
		EXPECT_GE(peak, limits[i] < SZ_8K ? 0 : limits[i] * 9 / 10);

		/* The bound again, without taking the cache's word for it. */
		shrink(self->cache, SIZE_MAX);
		EXPECT_LE(use_set(self->cache, &probe, 2) * probe.len, limits[i]);
	}
}

TEST_F(mib, resizing_keeps_what_fits)
{
	struct set buckets = { 1, BUCKET, BUCKET_LEN, 1000 };

	use_set(self->cache, &buckets, 1);
	ASSERT_EQ(0, yonder_cache_resize(self->cache, 16 * SZ_1M));
	EXPECT_EQ(buckets.count, count_cached(self->cache, &buckets));
	ASSERT_EQ(0, yonder_cache_resize(self->cache, SZ_256K));
	EXPECT_EQ(buckets.count, count_cached(self->cache, &buckets));
	ASSERT_EQ(0, yonder_cache_resize(self->cache, 0));
	EXPECT_EQ(0, count_cached(self->cache, &buckets));
}

TEST_F(mib, purges_one_owner)
{
	struct set gone = { 1, BUCKET, BUCKET_LEN, 1000 }, kept = { 2, BUCKET, BUCKET_LEN, 1000 };

	use_set(self->cache, &gone, 1);
	use_set(self->cache, &kept, 1);
	yonder_cache_purge(self->cache, gone.owner);
	EXPECT_EQ(0, count_cached(self->cache, &gone));
	EXPECT_EQ(kept.count, count_cached(self->cache, &kept));
}

TEST_F(mib, shrinks_from_the_lowest_level_up)
{
	const struct set sets[] = {
		{ 1, LEAF, 1000, 150 }, { 2, BUCKET, 1000, 150 },
		{ 3, INNER, 1000, 150 }, { 4, INNER + 1, 1000, 150 },
	};

	/* As if each had come whole with its first miss. */
	for (u32 nr = 0; nr < sets->count; nr++)
		store(self->cache, name_of(sets->owner, nr), LEAF, zeros, sets->len, 0);
	for (u32 i = 1; i < ARRAY_SIZE(sets); i++)
		use_set(self->cache, &sets[i], 1);
	for (u32 i = 0; i < ARRAY_SIZE(sets); i++) {
		size_t bytes = yonder_cache_bytes(self->cache);
		size_t freed = shrink(self->cache, sets[i].count * sets[i].len * 3 / 4);

		EXPECT_EQ(bytes - freed, yonder_cache_bytes(self->cache));
		EXPECT_LT(count_cached(self->cache, &sets[i]), sets[i].count / 2);
		for (u32 above = i + 1; above < ARRAY_SIZE(sets); above++)
			EXPECT_EQ(sets[above].count, count_cached(self->cache, &sets[above]));
		yonder_cache_purge(self->cache, sets[i].owner);
		rcu_barrier();
	}
}

TEST_F(mib, inner_nodes_displace_buckets_and_not_the_reverse)
{
	struct set buckets = { 1, BUCKET, BUCKET_LEN, 10000 }, inner = { 2, INNER, 3000, 100 };

	use_set(self->cache, &buckets, 16);
	EXPECT_EQ(inner.count, use_set(self->cache, &inner, 2));
	for (buckets.owner = 3; buckets.owner < 6; buckets.owner++) {
		for (int round = 0; round < 8; round++) {
			use_set(self->cache, &buckets, 2);
			ASSERT_EQ(inner.count, count_cached(self->cache, &inner));
		}
	}
}

TEST_F(mib, unused_entries_make_way)
{
	struct set inner = { 1, INNER, 3000, 100 }, stale = { 2, BUCKET, BUCKET_LEN, 4000 };
	struct set fresh = { 3, BUCKET, BUCKET_LEN, 5500 };
	struct set noise = { 4, BUCKET, BUCKET_LEN, 20000 };

	use_set(self->cache, &inner, 20);
	use_set(self->cache, &stale, 20);
	for (; noise.owner < 29; noise.owner++) {
		use_set(self->cache, &fresh, 1);
		use_set(self->cache, &noise, 1);
		rcu_barrier();
	}
	EXPECT_LT(count_cached(self->cache, &inner), inner.count / 10);
	EXPECT_LT(count_cached(self->cache, &stale), stale.count / 10);
	EXPECT_GT(count_cached(self->cache, &fresh), fresh.count * 3 / 4);
}

TEST_F(mib, inner_nodes_age_without_any_admission)
{
	struct set dead = { 1, INNER + 1, 200, 3000 };

	use_set(self->cache, &dead, 20);
	for (u32 nr = 0; nr < 400000; nr++) {
		store(self->cache, name_of(2, nr), INNER, zeros, dead.len, 0);
		if (nr % 10000 == 0)
			rcu_barrier();
	}
	EXPECT_LT(count_cached(self->cache, &dead), dead.count / 10);
}

TEST_F(mib, keeps_the_top_when_inner_nodes_do_not_fit)
{
	struct set top = { 1, INNER + 1, 3000, 20 }, hot = { 2, INNER, 3000, 100 };
	struct set cold = { 3, INNER, 3000, 400 };

	for (; cold.owner < 33; cold.owner++) {
		use_set(self->cache, &cold, 1);
		rcu_barrier();
		use_set(self->cache, &top, 1);
		use_set(self->cache, &hot, 1);
		rcu_barrier();
		use_set(self->cache, &top, 1);
		use_set(self->cache, &hot, 1);
	}
	EXPECT_EQ(top.count, count_cached(self->cache, &top));
	EXPECT_GE(count_cached(self->cache, &hot), hot.count * 9 / 10);
}

TEST_F(mib, a_long_scan_leaves_the_hot_set_alone)
{
	struct set hot = { 1, BUCKET, BUCKET_LEN, 5000 }, scan = { 2, LEAF, SZ_4K, 500000 };

	use_set(self->cache, &hot, 2);
	use_set(self->cache, &scan, 2);
	EXPECT_EQ(hot.count, count_cached(self->cache, &hot));
}

TEST_F(mib, leaves_that_are_scanned_again_get_in)
{
	struct set hot = { 1, BUCKET, BUCKET_LEN, 2000 }, cold = { 2, BUCKET, BUCKET_LEN, 10000 };
	struct set leaves = { 3, LEAF, SZ_4K, 50 };

	use_set(self->cache, &hot, 10);
	use_set(self->cache, &cold, 1);
	EXPECT_GE(use_set(self->cache, &leaves, 30), leaves.count * 9 / 10);
	EXPECT_GE(count_cached(self->cache, &hot), hot.count * 98 / 100);
}

TEST_F(mib, leaves_that_are_scanned_alike_do_not_displace_each_other)
{
	struct set leaves = { 1, LEAF, SZ_4K, 1000 };
	u32 admitted = 0;

	use_set(self->cache, &leaves, 2);
	rcu_read_lock();
	for (u32 nr = leaves.count / 2; nr < leaves.count; nr++)
		admitted += yonder_cache_admit(self->cache, name_of(1, nr), LEAF, SZ_4K);
	rcu_read_unlock();
	EXPECT_GE(leaves.count / 4, admitted);
}

#define RECORDS		1000000
#define BUCKETS		160000
#define INNER_NODES	72

struct zipf {
	double cumulative[RECORDS];
	u8 records[BUCKETS];
	u64 random;
};

static u32 zipf_bucket(struct zipf *zipf)
{
	double target = zipf->cumulative[RECORDS - 1] * (u32)mix(++zipf->random) / 0x1p32;
	u32 low = 0, high = RECORDS - 1;

	while (low < high) {
		u32 middle = (low + high) / 2;

		if (zipf->cumulative[middle] < target)
			low = middle + 1;
		else
			high = middle;
	}
	return mix(low) % BUCKETS;
}

static double zipf_hit_rate(struct yonder_cache *cache, struct zipf *zipf, u64 owner, u32 gets)
{
	u32 hits = 0;

	for (u32 i = 0; i < gets; i++) {
		u32 bucket = zipf_bucket(zipf), parent = bucket % INNER_NODES;
		u32 len = 10 + 17 * zipf->records[bucket];

		use(cache, name_of(0, parent), INNER, 1500 + 36 * parent);
		hits += use(cache, name_of(owner, bucket), BUCKET, len < 256 ? len : 256);
	}
	return (double)hits / gets;
}

/* The second owner is the same index under a new lease, with the old entries in its way. */
TEST_F(mib, zipfian_hit_rate)
{
	static struct zipf zipf = { .random = RECORDS };
	double sum = 0;

	for (u32 rank = 0; rank < RECORDS; rank++) {
		sum += pow(rank + 1, -0.99);
		zipf.cumulative[rank] = sum;
		zipf.records[mix(rank) % BUCKETS]++;
	}
	for (u64 owner = 1; owner <= 2; owner++) {
		double rate;

		zipf_hit_rate(self->cache, &zipf, owner, 300000);
		rate = zipf_hit_rate(self->cache, &zipf, owner, 300000);
		TH_LOG("hit rate %.3f", rate);
		EXPECT_GE((int)(rate * 1000), 580);
	}
}

#define WRITERS	3
#define NAMES	3000

struct race {
	struct yonder_cache *cache;
	u32 floor[NAMES];	/* no reader may see an older version */
	u32 started;
	u64 hits;
	u64 faults;
	bool stop;
};

/* Versions differ in length, so that entries both change in place and move. */
static u32 fill(u64 *words, u32 nr, u32 version)
{
	u32 count = 2 + mix(nr + version / 4) % 30;

	words[0] = version;
	for (u32 at = 1; at < count; at++)
		words[at] = (u64)nr << 32 | version;
	return count * sizeof(u64);
}

static void race_read(struct race *race, u32 nr)
{
	u32 floor = __atomic_load_n(&race->floor[nr], __ATOMIC_ACQUIRE), len;
	u64 got[32], want[32], stamp;
	const void *node;
	bool wrong = false;

	len = yonder_cache_read(race->cache, name_of(1, nr), got, sizeof(got));
	if (len) {
		wrong = got[0] < floor || len != fill(want, nr, got[0]) ||
			memcmp(got, want, len) != 0;
		__atomic_add_fetch(&race->hits, 1, __ATOMIC_RELAXED);
	}
	node = yonder_cache_peek(race->cache, name_of(2, nr % 16), &stamp);
	if (wrong || (node && memcmp(node, want, fill(want, nr % 16, stamp)) != 0))
		__atomic_add_fetch(&race->faults, 1, __ATOMIC_RELAXED);
}

static void race_write(struct race *race, u32 nr, u32 how)
{
	u32 version = race->floor[nr] + 1;
	u64 words[32];

	if (how % 4 == 0)
		yonder_cache_drop(race->cache, name_of(1, nr));
	else if (how % 4 == 1)
		yonder_cache_hide(race->cache, name_of(1, nr));
	else
		yonder_cache_store(race->cache, name_of(1, nr), BUCKET, words,
				   fill(words, nr, version), 0);
	__atomic_store_n(&race->floor[nr], version, __ATOMIC_RELEASE);

	if (!how)
		yonder_cache_store(race->cache, name_of(2, nr % 16), INNER, words,
				   fill(words, nr % 16, version), version);
}

/* Each thread writes its own names and reads all. Half of the work is on a few. */
static void *race_thread(void *arg)
{
	struct race *race = arg;
	u32 id = __atomic_fetch_add(&race->started, 1, __ATOMIC_RELAXED);
	u64 random = (u64)id << 40;

	while (!READ_ONCE(race->stop)) {
		u32 names = draw(&random, 2) ? NAMES : WRITERS;

		rcu_read_lock();
		race_read(race, draw(&random, names));
		race_write(race, draw(&random, names / WRITERS) * WRITERS + id, draw(&random, 256));
		rcu_read_unlock();
	}
	return NULL;
}

TEST_F_TIMEOUT(mib, readers_see_nothing_torn_or_old_during_resizes, 300)
{
	static struct race race;
	pthread_t threads[WRITERS];
	size_t old = SZ_1M;
	u64 random = 0;

	race.cache = self->cache;
	for (u32 i = 0; i < WRITERS; i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, race_thread, &race));
	for (u32 round = 0; round < 40 || READ_ONCE(race.hits) < 300000; round++) {
		size_t limit = round % 10 == 9 ? 0 : SZ_16K << draw(&random, 7);

		EXPECT_LE(yonder_cache_bytes(self->cache), old);
		EXPECT_EQ(0, yonder_cache_resize(self->cache, limit));
		EXPECT_LE(yonder_cache_bytes(self->cache), limit);
		shrink(self->cache, SZ_4K);
		yonder_cache_purge(self->cache, 2);
		old = limit;
	}
	WRITE_ONCE(race.stop, true);
	for (u32 i = 0; i < WRITERS; i++)
		pthread_join(threads[i], NULL);
	EXPECT_EQ(0, race.faults);
}

TEST_HARNESS_MAIN
