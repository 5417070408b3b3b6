// SPDX-License-Identifier: GPL-2.0-only
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "feed.h"
#include "progress.h"
#include "sort.h"

/* A batch goes out once it has this much, and the record that got it there may be the largest. */
#define BATCH_BYTES	(4 << 20)
#define ARENA_SIZE	(BATCH_BYTES + YONDER_KEY_MAX + YONDER_VALUE_MAX)

struct run {
	struct feed *feed;
	const char *name;
	int fd;
	uint64_t size;		/* zero if not known */
	struct progress progress;

	size_t nr, used;
	struct record records[FEED_SORTED_BATCH];
	char arena[ARENA_SIZE];
};

static _Noreturn void stop(struct run *run, uint64_t line, const char *why)
{
	const struct feed *feed = run->feed;

	progress_end(&run->progress);
	if (line)
		complain("%s: line %" PRIu64 ": %s", run->name, line, why);
	else
		complain("%s: %s", run->name, why);
	if (feed->done)
		complain("%" PRIu64 " %s", feed->count, feed->done);
	exit(EXIT_TROUBLE);
}

static void flush(struct run *run, bool acting)
{
	const struct record *failed = NULL;

	if (acting && run->nr)
		failed = run->feed->act(run->feed, run->records, run->nr);
	if (failed)
		stop(run, failed->line, yonder_error());
	run->nr = 0;
	run->used = 0;
}

static void keep(struct run *run, struct bytes *bytes)
{
	bytes->data = memcpy(run->arena + run->used, bytes->data, bytes->len);
	run->used += bytes->len;
}

/* Returns whether that completed a batch. */
static bool add(struct run *run, struct record record, bool acting)
{
	keep(run, &record.key);
	keep(run, &record.value);
	run->records[run->nr++] = record;
	if (run->nr < (run->feed->sort ? FEED_SORTED_BATCH : FEED_BATCH) && run->used < BATCH_BYTES)
		return false;
	flush(run, acting);
	return true;
}

static void end_reading(struct run *run, struct reader *reader)
{
	if (reader_error(reader))
		stop(run, 0, reader_error(reader));
	progress_end(&run->progress);
	reader_close(reader);
}

static void pass(struct run *run, bool acting)
{
	struct reader *reader = need(reader_open(run->fd, &run->feed->options));
	const char *doing = run->feed->doing;
	struct record record = {};

	progress_begin(&run->progress, acting || !doing ? doing : "checking", run->size);
	for (uint64_t count = 1; reader_next(reader, &record); count++)
		if (add(run, record, acting))
			progress_show(&run->progress, reader_bytes_read(reader), count);
	flush(run, acting);
	end_reading(run, reader);
}

static void act_in_order(struct run *run, struct sorter *sorter, uint64_t total)
{
	struct record record;

	progress_begin(&run->progress, run->feed->doing, total);
	while (sorter_next(sorter, &record))
		if (add(run, record, true))
			progress_show(&run->progress, run->feed->count, run->feed->count);
	flush(run, true);
	if (sorter_error(sorter))
		stop(run, 0, sorter_error(sorter));
}

static void pass_sorted(struct run *run)
{
	struct reader *reader = need(reader_open(run->fd, &run->feed->options));
	struct sorter *sorter = need(sorter_open(SORT_MEMORY));
	struct record record;
	uint64_t count = 0;

	progress_begin(&run->progress, "sorting", run->size);
	while (reader_next(reader, &record) && sorter_add(sorter, &record))
		if (!(++count % FEED_BATCH))
			progress_show(&run->progress, reader_bytes_read(reader), count);
	end_reading(run, reader);
	act_in_order(run, sorter, count);
	sorter_close(sorter);
}

enum line_end feed_line_end(const struct args *args)
{
	return arg_flag(args, "line-end") ? LINE_END_LF + arg_choice(args, "line-end", 0) :
					    LINE_END_UNKNOWN;
}

void feed_run(struct feed *feed)
{
	bool is_stdin = !feed->path || !strcmp(feed->path, "-");
	struct run *run = allocate(1, sizeof(*run));
	struct stat status;
	off_t start;

	run->feed = feed;
	run->name = is_stdin ? "standard input" : feed->path;
	run->fd = is_stdin ? STDIN_FILENO : open(feed->path, O_RDONLY | O_CLOEXEC);
	if (run->fd < 0 || fstat(run->fd, &status))
		die(EXIT_TROUBLE, "cannot open %s: %s", run->name, strerror(errno));
	if (isatty(run->fd))
		complain("reading from the terminal; end with Ctrl-D");

	start = S_ISREG(status.st_mode) ? lseek(run->fd, 0, SEEK_CUR) : -1;
	if (start >= 0 && status.st_size > start)
		run->size = status.st_size - start;

	/* A pipe cannot be read twice, so the sorter keeps what it brings. */
	if (feed->sort || (feed->check_first && start < 0)) {
		pass_sorted(run);
	} else if (feed->check_first) {
		pass(run, false);
		if (lseek(run->fd, start, SEEK_SET) < 0)
			stop(run, 0, strerror(errno));
		pass(run, true);
	} else {
		pass(run, true);
	}
	free(run);
}
