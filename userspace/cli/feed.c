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

struct feeder {
	struct feed *feed;
	const char *name;
	int fd;
	uint64_t size;		/* zero if not known */
	struct progress progress;

	size_t nr, used;
	struct record records[FEED_SORTED_BATCH];
	char arena[ARENA_SIZE];
};

static _Noreturn void stop(struct feeder *feeder, uint64_t line, const char *why)
{
	const struct feed *feed = feeder->feed;

	progress_end(&feeder->progress);
	if (line)
		complain("%s: line %" PRIu64 ": %s", feeder->name, line, why);
	else
		complain("%s: %s", feeder->name, why);
	if (feed->done)
		complain("%" PRIu64 " %s", feed->count, feed->done);
	if (feed->sort && feed->count)
		complain("those are not the first lines; to store the rest, load all of it again");
	exit(EXIT_TROUBLE);
}

static void flush(struct feeder *feeder, bool acting)
{
	const struct record *failed = NULL;

	if (acting && feeder->nr)
		failed = feeder->feed->act(feeder->feed, feeder->records, feeder->nr);
	if (failed)
		stop(feeder, failed->line, yonder_error());
	feeder->nr = 0;
	feeder->used = 0;
}

static void keep(struct feeder *feeder, struct bytes *bytes)
{
	bytes->data = memcpy(feeder->arena + feeder->used, bytes->data, bytes->len);
	feeder->used += bytes->len;
}

/* Returns whether that completed a batch. */
static bool add(struct feeder *feeder, struct record record, bool acting)
{
	keep(feeder, &record.key);
	keep(feeder, &record.value);
	feeder->records[feeder->nr++] = record;
	if (feeder->nr < (feeder->feed->sort ? FEED_SORTED_BATCH : FEED_BATCH) &&
	    feeder->used < BATCH_BYTES)
		return false;
	flush(feeder, acting);
	return true;
}

static void end_reading(struct feeder *feeder, struct reader *reader)
{
	if (reader_error(reader))
		stop(feeder, 0, reader_error(reader));
	progress_end(&feeder->progress);
	reader_close(reader);
}

static void pass(struct feeder *feeder, bool acting)
{
	struct reader *reader = need(reader_open(feeder->fd, &feeder->feed->options));
	const char *doing = feeder->feed->doing;
	struct record record = {};

	progress_begin(&feeder->progress, acting || !doing ? doing : "checking", feeder->size);
	for (uint64_t count = 1; reader_next(reader, &record); count++)
		if (add(feeder, record, acting))
			progress_show(&feeder->progress, reader_bytes_read(reader), count);
	flush(feeder, acting);
	end_reading(feeder, reader);
}

static void act_in_order(struct feeder *feeder, struct sorter *sorter, uint64_t total)
{
	struct record record;

	progress_begin(&feeder->progress, feeder->feed->doing, total);
	while (sorter_next(sorter, &record))
		if (add(feeder, record, true))
			progress_show(&feeder->progress, feeder->feed->count, feeder->feed->count);
	flush(feeder, true);
	if (sorter_error(sorter))
		stop(feeder, 0, sorter_error(sorter));
}

static void pass_sorted(struct feeder *feeder)
{
	struct reader *reader = need(reader_open(feeder->fd, &feeder->feed->options));
	struct sorter *sorter = need(sorter_open(SORT_MEMORY));
	struct record record;
	uint64_t count = 0;

	progress_begin(&feeder->progress, "sorting", feeder->size);
	while (reader_next(reader, &record) && sorter_add(sorter, &record))
		if (!(++count % FEED_BATCH))
			progress_show(&feeder->progress, reader_bytes_read(reader), count);
	end_reading(feeder, reader);
	act_in_order(feeder, sorter, count);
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
	struct feeder *feeder = allocate(1, sizeof(*feeder));
	struct stat status;
	off_t start;

	feeder->feed = feed;
	feeder->name = is_stdin ? "standard input" : feed->path;
	feeder->fd = is_stdin ? STDIN_FILENO : open(feed->path, O_RDONLY | O_CLOEXEC);
	if (feeder->fd < 0 || fstat(feeder->fd, &status))
		die(EXIT_TROUBLE, "cannot open %s: %s", feeder->name, strerror(errno));
	if (isatty(feeder->fd))
		complain("reading from the terminal; end with Ctrl-D");

	start = S_ISREG(status.st_mode) ? lseek(feeder->fd, 0, SEEK_CUR) : -1;
	if (start >= 0 && status.st_size > start)
		feeder->size = status.st_size - start;

	/* A pipe cannot be read twice, so the sorter keeps what it brings. */
	if (feed->sort || (feed->check_first && start < 0)) {
		pass_sorted(feeder);
	} else if (feed->check_first) {
		pass(feeder, false);
		if (lseek(feeder->fd, start, SEEK_SET) < 0)
			stop(feeder, 0, strerror(errno));
		pass(feeder, true);
	} else {
		pass(feeder, true);
	}
	free(feeder);
}
