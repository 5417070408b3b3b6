// SPDX-License-Identifier: GPL-2.0-only
/*
 * steady INDEX HOST FILE: keeps an index busy until FILE exists, and exits with
 * status 1 at the first error or wrong answer. Each round inserts, checks and
 * deletes records of that HOST, a number, and prints a line. Writes that it has
 * asked to be held back must not be lost either.
 */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/must.h"
#include "support/records.h"

#define BLOCK		24
#define LIVE_BLOCKS	8
#define ROUND_US	100000

/* Every other block has values that lie out of line. */
static struct records block(uint64_t host, uint64_t nr)
{
	return (struct records){
		.first = (host << 32) + nr * BLOCK, .nr = BLOCK, .value_len = nr % 2 ? 2000 : 100,
	};
}

int main(int argc, char **argv)
{
	struct records set, held = { .nr = 1 };
	uint64_t host, round;
	int fd, lazy;

	if (argc != 4)
		die("usage: steady INDEX HOST FILE");
	host = strtoull(argv[2], NULL, 0);
	held.first = (host << 32) - 1;
	fd = must(yonder_open(argv[1], YONDER_OPEN_WRITE));
	lazy = must(yonder_open(argv[1], YONDER_OPEN_WRITE | YONDER_OPEN_WRITE_BACK));

	for (round = 0; access(argv[3], F_OK); round++) {
		set = block(host, round);
		records_try(fd, &set, YONDER_OP_INSERT, 0);
		if (round >= LIVE_BLOCKS) {
			set = block(host, round - LIVE_BLOCKS);
			records_get(fd, &set);
			records_delete(fd, &set);
		}
		held.version = round;
		records_put(lazy, &held);
		printf("round %" PRIu64 "\n", round);
		fflush(stdout);
		usleep(ROUND_US);
	}

	must(yonder_sync(lazy));
	records_get(fd, &held);
	for (uint64_t back = 1; back <= LIVE_BLOCKS && back <= round; back++) {
		set = block(host, round - back);
		records_get(fd, &set);
	}
	return 0;
}
