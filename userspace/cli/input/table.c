// SPDX-License-Identifier: GPL-2.0-only
/* From the rows of a TSV or CSV file to records: headers, columns, and what is ambiguous. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "formats.h"

static bool columns_are_chosen(const struct reader *reader)
{
	return reader->options.key_column || reader->options.value_column;
}

/* Unless columns are chosen, the value is all that follows the first tab. */
static bool tsv_next_row(struct reader *reader)
{
	size_t most = columns_are_chosen(reader) ? COLUMNS_MAX : 2;
	struct row *row = &reader->row;
	struct bytes rest;
	const char *tab;

	if (!source_next(&reader->source, &rest))
		return false;
	row->line = reader->source.line;
	row->nr = 0;
	while (row->nr + 1 < most && (tab = memchr(rest.data, '\t', rest.len))) {
		row->field[row->nr++] = (struct bytes){ rest.data, tab - rest.data };
		rest = (struct bytes){ tab + 1, rest.len - (tab + 1 - rest.data) };
	}
	row->field[row->nr++] = rest;
	return true;
}

static bool next_row(struct reader *reader)
{
	do {
		if (!(reader->options.format == READ_CSV ? csv_next_row(reader) :
							   tsv_next_row(reader)))
			return false;
	} while (!row_width(&reader->row));
	return true;
}

/* In a header, a name wins over a number. */
static bool find_column(struct reader *reader, const char *choice, bool header, size_t *column)
{
	const struct row *row = &reader->row;
	size_t matches = header ? row_find_name(row, choice, column) : 0;

	if (matches > 1)
		return source_fail(&reader->source, row->line,
				   "%zu columns are called %s; choose one by its number", matches,
				   text_excerpt(bytes_of(choice)).text);
	if (matches)
		return true;
	if (!is_column_number(choice))
		return source_fail(&reader->source, row->line,
				   "no column is called %s; if this line is a title, pass over it with --skip %"
				   PRIu64, text_excerpt(bytes_of(choice)).text, row->line);
	*column = strtoul(choice, NULL, 10) - 1;
	return *column < COLUMNS_MAX ||
	       source_fail(&reader->source, 0, "columns are numbered from 1 to %d", COLUMNS_MAX);
}

static bool find_columns(struct reader *reader, bool header)
{
	const struct read_options *options = &reader->options;
	struct table_state *table = &reader->table;

	if (options->key_column && !find_column(reader, options->key_column, header, &table->key))
		return false;
	table->value = !table->key;
	if (options->value_column &&
	    !find_column(reader, options->value_column, header, &table->value))
		return false;
	if (options->keys_only)
		table->value = table->key;
	else if (!options->key_column)
		table->key = !table->value;
	return true;
}

/* The first row of a file has one field, and more are needed. */
static bool explain_unsplit_file(struct reader *reader)
{
	bool tsv = reader->options.format == READ_TSV;
	const char *lack = tsv ? "no tab" : "only one column";
	struct source *source = &reader->source;
	struct bytes text = reader->row.field[0];
	struct phrase excerpt = text_excerpt(text);
	bool like_csv = bytes_contain(text, ',') || bytes_contain(text, ';');
	uint64_t line = reader->row.line;

	if (bytes_are(text, "VERSION=3"))
		return source_fail(source, line, "this is an LMDB dump; use --format mdb");
	if (!tsv)
		return source_fail(source, line,
				   "%s in %s; pass over a title with --skip %" PRIu64
				   ", use --keys-only for a list of keys, or name the --delimiter",
				   lack, excerpt.text, line);
	if (bytes_contain(source_peek(source), '\t'))
		return source_fail(source, line,
				   "%s in %s; if it is a title, pass over it with --skip %" PRIu64,
				   lack, excerpt.text, line);
	return source_fail(source, line, "%s in %s; use %s--format csv for CSV", lack, excerpt.text,
			   like_csv ? "" : "--keys-only for a list of keys, or ");
}

static bool explain_short_row(struct reader *reader)
{
	const struct row *row = &reader->row;
	struct source *source = &reader->source;
	const char *remedy = "";

	if (row->line == reader->table.first_line && row->nr == 1)
		return explain_unsplit_file(reader);
	if (row->line == reader->table.first_line)
		return source_fail(source, row->line,
				   "only %zu columns, too few for those chosen; if it is a title, pass over it with --skip %"
				   PRIu64, row->nr, row->line);

	if (reader->options.header == HEADER_YES && !reader->table.may_be_short)
		remedy = "; with --value-column, a row that leaves it out gets an empty one";
	if (row->nr > 1)
		return source_fail(source, row->line,
				   "only %zu columns, too few for those chosen%s", row->nr, remedy);
	if (reader->options.format == READ_CSV)
		return source_fail(source, row->line, "only one column in %s, so it has no value%s",
				   text_excerpt(row->field[0]).text, remedy);
	if (row->field[0].data[row->field[0].len - 1] == '"')
		remedy = "; if it ends a quoted field, use --format csv";
	return source_fail(source, row->line, "no tab in %s, so it has no value%s",
			   text_excerpt(row->field[0]).text, remedy);
}

