// SPDX-License-Identifier: GPL-2.0-only
/*
 * swell OUT_MB MB PASSES [FILE]: goes over MB of memory again and again, checking
 * every word and changing it. After the first pass it locks as much ballast in RAM
 * as it takes to push OUT_MB of that memory out to swap. With a FILE, the passes
 * count only once that exists. Prints a line for each pass.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MIB	(1 << 20)

static uint64_t *take(size_t size, int flags)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags,
			    -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	/* One huge page would be a large part of a small cgroup. */
	madvise(memory, size, MADV_NOHUGEPAGE);
	return memory;
}

/* Differs from word to word and from pass to pass, so a misplaced or stale page shows. */
static uint64_t expected(size_t word, uint64_t pass)
{
	return (word + 1) * 0x9e3779b97f4a7c15 * pass;
}

static void sweep(uint64_t *words, size_t nr, uint64_t pass)
{
	for (size_t i = 0; i < nr; i++) {
		if (words[i] != expected(i, pass))
			errx(1, "pass %" PRIu64 ": word %zu is %#" PRIx64 ", not %#" PRIx64, pass,
			     i, words[i], expected(i, pass));
		words[i] = expected(i, pass + 1);
	}
}

static size_t bytes_out(void *memory, size_t size)
{
	size_t page = getpagesize(), nr = size / page, out = 0;
	unsigned char *resident = malloc(nr);

	if (!resident || mincore(memory, size, resident))
		err(1, "mincore");
	for (size_t i = 0; i < nr; i++)
		out += !(resident[i] & 1);
	free(resident);
	return out * page;
}

/*
 * MemAvailable cannot size the ballast. It leaves out the pages on the per-CPU
 * free lists, and part of what reclaim can take, which differ from run to run.
 */
static void crowd_out(void *memory, size_t size, size_t out)
{
	while (bytes_out(memory, size) < out)
		take(MIB, MAP_LOCKED);
}

int main(int argc, char **argv)
{
	size_t out, size, left;
	uint64_t *words;

	if (argc != 4 && argc != 5)
		errx(2, "usage: swell OUT_MB MB PASSES [FILE]");
	out = strtoul(argv[1], NULL, 10) * MIB;
	size = strtoul(argv[2], NULL, 10) * MIB;
	left = strtoul(argv[3], NULL, 10);

	words = take(size, 0);
	for (uint64_t pass = 0; left; pass++) {
		left -= !argv[4] || !access(argv[4], F_OK);
		sweep(words, size / sizeof(*words), pass);
		if (out && !pass)
			crowd_out(words, size, out);
		printf("pass %" PRIu64 "\n", pass);
		fflush(stdout);
	}
	return 0;
}
