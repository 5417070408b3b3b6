/* SPDX-License-Identifier: GPL-2.0-only */
/* A row of a TSV or CSV file, and what the options say of its columns. */
#ifndef YONDER_CLI_ROW_H
#define YONDER_CLI_ROW_H

#include "reader.h"

#define COLUMNS_MAX	16384

struct row {
	uint64_t line;
	size_t nr;
	struct bytes field[COLUMNS_MAX];
};

/* What the first row of a file asks of the others. */
struct shape {
	size_t least;		/* fields, empty or not */
	size_t most;		/* fields, but for empty ones at the end */
};

bool is_blank(struct bytes text);

/* Leaves out the empty fields with which spreadsheets pad a row. Zero for a blank row. */
size_t row_width(const struct row *row);

/* How many fields of @header are @name, whatever their case. @column gets the last. */
size_t row_find_name(const struct row *header, const char *name, size_t *column);

/* Whether @choice, the value of --key-column or --value-column, can be a column's number. */
bool is_column_number(const char *choice);

/* Whether @options say that @first is a header, outright or by naming a column. */
bool row_is_header(const struct row *first, const struct read_options *options);

/* Whether the rows after @first may leave out their last fields, which are then empty. */
bool rows_may_be_short(const struct row *first, const struct read_options *options);

struct shape row_shape(const struct row *first, const struct read_options *options);
bool row_fits(const struct row *row, struct shape shape);

#endif
