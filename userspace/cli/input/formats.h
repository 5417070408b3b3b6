/* SPDX-License-Identifier: GPL-2.0-only */
/* What the readers of the formats share. A false return is as for source_next(). */
#ifndef YONDER_CLI_FORMATS_H
#define YONDER_CLI_FORMATS_H

#include <linux/yonder.h>

#include "reader.h"
#include "source.h"
#include "split.h"

/* The delimiters that need no option. The comma, which is the standard's, comes first. */
#define CSV_DELIMITERS ",;\t|"

struct csv_state {
	struct splitter splitter;	/* its delimiter is zero until the first row is read */
	bool declared;		/* an option or a "sep=" line gave the delimiter */
};

#define COLUMN_NAME_MAX	128

struct table_state {
	size_t key, value;	/* columns, from zero */
	struct shape shape;	/* zeros until the first row is read */
	size_t header_width;	/* zero without a header */
	char names[2][COLUMN_NAME_MAX];	/* of the key's and the value's columns, if they fit */
	bool may_be_short;	/* fields that a row leaves out are empty */
	uint64_t first_line;	/* of the first row, which may be a header */
};

struct mdb_state {
	bool in_data;
	bool printable;		/* from mdb_dump -p */
	bool from_lmdb;		/* and not from "yonder dump" */
	bool named;		/* from mdb_dump -s */
	char key[YONDER_KEY_MAX];
};

struct reader {
	struct read_options options;
	struct source source;
	bool done;
	char *scratch;		/* SOURCE_TEXT_SIZE bytes, for decoded fields */
	struct mdb_state mdb;
	struct csv_state csv;
	struct table_state table;
	struct row row;
};

bool mdb_next(struct reader *reader, struct record *record);
bool table_next(struct reader *reader, struct record *record);
bool csv_next_row(struct reader *reader);

/*
 * Gives the only delimiter that fits the coming rows, and fails if several do. If
 * none does, it gives the one that gets furthest, to fail at the row that is wrong.
 */
bool csv_find_delimiter(struct reader *reader, char *delimiter);

bool check_key_length(struct source *source, uint64_t line, size_t len);

#endif
