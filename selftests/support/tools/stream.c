// SPDX-License-Identifier: GPL-2.0-only
/*
 * stream put INDEX FILE: puts one block of records after another, for ever. Once the write log
 * has taken a block, FILE gets a byte for each that has been acknowledged.
 *
 * stream get INDEX FILE: exits with status 1 unless the index has all of those blocks.
 */

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <yonder.h>

#include "support/must.h"
#include "support/probe.h"
#include "support/records.h"

#define BLOCK	256

static struct records blocks(uint64_t first, uint64_t nr)
{
	return (struct records){ .first = first * BLOCK, .nr = nr * BLOCK, .scattered = true };
}

static void put_blocks(int fd, int file)
{
	for (uint64_t nr = 0;; nr++) {
		struct meter meter = meter_start(fd);
		struct records set = blocks(nr, 1);

		while (records_try(fd, &set, YONDER_OP_PUT, -ECOMM) < BLOCK)
			;
		if (meter_read(&meter, YONDER_STAT_LOGGED) && ftruncate(file, nr + 1))
			die("cannot note a block: %m");
	}
}

int main(int argc, char **argv)
{
	struct records set;
	struct stat status;
	int fd, file;

	if (argc != 4)
		die("usage: stream put|get INDEX FILE");
	fd = must(yonder_open(argv[2], YONDER_OPEN_WRITE));
	file = open(argv[3], O_WRONLY | O_CREAT, 0644);
	if (file < 0 || fstat(file, &status))
		die("%s: %m", argv[3]);
	if (!strcmp(argv[1], "put"))
		put_blocks(fd, file);

	set = blocks(0, status.st_size);
	records_get(fd, &set);
	return 0;
}
