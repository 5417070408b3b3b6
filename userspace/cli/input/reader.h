/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Records from files as people save them, in bounded memory. Nothing here
 * knows of an index, prints or exits.
 */
#ifndef YONDER_CLI_READER_H
#define YONDER_CLI_READER_H

#include "../text.h"

enum read_format {
	READ_TSV,
	READ_CSV,
	READ_MDB,
	READ_KEYS,		/* each line is a key, tabs and all */
	READ_HEX_KEYS,
};

struct read_options {
	enum read_format format;
	bool header;		/* the first row names the columns */
	bool keys_only;		/* every value is empty */
	char delimiter;		/* of a CSV file; zero to find it out */
	uint64_t skip;		/* lines to pass over first */
	const char *encoding;	/* a name that iconv knows; NULL to find it out */
	const char *key_column;	/* a number from 1 or a name; NULL for the first */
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

/* Each names a line, a cause and a remedy, or is NULL. */
const char *reader_error(const struct reader *reader);
const char *reader_warning(const struct reader *reader);

uint64_t reader_bytes_read(const struct reader *reader);

#endif
