// SPDX-License-Identifier: GPL-2.0-only
/*
 * swell BALLAST_MB MB PASSES [FILE]: locks the ballast in RAM, and then goes over
 * the other memory again and again, checking every word and changing it. With a
 * FILE, the passes count only once that exists. Prints a line for each pass.
 */
#include <err.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#define TRIM_WORDS	4096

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

/*
 * KASAN trims its quarantine only in slab allocations that may sleep. Swapping
 * makes none, so Soft-RoCE's freed packets would pile up there until RAM ran out.
 */
static void trim_quarantine(void)
{
	close(eventfd(0, 0));
}

static void sweep(uint64_t *words, size_t nr, uint64_t pass)
{
	bool kasan = !strcmp(getenv("KVER") ?: "", "debug");

	for (size_t i = 0; i < nr; i++) {
		if (kasan && !(i % TRIM_WORDS))
			trim_quarantine();
		if (words[i] != expected(i, pass))
			errx(1, "pass %" PRIu64 ": word %zu is %#" PRIx64 ", not %#" PRIx64, pass,
			     i, words[i], expected(i, pass));
		words[i] = expected(i, pass + 1);
	}
}

int main(int argc, char **argv)
{
	size_t ballast, size, left;
	uint64_t *words;

	if (argc != 4 && argc != 5)
		errx(2, "usage: swell BALLAST_MB MB PASSES [FILE]");
	ballast = strtoul(argv[1], NULL, 10) << 20;
	size = strtoul(argv[2], NULL, 10) << 20;
	left = strtoul(argv[3], NULL, 10);

	if (ballast)
		take(ballast, MAP_LOCKED);
	words = take(size, 0);
	for (uint64_t pass = 0; left; pass++) {
		left -= !argv[4] || !access(argv[4], F_OK);
		sweep(words, size / sizeof(*words), pass);
		printf("pass %" PRIu64 "\n", pass);
		fflush(stdout);
	}
	return 0;
}
