/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Records from files as people save them, in bounded memory. Nothing here
 * knows of an index, prints or exits.
 */
#ifndef YONDER_CLI_READER_H
#define YONDER_CLI_READER_H

#include "common/text.h"

enum read_format {
	READ_TSV,
	READ_CSV,
	READ_MDB,
	READ_KEYS,		/* each line is a key, tabs and all */
	READ_HEX_KEYS,
};

enum header {
	HEADER_UNKNOWN,		/* a TSV file has none; a CSV file is refused */
	HEADER_YES,		/* the first row names the columns */
	HEADER_NO,
};

enum line_end {
	LINE_END_UNKNOWN,	/* any of the others, if all lines agree */
	LINE_END_LF,		/* a CR is data */
	LINE_END_CRLF,		/* LF, with all the CRs that come before it */
	LINE_END_CR,
};

struct read_options {
	enum read_format format;
	enum header header;	/* a column's name implies that there is one */
	enum line_end line_end;
	bool keys_only;		/* every value is empty */
	bool trim;		/* cut the spaces around the fields of a CSV file */
	char delimiter;		/* of a CSV file; zero for the only one that fits */
	uint64_t skip;		/* lines to pass over first */
	const char *encoding;	/* for iconv, or "bytes"; NULL for a byte-order mark's, or UTF-8 */
	const char *key_column;	/* a name, or a number from 1; NULL for the first */
	const char *value_column;
};

/* Within the limits of an index, and valid until the next reader_next(). */
struct record {
	struct bytes key;
	struct bytes value;
	uint64_t line;
	uint64_t repeats;	/* earlier records with this key that sorting has dropped */
};

struct reader;

/* Reads @fd from where it stands, and leaves it open. NULL if memory is short. */
struct reader *reader_open(int fd, const struct read_options *options);
void reader_close(struct reader *reader);

/* False at the end of the file, and from the first error on. */
bool reader_next(struct reader *reader, struct record *record);

/* The line, the cause and the remedy of the first error, or NULL if there was none. */
const char *reader_error(const struct reader *reader);

uint64_t reader_bytes_read(const struct reader *reader);

/*
 * Why a line of @key, a tab and @value would not be read as that record; or NULL.
 * Without a @value, the line is @key alone.
 */
const char *tsv_obstacle(struct bytes key, const struct bytes *value);

#endif
