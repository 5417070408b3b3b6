// SPDX-License-Identifier: GPL-2.0-only
/* The table of served locks: who gets a word, and in which order. */

#include <asm/byteorder.h>
#include <linux/ktime.h>
#include <pthread.h>
#include <sched.h>
#include <yonder/redo.h>

#include "offload/serve_lock.h"

#include <kselftest_harness.h>

#define TICKET_NS	NSEC_PER_SEC
#define ALL		0xff
#define THREADS		4
#define INCREMENTS	20000

static struct yonder_lock_table *table;
static u64 clock_ns = NSEC_PER_SEC;

/* Time passes only by being looked at, or when a test says so. */
uint64_t shim_clock_ns(void)
{
	return __atomic_add_fetch(&clock_ns, 2 * NSEC_PER_USEC, __ATOMIC_RELAXED);
}

void shim_relax(void)
{
	sched_yield();
}

void shim_might_sleep(void)
{
}

bool shim_memory_short(void)
{
	return false;
}

/* Somebody who wants words of group 1, and quotes the ticket that it was last given. */
struct asker {
	u64 id;
	struct yonder_lock_req lock;
};

static struct asker asker(u64 id, u8 words)
{
	return (struct asker){ id, { .group = cpu_to_le32(1), .words = words } };
}

static bool takes(struct asker *asker)
{
	asker->lock.ticket = cpu_to_le32(yonder_lock_req_take(table, &asker->lock, asker->id));
	return !asker->lock.ticket;
}

static void frees(const struct asker *asker)
{
	yonder_lock_req_free(table, &asker->lock, asker->id);
}

FIXTURE(locks) {};

FIXTURE_SETUP(locks)
{
	table = yonder_lock_table_create(2, TICKET_NS);
}

FIXTURE_TEARDOWN(locks)
{
	yonder_lock_table_destroy(table);
}

TEST_F(locks, a_claim_gets_all_its_words_or_none)
{
	struct asker one = asker(1, 0x10), all = asker(2, ALL);
	u64 words[YONDER_LOCK_GROUP_WORDS];

	ASSERT_TRUE(takes(&one));
	EXPECT_FALSE(takes(&all));
	frees(&all);
	yonder_lock_table_read(table, YONDER_LOCK_GROUP_WORDS, YONDER_LOCK_GROUP_WORDS, words);
	for (u32 i = 0; i < YONDER_LOCK_GROUP_WORDS; i++)
		EXPECT_EQ(i == 4 ? one.id : 0, words[i]);
}

TEST_F(locks, the_longest_waiter_goes_first)
{
	struct asker holder = asker(1, ALL), first = asker(2, ALL), second = asker(3, 1);

	ASSERT_TRUE(takes(&holder));
	EXPECT_FALSE(takes(&first));
	EXPECT_FALSE(takes(&second));
	frees(&holder);

	EXPECT_FALSE(takes(&holder));
	EXPECT_FALSE(takes(&second));
	ASSERT_TRUE(takes(&first));
	EXPECT_FALSE(takes(&holder));
	EXPECT_FALSE(takes(&second));
	frees(&first);

	EXPECT_FALSE(takes(&holder));
	ASSERT_TRUE(takes(&second));
	frees(&second);
	EXPECT_TRUE(takes(&holder));
}

TEST_F(locks, a_ticket_keeps_only_its_words_and_only_for_a_time)
{
	struct asker holder = asker(1, 1), gone = asker(2, 1), beside = asker(3, 2);

	ASSERT_TRUE(takes(&holder));
	EXPECT_FALSE(takes(&gone));
	frees(&holder);
	EXPECT_TRUE(takes(&beside));
	EXPECT_FALSE(takes(&holder));
	clock_ns += TICKET_NS;
	EXPECT_TRUE(takes(&holder));
}

TEST_F(locks, a_write_gets_its_turn_and_ignores_those_of_others)
{
	struct asker holder = asker(1, ALL), write = asker(YONDER_HELD_BRIEFLY, 4), other = write;

	ASSERT_TRUE(takes(&holder));
	EXPECT_FALSE(takes(&write));
	frees(&holder);
	EXPECT_FALSE(takes(&holder));
	ASSERT_TRUE(takes(&other));
	frees(&other);
	EXPECT_FALSE(takes(&holder));
	ASSERT_TRUE(takes(&write));
	frees(&write);
	EXPECT_TRUE(takes(&holder));
}

TEST_F(locks, nobody_waits_for_a_thread_that_has_stalled)
{
	struct asker stalled = asker(YONDER_HELD_BRIEFLY, 1), write = stalled;

	ASSERT_TRUE(takes(&stalled));
	EXPECT_FALSE(takes(&write));
}

static u64 counter;

static void *increment(void *arg)
{
	for (u32 i = 0; i < INCREMENTS; i++) {
		while (!takes(arg))
			sched_yield();
		counter++;
		frees(arg);
	}
	return NULL;
}

TEST_F(locks, threads_exclude_each_other)
{
	struct asker askers[THREADS] = {
		asker(1, ALL), asker(2, 8), asker(YONDER_HELD_BRIEFLY, 8),
		asker(YONDER_HELD_BRIEFLY, 8),
	};
	pthread_t threads[THREADS];

	for (u32 i = 0; i < THREADS; i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, increment, &askers[i]));
	for (u32 i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	EXPECT_EQ(THREADS * INCREMENTS, counter);
}

TEST_HARNESS_MAIN
