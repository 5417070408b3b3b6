// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a device advertises proves nothing: one refuses the atomics that it
 * offers, and another sends an inline WRITE without its bytes. So a connection
 * tries each optional feature, reads the result back, and uses what passed.
 *
 * The remote memory is the image in lane 0's redo slot, which is no record while
 * the slot's header is untouched.
 */

#include <linux/random.h>
#include <yonder/redo.h>

#include "fabric/lane.h"

/* A connection may break during a test by chance, but hardly twice in a row. */
#define BREAKS_MAX	2

/* The sum has carries that go astray in any other order of bytes. */
#define WORD_FIRST	0x0123456789abcdefULL
#define WORD_ADDED	0x1000000080007f21ULL
#define WORD_LAST	0x0f1e2d3c4b5a6978ULL

struct scratch {
	u8 sent[YONDER_INLINE_MAX];
	u8 found[YONDER_INLINE_MAX];
	__le64 word;
	u64 before_add;
	u64 before_cas;
};

struct selftest {
	struct yonder_conn *conn;
	struct yonder_arena *arena;
	struct scratch *scratch;
};

/* The heartbeat watches the lanes only once the connection is ready. */
static void close_if_stuck(struct yonder_chain *chain)
{
	struct yonder_conn *conn = yonder_link_conn(chain->link);

	if (ktime_get_boottime_ns() - chain->posted_at < (u64)conn->info.term_ms * NSEC_PER_MSEC)
		return;
	yonder_conn_fail_stuck(conn, conn->info.term_ms);
	yonder_conn_close(conn);
}

/* Post @verb alone and wait for it. Returns the status of its chain. */
static int run_verb(struct selftest *test, struct yonder_verb *verb)
{
	struct yonder_link *link = &test->conn->link;
	struct yonder_chain chain = { .link = link, .arena = test->arena, .first = verb };

	verb->raddr = link->redo_addr + YONDER_REDO_IMAGE;
	verb->rkey = link->redo_rkey;
	return yonder_chains_run(&chain, 1, close_if_stuck);
}

static int transfer(struct selftest *test, enum yonder_verb_op op, void *buf, u32 len)
{
	struct yonder_verb verb = { .op = op, .buf = buf, .len = len };

	return run_verb(test, &verb);
}

static int atomic(struct selftest *test, enum yonder_verb_op op, u64 compare, u64 swap, u64 *found)
{
	struct yonder_verb verb = {
		.op = op,
		.buf = found,
		.len = sizeof(*found),
		.compare = compare,
		.swap = swap,
	};

	return run_verb(test, &verb);
}

static enum yonder_test_result try_inline_write(struct selftest *test, u32 len)
{
	struct scratch *scratch = test->scratch;

	get_random_bytes(scratch->sent, len);
	if (transfer(test, YONDER_VERB_WRITE, scratch->sent, len) ||
	    transfer(test, YONDER_VERB_READ, scratch->found, len))
		return YONDER_TEST_REFUSED;
	return memcmp(scratch->sent, scratch->found, len) ? YONDER_TEST_WRONG : YONDER_TEST_PASSED;
}

/* A driver lays out a word and a full work request in different ways. */
static enum yonder_test_result try_inline(struct selftest *test)
{
	u32 most = test->conn->max_inline;
	enum yonder_test_result result;

	if (most < sizeof(u64))
		return YONDER_TEST_ABSENT;
	result = try_inline_write(test, sizeof(u64));
	if (result != YONDER_TEST_PASSED)
		return result;
	return try_inline_write(test, most);
}

/*
 * A region's words are little-endian and its results are in the CPU's order, as with
 * served locks. A pair of NICs that swaps either of them fails here.
 */
static enum yonder_test_result try_atomics(struct selftest *test)
{
	struct scratch *scratch = test->scratch;
	u64 sum = WORD_FIRST + WORD_ADDED;

	if (!test->conn->link.can_atomic)
		return YONDER_TEST_ABSENT;
	scratch->word = cpu_to_le64(WORD_FIRST);
	if (transfer(test, YONDER_VERB_WRITE, &scratch->word, sizeof(scratch->word)) ||
	    atomic(test, YONDER_VERB_ADD, 0, WORD_ADDED, &scratch->before_add) ||
	    atomic(test, YONDER_VERB_CAS, sum, WORD_LAST, &scratch->before_cas) ||
	    transfer(test, YONDER_VERB_READ, &scratch->word, sizeof(scratch->word)))
		return YONDER_TEST_REFUSED;
	if (scratch->before_add != WORD_FIRST || scratch->before_cas != sum ||
	    le64_to_cpu(scratch->word) != WORD_LAST)
		return YONDER_TEST_WRONG;
	return YONDER_TEST_PASSED;
}

/* *@breaks counts the connections that have failed during this test with *@blamed set. */
static enum yonder_test_result run_test(struct selftest *test, u8 *breaks, const bool *blamed,
					enum yonder_test_result (*try)(struct selftest *test))
{
	enum yonder_test_result result;

	if (*breaks >= BREAKS_MAX || yonder_conn_failed(test->conn))
		return YONDER_TEST_FATAL;
	result = try(test);
	*breaks = yonder_conn_failed(test->conn) ? *breaks + READ_ONCE(*blamed) : 0;
	return result;
}

/* A path that is broken, or a device that is being reset, says nothing of the features. */
static bool can_read(struct selftest *test)
{
	return !transfer(test, YONDER_VERB_READ, test->scratch->found, sizeof(u64)) ||
	       yonder_conn_fail(test->conn, "this host cannot post a READ");
}

static void run_tests(struct selftest *test, struct yonder_test_history *history)
{
	struct yonder_conn *conn = test->conn;
	struct yonder_conn_info *info = &conn->info;

	if (!can_read(test))
		return;
	info->inline_test = run_test(test, &history->inline_breaks, &conn->failed, try_inline);
	if (info->inline_test != YONDER_TEST_PASSED)
		conn->max_inline = 0;
	if (!conn->link.served_locks) {
		/* Writes fail without atomics, so it takes more than a break to give them up. */
		info->atomics_test = run_test(test, &history->atomics_breaks, &conn->refused,
					      try_atomics);
		conn->link.can_atomic = info->atomics_test == YONDER_TEST_PASSED;
	}
	can_read(test);
}

bool yonder_selftest(struct yonder_conn *conn)
{
	struct selftest test = { .conn = conn };

	test.arena = yonder_arena_create(sizeof(*test.scratch));
	if (!test.arena)
		return yonder_conn_fail_to(conn, "allocate memory for a self-test", -ENOMEM);
	test.scratch = test.arena->base;
	run_tests(&test, conn->params.history);
	yonder_arena_destroy(test.arena);
	if (yonder_conn_failed(conn))
		return false;

	/* By the next connection, the device or the server may be another. */
	*conn->params.history = (struct yonder_test_history){};
	return true;
}