static bool columns_are_named(const struct reader *reader)
{
	const char *key = reader->options.key_column, *value = reader->options.value_column;

	return (key && !is_column_number(key)) || (value && !is_column_number(value));
}

/* Were a title taken for the header, the real header would become a record. */
static bool check_header(struct reader *reader)
{
	const struct row *row = &reader->row;
	struct bytes first = row->field[0];
	const char *cause = NULL;

	if (row->nr <= MAX(reader->table.key, reader->table.value))
		return explain_short_row(reader);
	if (row_width(row) <= MAX(reader->table.key, reader->table.value))
		cause = "has no name for a column that is to be read";
	else if (first.len > 1 && *first.data == '#' && !columns_are_named(reader))
		cause = "starts like a comment";
	if (!cause)
		return true;
	return source_fail(&reader->source, row->line,
			   "the header %s; if the real one follows, add --skip %" PRIu64
			   "; if none does, use --skip %" PRIu64 " --no-header",
			   cause, row->line, row->line);
}

static void note_name(char name[COLUMN_NAME_MAX], struct bytes field)
{
	if (field.len < COLUMN_NAME_MAX)
		memcpy(name, field.data, field.len);
}

static bool take_header(struct reader *reader)
{
	struct table_state *table = &reader->table;

	if (!check_header(reader))
		return false;
	table->header_width = reader->row.nr;
	note_name(table->names[0], reader->row.field[table->key]);
	note_name(table->names[1], reader->row.field[table->value]);
	return next_row(reader);
}

/* As in files that were joined with cat. A list of keys may well hold the name of its column. */
static bool repeats_header(const struct reader *reader, const struct record *record)
{
	const struct table_state *table = &reader->table;

	return *table->names[0] && *table->names[1] && !reader->options.keys_only &&
	       bytes_are(record->key, table->names[0]) && bytes_are(record->value, table->names[1]);
}

/* Settle the columns from the first row, and move past it if it is a header. */
static bool start(struct reader *reader)
{
	const struct read_options *options = &reader->options;
	struct table_state *table = &reader->table;
	const struct row *row = &reader->row;
	bool header = row_is_header(row, options);

	if (!header && options->header == HEADER_UNKNOWN && options->format == READ_CSV)
		return source_fail(&reader->source, row->line,
				   "the row that starts with %s may be a record or the names of the columns; say which, with --no-header or --header",
				   text_excerpt(row->field[0]).text);
	if (!find_columns(reader, header))
		return false;
	table->first_line = row->line;
	table->shape = row_shape(row, options);
	table->may_be_short = rows_may_be_short(row, options);
	return !header || take_header(reader);
}

static bool check_csv_shape(struct reader *reader)
{
	struct bytes delimiter = { &reader->csv.splitter.delimiter, 1 };
	const struct table_state *table = &reader->table;
	const struct row *row = &reader->row;

	if (row_width(row) > table->shape.most)
		return source_fail(&reader->source, row->line,
				   "%zu columns, where line %" PRIu64
				   " has %zu; quote a field that holds %s, name another --delimiter, or pass over a title with --skip",
				   row_width(row), table->first_line, table->shape.most,
				   text_excerpt(delimiter).text);
	if (!reader->csv.declared && !row_fits(row, table->shape))
		return source_fail(&reader->source, row->line,
				   "fewer columns than line %" PRIu64
				   " has, so no delimiter fits every row; name the --delimiter",
				   table->first_line);
	return true;
}

static bool check_width(struct reader *reader)
{
	const struct read_options *options = &reader->options;
	const struct table_state *table = &reader->table;
	const struct row *row = &reader->row;

	if (row->nr <= table->key || (row->nr <= table->value && !table->may_be_short))
		return explain_short_row(reader);
	if (options->format == READ_CSV && !check_csv_shape(reader))
		return false;
	if (table->header_width && row_width(row) > table->header_width)
		return source_fail(&reader->source, row->line,
				   "%zu columns, where the header has %zu; if a field holds a tab, quote it and use --format csv",
				   row_width(row), table->header_width);
	if (row_width(row) > 2 && !options->value_column &&
	    !(options->keys_only && options->key_column))
		return source_fail(&reader->source, row->line,
				   "%zu columns; choose with --key-column%s", row_width(row),
				   options->keys_only ? "" : " and --value-column");
	return true;
}

bool table_next(struct reader *reader, struct record *record)
{
	const struct table_state *table = &reader->table;
	const struct row *row = &reader->row;

	if (!next_row(reader) || (!table->first_line && !start(reader)) || !check_width(reader))
		return false;
	record->line = row->line;
	record->key = row->field[table->key];
	record->value = bytes_of("");
	if (!reader->options.keys_only && table->value < row->nr)
		record->value = row->field[table->value];
	if (repeats_header(reader, record))
		return source_fail(&reader->source, row->line,
				   "it repeats the header; load joined files one by one, or keep it as a record with --skip %"
				   PRIu64 " --no-header", table->first_line);
	return true;
}
