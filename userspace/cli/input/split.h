/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Splitting the lines of a CSV file into fields, by RFC 4180. One thing is
 * added: in a field that does not start with a quote, a quote is data.
 */
#ifndef YONDER_CLI_SPLIT_H
#define YONDER_CLI_SPLIT_H

#include "row.h"

enum split_result {
	SPLIT_ROW,		/* the row is complete */
	SPLIT_MORE,		/* a quoted field goes on in the next line */
	SPLIT_AFTER_QUOTE,	/* text follows the quote that closes a field */
	SPLIT_BEFORE_QUOTE,	/* spaces come before one that may open a field */
	SPLIT_TOO_WIDE,
};

struct splitter {
	char delimiter;
	bool trim;		/* cut the spaces around fields */
	struct row *row;
	char *buffer;		/* for the fields, with room for all the lines of a row */
	char *out;		/* where the next byte goes in @buffer */
	bool quoted;		/* the last field is not closed yet */
	bool saw_bare_quote;	/* in any row, a quote has been taken as data */
};

void split_begin_row(struct splitter *splitter);

/* @line comes without its end. After SPLIT_MORE, pass that to split_append(). */
enum split_result split_line(struct splitter *splitter, struct bytes line);
void split_append(struct splitter *splitter, struct bytes text);

#endif
