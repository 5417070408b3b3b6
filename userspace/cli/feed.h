/* SPDX-License-Identifier: GPL-2.0-only */
/* Feeding the records of a file to an index, a batch at a time. */
#ifndef YONDER_CLI_FEED_H
#define YONDER_CLI_FEED_H

#include "cli.h"
#include "input/reader.h"

#define FEED_BATCH		1024
#define FEED_SORTED_BATCH	65536

#define OPTION_ENCODING	{ "encoding", "NAME", "of the file, if not UTF-8; or 'bytes', as it is" }
#define OPTION_LINE_END	{ "line-end", "lf|crlf|cr", "of the file, if its lines do not all agree" }

struct feed {
	const char *path;	/* NULL or "-" for standard input */
	struct read_options options;
	bool check_first;	/* read the input through before acting on any of it */
	bool sort;		/* read any input through; act in key order, on each key's last */
	const char *doing;	/* for the progress bar; NULL for none */
	const char *done;	/* what became of those counted: "records went in" */

	/*
	 * Acts on up to FEED_BATCH records, or FEED_SORTED_BATCH, and counts them in
	 * @count. Returns NULL, or the first that failed, with the reason in yonder_error().
	 */
	const struct record *(*act)(struct feed *feed, const struct record *records, size_t nr);
	const struct args *args;
	int index;
	uint64_t count;
};

/* What OPTION_LINE_END says. */
enum line_end feed_line_end(const struct args *args);

/* On any error, exits with a message that says how far it got. */
void feed_run(struct feed *feed);

#endif
