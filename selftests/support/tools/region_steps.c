// SPDX-License-Identifier: GPL-2.0-only
/*
 * region_steps NAME STEP...: uses a region for a test. A step is a word, with
 * up to three numbers after colons: most take an offset, a length and a version of
 * the contents. One that fails prints why, and the rest still run.
 */
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <yonder.h>

#include "support/must.h"
#include "support/pattern.h"
#include "support/probe.h"

#define MAP_SIZE	(1UL << 30)

static const char *name;
static int fd = -1;
static unsigned char *map;
static sigjmp_buf bus_error;
static uint64_t verbs_at_start;	/* a connection posts some to test itself */

struct args {
	unsigned long at;
	unsigned long len;
	unsigned int seed;
};

/* Each step returns NULL, or what went wrong. */

static const char *library(int result)
{
	return result < 0 ? yonder_error() : NULL;
}

static const char *open_as(unsigned int flags)
{
	fd = yonder_region_open(name, flags);
	if (fd >= 0)
		map = mmap(NULL, MAP_SIZE, flags ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED,
			   fd, 0);
	return library(fd);
}

static const char *step_reader(struct args args)
{
	return open_as(0);
}

static const char *step_writer(struct args args)
{
	return open_as(YONDER_OPEN_WRITE);
}

static const char *step_sharer(struct args args)
{
	return open_as(YONDER_OPEN_WRITE | YONDER_OPEN_SHARED);
}

static const char *step_close(struct args args)
{
	return munmap(map, MAP_SIZE) || close(fd) ? strerrorname_np(errno) : NULL;
}

static const char *step_write(struct args args)
{
	void *buf = must_alloc(args.len);
	const char *error;

	pattern_fill(buf, args.at, args.len, args.seed);
	error = pwrite(fd, buf, args.len, args.at) == args.len ? NULL : strerrorname_np(errno);
	free(buf);
	return error;
}

/* Close the descriptor, and leave the mapping. */
static const char *step_shut(struct args args)
{
	return close(fd) ? strerrorname_np(errno) : NULL;
}

/* Write, and go on after a short count. */
static const char *step_fill(struct args args)
{
	char *buf = must_alloc(args.len);
	ssize_t done = 0;

	pattern_fill(buf, args.at, args.len, args.seed);
	for (unsigned long at = 0; at < args.len && done >= 0; at += done)
		done = pwrite(fd, buf + at, args.len - at, args.at + at);
	free(buf);
	return done < 0 ? strerrorname_np(errno) : NULL;
}

static const char *step_overwrite(struct args args)
{
	return library(yonder_region_advise(fd, args.at, args.len, YONDER_ADVICE_OVERWRITE));
}

static const char *step_read(struct args args)
{
	void *buf = must_alloc(args.len);
	ssize_t done = pread(fd, buf, args.len, args.at);
	const char *error = done < 0 ? strerrorname_np(errno) : NULL;

	if (!error && (done != args.len || !pattern_is(buf, args.at, args.len, args.seed)))
		error = "wrong bytes";
	free(buf);
	return error;
}

static const char *step_store(struct args args)
{
	pattern_fill(map + args.at, args.at, args.len, args.seed);
	return NULL;
}

static const char *step_load(struct args args)
{
	return pattern_is(map + args.at, args.at, args.len, args.seed) ? NULL : "wrong bytes";
}

/* Load twice. The second time must cost nothing. */
static const char *step_again(struct args args)
{
	uint64_t verbs = verbs_posted(), faults;
	const char *error = step_load(args);

	faults = faults_taken();
	error = error ?: step_load(args);
	if (!error && faults_taken() != faults)
		error = "it took faults";
	return error ?: verbs_posted() == verbs ? NULL : "it took verbs";
}

/* Store for as long as that works. */
static const char *step_spin(struct args args)
{
	while (!step_store(args))
		asm volatile("" ::: "memory");
	return NULL;
}

/* Store and load the first byte of each page, to get through much memory. */
static const char *step_dot(struct args args)
{
	for (unsigned long at = args.at; at < args.at + args.len; at += getpagesize())
		map[at] = pattern_at(at, args.seed);
	return NULL;
}

static const char *step_dotted(struct args args)
{
	for (unsigned long at = args.at; at < args.at + args.len; at += getpagesize())
		if (!pattern_is(map + at, at, 1, args.seed))
			return "wrong bytes";
	return NULL;
}

static const char *step_sync(struct args args)
{
	return fsync(fd) ? strerrorname_np(errno) : NULL;
}

static const char *step_flush(struct args args)
{
	return library(yonder_region_flush(fd, args.at, args.len));
}

static const char *step_refresh(struct args args)
{
	return library(yonder_region_refresh(fd, args.at, args.len));
}

/* Add one to the word at an offset, so many times; with none, print it. */
static const char *step_add(struct args args)
{
	static uint64_t old;
	struct yonder_io io;
	int err = yonder_buffer_register(fd, &old, sizeof(old));

	for (unsigned long i = 0; !err && i < (args.len ?: 1); i++) {
		yonder_prep_fetch_add(&io, &old, args.at, args.len > 0);
		err = yonder_region_submit(fd, &io, 1) ?: yonder_io_status(&io);
	}
	if (!err && !args.len)
		printf("%llu\n", (unsigned long long)old);
	must(yonder_buffer_unregister(fd, &old));
	return err ? strerrorname_np(-err) : NULL;
}

