// SPDX-License-Identifier: GPL-2.0-only
/*
 * vandal STORE INDEX SEED: fills an empty index, all of which lies in that store,
 * and scribbles on its nodes and values while threads use it. Any result but an
 * answer or EUCLEAN is a failure. It leaves the root as its own child.
 */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/must.h"
#include "support/probe.h"
#include "support/records.h"
#include "store.h"

#define THREADS		2
#define SCRIBBLES	40
#define BATCH		8
#define BUFFER_SIZE	4096

/* Long separators make three levels of few records. */
static const struct records set = { .nr = 400, .key_len = 400, .value_len = 20 };
static const struct records far = { .first = 1000, .nr = 600, .key_len = 400, .value_len = 100 };

static int index_fd;
static uint32_t batches, unclean;
static bool over;

static void draw_op(struct yonder_op *op, uint64_t choice, uint64_t nr, char *key, char *buffer)
{
	const struct records *of = choice & 1 ? &set : &far;
	uint32_t opcode = YONDER_OP_GET + choice / 2 % YONDER_OP_COUNT;
	size_t len = record_key(of, nr % (of->nr + 100), key);

	if (opcode == YONDER_OP_GET)
		yonder_prep_get(op, key, len, buffer, BUFFER_SIZE);
	else if (opcode == YONDER_OP_SCAN)
		yonder_prep_scan(op, key, len, NULL, 0, buffer, BUFFER_SIZE, 0);
	else if (opcode == YONDER_OP_COUNT)
		yonder_prep_count(op, key, len, NULL, 0);
	else
		yonder_prep(op, opcode, key, len, buffer, of->value_len, buffer, of->value_len);
}

static void *use_index(void *dice)
{
	char keys[BATCH][YONDER_KEY_MAX], buffers[BATCH][BUFFER_SIZE] = {};
	struct yonder_op ops[BATCH];

	while (!__atomic_load_n(&over, __ATOMIC_RELAXED)) {
		uint64_t nr = random_next(dice) >> 1;

		for (uint32_t i = 0; i < BATCH; i++)
			draw_op(&ops[i], random_next(dice), nr + i, keys[i], buffers[i]);
		must(yonder_submit(index_fd, ops, BATCH));
		for (uint32_t i = 0; i < BATCH; i++) {
			int status = yonder_op_status(&ops[i]);

			if (status == -EUCLEAN)
				__atomic_fetch_add(&unclean, 1, __ATOMIC_RELAXED);
			else if (status && status != -ENOENT && status != -EEXIST &&
				 status != -ESTALE && status != -ERANGE)
				die("opcode %u: %s", ops[i].opcode, yonder_error());
		}
		__atomic_fetch_add(&batches, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

static void forget_cached(void)
{
	uint64_t mb = cache_mb();

	cache_mb_set(0);
	cache_mb_set(mb);
}

static void vandalize(uint64_t dice)
{
	char choices[32];

	for (unsigned long i = 0; i < scaled(SCRIBBLES); i++) {
		uint32_t until = __atomic_load_n(&batches, __ATOMIC_RELAXED) + 2 * THREADS;

		random_fill(choices, sizeof(choices), random_next(&dice));
		store_scribble(choices, sizeof(choices));
		if (i % 8 == 7)
			forget_cached();
		while (__atomic_load_n(&batches, __ATOMIC_RELAXED) < until)
			usleep(1000);
	}
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];
	struct yonder_check check;
	uint64_t dice[THREADS], seed;

	if (argc != 4)
		die("usage: vandal STORE INDEX SEED");
	seed = strtoull(argv[3], NULL, 0);
	index_fd = must(yonder_open(argv[2], YONDER_OPEN_WRITE));
	records_put(index_fd, &set);
	records_put(index_fd, &far);
	if (index_check(index_fd).height < 3)
		die("the tree is too low");
	store_find(argv[1], argv[2]);

	for (uint32_t i = 0; i < THREADS; i++) {
		dice[i] = random_next(&seed);
		if (pthread_create(&threads[i], NULL, use_index, &dice[i]))
			die("cannot start a thread");
	}
	vandalize(seed);
	__atomic_store_n(&over, true, __ATOMIC_RELAXED);
	for (uint32_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);

	must(yonder_index_check(index_fd, YONDER_CHECK_REPAIR, &check));
	printf("# %u of %u operations gave EUCLEAN, and a check %llu errors\n", unclean,
	       batches * BATCH, check.errors);
	store_tie_in_a_knot();
	forget_cached();
	return !unclean || !check.errors;
}
