/* SPDX-License-Identifier: GPL-2.0-only */
/* The lines of a file, whatever its encoding and line ends. */
#ifndef YONDER_CLI_SOURCE_H
#define YONDER_CLI_SOURCE_H

#include <iconv.h>

#include "../text.h"

/* The largest value takes 3 MiB in mdb_dump's print format. */
#define SOURCE_LINE_MAX		(4 << 20)
#define SOURCE_CHUNK		(64 << 10)
#define SOURCE_MESSAGE_SIZE	512

struct source {
	int fd;
	uint64_t bytes_read;
	bool eof;

	const char *encoding;	/* NULL while bytes pass as they are */
	iconv_t converter;
	bool undecodable;	/* at the end of @text */
	size_t raw_len;
	char raw[SOURCE_CHUNK];

	char *text;		/* what is still to be read lies from @start to @end */
	size_t start, end;
	bool has_bom;
	char newline;

	uint64_t line;		/* number of the last line returned */
	struct bytes ending;	/* the CRs that were cut from it */
	bool unterminated;	/* it ran to the end of the file */

	char error[SOURCE_MESSAGE_SIZE];
	char warning[SOURCE_MESSAGE_SIZE];
};

/* These return false on an error, which is then in @source->error. */
bool source_open(struct source *source, int fd, const char *encoding);
void source_close(struct source *source);

/* Also false at the end. @line lasts until the next call on @source. */
bool source_next(struct source *source, struct bytes *line);

/* The next SOURCE_CHUNK bytes or all that remain, which stay unread. */
struct bytes source_peek(struct source *source);

/* Only the first of each is kept. Line zero is the file as a whole. */
__printf(3, 4) void source_error(struct source *source, uint64_t line, const char *format, ...);
__printf(3, 4) void source_warn(struct source *source, uint64_t line, const char *format, ...);

#define source_fail(...) (source_error(__VA_ARGS__), false)

#endif
