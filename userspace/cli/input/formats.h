/* SPDX-License-Identifier: GPL-2.0-only */
/* What the readers of the formats share. A false return is as for source_next(). */
#ifndef YONDER_CLI_FORMATS_H
#define YONDER_CLI_FORMATS_H

#include <csv.h>
#include <linux/yonder.h>

#include "reader.h"
#include "source.h"

#define COLUMNS_MAX	16384

struct row {
	uint64_t line;
	size_t nr;
	struct bytes field[COLUMNS_MAX];
};

struct csv_state {
	struct csv_parser parser;
	char delimiter;		/* zero until the parser is set up */
	bool crlf;		/* rows end in CR LF */
	size_t used;		/* of reader.scratch */
};

struct table_state {
	size_t key, value;	/* columns, from zero */
	size_t width;		/* of the first row; zero until that is read */
	uint64_t records;
	uint64_t odd_header;	/* line of a header that had no name for the values */
	uint64_t first_line;
	bool first_is_wordy;	/* the first record's value could be a column's name */
	bool first_is_bare;	/* it is empty */
};

struct mdb_state {
	bool in_data;
	bool printable;		/* from mdb_dump -p */
	char key[YONDER_KEY_MAX];
};

struct reader {
	struct read_options options;
	struct source source;
	bool done;
	char *scratch;		/* SOURCE_LINE_MAX bytes, for decoded fields */
	struct mdb_state mdb;
	struct csv_state csv;
	struct table_state table;
	struct row row;
};

bool mdb_next(struct reader *reader, struct record *record);
bool table_next(struct reader *reader, struct record *record);
bool csv_next_row(struct reader *reader);
void csv_close(struct reader *reader);

bool check_key_length(struct source *source, uint64_t line, size_t len);

static inline bool is_blank(struct bytes text)
{
	for (size_t i = 0; i < text.len; i++)
		if (text.data[i] != ' ' && text.data[i] != '\t')
			return false;
	return true;
}

#endif