/* Adds 1 so many times in one batch, in which each must find one more than the last. */
static const char *step_adds(struct args args)
{
	struct yonder_io *ios = must_alloc(args.len * sizeof(*ios));
	uint64_t *old = must_alloc(args.len * sizeof(*old));
	const char *error = NULL;

	must(yonder_buffer_register(fd, old, args.len * sizeof(*old)));
	for (unsigned long i = 0; i < args.len; i++)
		yonder_prep_fetch_add(&ios[i], &old[i], args.at, 1);
	must(yonder_region_submit(fd, ios, args.len));
	for (unsigned long i = 0; !error && i < args.len; i++) {
		error = library(yonder_io_status(&ios[i]));
		if (!error && old[i] != old[0] + i)
			error = "a result is out of order";
	}
	must(yonder_buffer_unregister(fd, old));
	free(old);
	free(ios);
	return error;
}

/* Has the kernel, and not this program, take the fault. */
static const char *step_send(struct args args)
{
	int sink = memfd_create("sink", 0);

	return write(sink, map + args.at, args.len) < 0 ? strerrorname_np(errno) : NULL;
}

/* One batch that reads the word at an offset so many times. Gives the last one's error. */
static const char *step_batch(struct args args)
{
	struct yonder_io *ios = must_alloc(args.len * sizeof(*ios));
	static uint64_t word;
	int err;

	must(yonder_buffer_register(fd, &word, sizeof(word)));
	for (unsigned long i = 0; i < args.len; i++)
		yonder_prep_read(&ios[i], &word, sizeof(word), args.at);
	err = yonder_region_submit(fd, ios, args.len) ?: ios[args.len - 1].status;
	must(yonder_buffer_unregister(fd, &word));
	free(ios);
	return err ? strerrorname_np(-err) : NULL;
}

static const char *step_verbs(struct args args)
{
	printf("%llu\n", (unsigned long long)(verbs_posted() - verbs_at_start));
	return NULL;
}

static const char *step_grown(struct args args)
{
	double start = now();

	while (lseek(fd, 0, SEEK_END) != args.at)
		if (!keep_polling(start))
			return "not that size";
	return NULL;
}

/* Numbered marks, in $SCRATCH/NAME.N, put the steps of several hosts in order. */
static const char *mark_path(struct args args)
{
	static char path[4096];

	snprintf(path, sizeof(path), "%s/%s.%lu", getenv("SCRATCH"), name, args.at);
	return path;
}

static const char *step_mark(struct args args)
{
	return close(creat(mark_path(args), 0644)) ? "cannot make the mark" : NULL;
}

static const char *step_await(struct args args)
{
	while (access(mark_path(args), F_OK))
		usleep(50000);
	return NULL;
}

/* Count in the first word of the mapping until a mark appears. No store may be lost. */
static const char *step_count(struct args args)
{
	uint64_t *word = (uint64_t *)map, count = *word;

	while (access(mark_path(args), F_OK)) {
		for (int i = 0; i < 100000; i++, count++)
			__atomic_fetch_add(word, 1, __ATOMIC_RELAXED);
	}
	return *word == count ? NULL : "stores were lost";
}

#define STEP(word)	{ #word, step_##word }

static const struct step {
	const char *word;
	const char *(*run)(struct args args);
} steps[] = {
	STEP(reader), STEP(writer), STEP(sharer), STEP(write), STEP(read), STEP(store), STEP(load),
	STEP(dot), STEP(dotted), STEP(sync), STEP(flush), STEP(refresh), STEP(add), STEP(grown),
	STEP(mark), STEP(close), STEP(await), STEP(again), STEP(spin), STEP(verbs),
	STEP(count), STEP(send), STEP(batch), STEP(adds), STEP(shut), STEP(fill),
	STEP(overwrite), {}
};

static unsigned long next_number(char **rest)
{
	char *unit, *text = strsep(rest, ":");
	unsigned long number = text ? strtoul(text, &unit, 10) : 0;

	return !text || !*unit ? number : number << (*unit == 'K' ? 10 : 20);
}

static void on_bus_error(int signal)
{
	siglongjmp(bus_error, 1);
}

static const char *run_step(const char *word, char *rest)
{
	struct args args;

	args.at = next_number(&rest);
	args.len = next_number(&rest);
	args.seed = next_number(&rest);
	if (sigsetjmp(bus_error, 1))
		return "SIGBUS";
	for (const struct step *step = steps; step->word; step++)
		if (strcmp(step->word, word) == 0)
			return step->run(args);
	die("there is no step '%s'", word);
}

int main(int argc, char **argv)
{
	name = argv[1];
	verbs_at_start = verbs_posted();
	signal(SIGBUS, on_bus_error);
	for (int i = 2; i < argc; i++) {
		const char *word = strsep(&argv[i], ":"), *error = run_step(word, argv[i]);

		if (error)
			printf("%s: %s\n", word, error);
	}
	return 0;
}
