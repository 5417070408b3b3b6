/* SPDX-License-Identifier: GPL-2.0-only */
/* The lines of a file, decoded, and without their ends. */
#ifndef YONDER_CLI_SOURCE_H
#define YONDER_CLI_SOURCE_H

#include <iconv.h>

#include "reader.h"

/* The largest value takes 3 MiB in mdb_dump's print format. */
#define SOURCE_LINE_MAX		(4 << 20)
#define SOURCE_CHUNK		(64 << 10)
/* No encoding grows more than this on its way to UTF-8. */
#define SOURCE_DECODED_CHUNK	((size_t)4 * SOURCE_CHUNK)
#define SOURCE_TEXT_SIZE	(SOURCE_LINE_MAX + SOURCE_DECODED_CHUNK)
#define SOURCE_MESSAGE_SIZE	512

struct source {
	int fd;
	uint64_t bytes_read;
	bool eof;

	const char *encoding;	/* NULL while bytes pass as they are */
	iconv_t converter;
	bool assumed;		/* neither an option nor a byte-order mark names @encoding */
	bool undecodable;	/* at the end of @text */
	bool drained;		/* all of the file is in @text, or has been */
	size_t raw_len;
	char raw[SOURCE_CHUNK];

	char *text;		/* what is still to be read lies from @start to @end */
	size_t start, end;
	bool has_bom;

	enum line_end line_end;
	char newline;
	uint64_t model_line;	/* the first that had an end, which all others must share */
	bool crlf;		/* that was CR LF */

	uint64_t line;		/* number of the last line returned */
	size_t crs;		/* that were cut from its end */
	bool unterminated;	/* it ran to the end of the file */

	char error[SOURCE_MESSAGE_SIZE];
};

/* Starts to read @fd. False on an error, which is then in @source->error. */
bool source_open(struct source *source, int fd, const struct read_options *options);
void source_close(struct source *source);

/* The next line, which lasts until the next call on @source. False at the end, or on an error. */
bool source_next(struct source *source, struct bytes *line);

/* source_next() in two steps, for formats in which some line ends are data. */
bool source_next_unchecked(struct source *source, struct bytes *line);
bool source_check_line_end(struct source *source);

/* How many CRs at the end of @line belong to its line end. */
size_t source_count_crs(const struct source *source, struct bytes line);

/* The next whole lines, up to about SOURCE_LINE_MAX bytes, which stay unread. */
struct bytes source_peek(struct source *source);

/* Records an error, unless there is one already. Line zero is the file as a whole. */
__printf(3, 4) void source_error(struct source *source, uint64_t line, const char *format, ...);

#define source_fail(...) (source_error(__VA_ARGS__), false)

#endif
