// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs a target without libFuzzer: on the files given, or else on its corpus and
 * then on inputs that follow from a fixed seed. A failure ends the process.
 */
#include <err.h>
#include <errno.h>
#include <glob.h>
#include <unistd.h>

#include "fuzz.h"

#define INPUT_MAX	4096
#define HANG_SECONDS	120
#define SOAK_FACTOR	50

static uint8_t bytes[INPUT_MAX];

static void run(size_t size)
{
	void *exact = take_exactly(&(struct input){ bytes, size }, size);

	alarm(HANG_SECONDS);
	fuzz(&(struct input){ exact, size });
	free(exact);
}

static size_t load(const char *path)
{
	FILE *file = fopen(path, "r");
	size_t size;

	if (!file)
		err(1, "%s", path);
	size = fread(bytes, 1, sizeof(bytes), file);
	fclose(file);
	return size;
}

/* Noise, or a file of the corpus with a few bytes changed. */
static size_t make_up(const glob_t *corpus)
{
	size_t size = random() % 2 ? load(corpus->gl_pathv[random() % corpus->gl_pathc]) : 0;

	if (size) {
		for (long edits = 1 + random() % 4; edits; edits--)
			bytes[random() % size] = random();
		return size;
	}
	size = random() % 400;
	for (size_t i = 0; i < size; i++)
		bytes[i] = random() % 4 ? random() : 0;
	return size;
}

int main(int argc, char **argv)
{
	unsigned int rounds = fuzz_rounds * (getenv("YONDER_SOAK") ? SOAK_FACTOR : 1);
	char pattern[128];
	glob_t corpus;

	for (int i = 1; i < argc; i++)
		run(load(argv[i]));
	if (argc > 1)
		return 0;

	snprintf(pattern, sizeof(pattern), "selftests/fuzz/corpus/%s/*",
		 program_invocation_short_name + strlen("fuzz-"));
	if (glob(pattern, 0, NULL, &corpus) || !corpus.gl_pathc)
		errx(1, "no file matches %s", pattern);

	setlinebuf(stdout);
	puts("1..2");
	for (size_t i = 0; i < corpus.gl_pathc; i++)
		run(load(corpus.gl_pathv[i]));
	printf("ok 1 the %zu inputs of the corpus\n", corpus.gl_pathc);
	for (unsigned int i = 0; i < rounds; i++)
		run(make_up(&corpus));
	printf("ok 2 %u seeded inputs\n", rounds);
	globfree(&corpus);
	return 0;
}
