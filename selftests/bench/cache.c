// SPDX-License-Identifier: GPL-2.0-only
/*
 * How the cache scales from one thread to two. Threads draw uniformly from
 * twice as many buckets as fit and store each that misses, so that half of the
 * accesses evict. The peer is two threads with a cache each, which share
 * nothing but the machine.
 */
#include <linux/ktime.h>
#include <pthread.h>
#include <stdio.h>

#include "unit/index/cache_workload.h"

#define LIMIT		(64 * SZ_1M)
#define ACCESSES	200000
#define ROUNDS		25
#define TARGET		1.7

struct ycsb_worker {
	pthread_t thread;
	struct yonder_cache *cache;
	u32 names;
	u32 misses;
	u64 random;
};

static void *work(void *arg)
{
	struct ycsb_worker *worker = arg;
	u64 random = worker->random;
	u8 buf[BUCKET_LEN] = {};
	u32 misses = 0;

	for (u32 done = 0; done < ACCESSES; done += 64) {
		rcu_read_lock();
		for (u32 i = 0; i < 64; i++) {
			struct yonder_cache_name name = name_of(1, draw(&random, worker->names));

			if (yonder_cache_read(worker->cache, name, buf, sizeof(buf)))
				continue;
			yonder_cache_store(worker->cache, name, BUCKET, buf, sizeof(buf), 0);
			misses++;
		}
		rcu_read_unlock();
	}
	worker->random = random;
	worker->misses = misses;
	return NULL;
}

/* Millions of accesses a second. */
static double run(struct ycsb_worker *first, struct ycsb_worker *second)
{
	u64 start = ktime_get_ns();

	if (second && pthread_create(&second->thread, NULL, work, second))
		abort();
	work(first);
	if (second)
		pthread_join(second->thread, NULL);
	return (second ? 2e3 : 1e3) * ACCESSES / (double)(ktime_get_ns() - start);
}

/* Returns a full cache, and how many buckets it holds. */
static struct yonder_cache *full_cache(u32 *count)
{
	struct yonder_cache *cache = yonder_cache_create(LIMIT);
	u8 buf[BUCKET_LEN] = {};
	size_t bytes = 0;

	if (!cache)
		abort();
	rcu_read_lock();
	for (*count = 0; yonder_cache_bytes(cache) > bytes; ++*count) {
		bytes = yonder_cache_bytes(cache);
		yonder_cache_store(cache, name_of(1, *count), BUCKET, buf, sizeof(buf), 0);
	}
	rcu_read_unlock();
	return cache;
}

int main(void)
{
	struct ycsb_worker first = { .random = 1ULL << 40 }, second, apart, hitter;
	double one = 0, two = 0, peer = 0, hits = 0;
	u32 fit;

	first.cache = full_cache(&fit);
	first.names = 2 * fit;
	second = first;
	second.random *= 2;
	apart = second;
	apart.cache = full_cache(&fit);
	hitter = apart;
	hitter.names = 1000;

	/* Other load only ever slows a round down, so the best one counts. */
	for (u32 round = 0; round < ROUNDS; round++) {
		one = __builtin_fmax(one, run(&first, NULL));
		two = __builtin_fmax(two, run(&first, &second));
		peer = __builtin_fmax(peer, run(&first, &apart));
		hits = __builtin_fmax(hits, run(&hitter, NULL));
	}
	printf("cache of %u MiB, %u buckets of %u bytes, %.0f%% of accesses evict\n",
	       LIMIT / SZ_1M, fit, BUCKET_LEN, 100.0 * first.misses / ACCESSES);
	printf("one thread                 %6.2f M/s\n", one);
	printf("two threads                %6.2f M/s  %.2f times one (target %.1f: %s)\n",
	       two, two / one, TARGET, two / one >= TARGET ? "met" : "MISSED");
	printf("two threads, a cache each  %6.2f M/s  %.2f times one\n", peer, peer / one);
	printf("one thread, 1000 hot names %6.2f M/s\n", hits);

	yonder_cache_destroy(first.cache);
	yonder_cache_destroy(apart.cache);
	return 0;
}
