// SPDX-License-Identifier: GPL-2.0-only
/* From the rows of a TSV or CSV file to records: headers, columns, and what is ambiguous. */
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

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

/* Spreadsheets pad rows with empty columns, which do not count. */
static size_t filled_width(const struct row *row)
{
	size_t width = row->nr;

	while (width && is_blank(row->field[width - 1]))
		width--;
	return width;
}

static bool next_row(struct reader *reader)
{
	do {
		if (!(reader->options.format == READ_CSV ? csv_next_row(reader) :
							   tsv_next_row(reader)))
			return false;
	} while (!filled_width(&reader->row));
	return true;
}

static bool is_named(struct bytes field, const char *name)
{
	while (field.len && field.data[0] == ' ')
		field = (struct bytes){ field.data + 1, field.len - 1 };
	while (field.len && field.data[field.len - 1] == ' ')
		field.len--;
	return field.len == strlen(name) && !strncasecmp(field.data, name, field.len);
}

static bool is_number(const char *text)
{
	return *text && !text[strspn(text, "0123456789")];
}

static bool find_column(struct reader *reader, const char *choice, size_t *column)
{
	const struct row *row = &reader->row;
	size_t matches = 0;

	if (is_number(choice)) {
		*column = strtoul(choice, NULL, 10) - 1;
		return *column < COLUMNS_MAX ||
		       source_fail(&reader->source, 0, "columns are numbered from 1 to %d",
				   COLUMNS_MAX);
	}
	for (size_t i = 0; i < row->nr; i++) {
		if (is_named(row->field[i], choice)) {
			*column = i;
			matches++;
		}
	}
	if (matches > 1)
		return source_fail(&reader->source, row->line,
				   "%zu columns are called %s; choose one by its number", matches,
				   text_excerpt(bytes_of(choice)).text);
	if (!matches)
		return source_fail(&reader->source, row->line,
				   "no column is called %s; if this line is a title, pass over it with --skip %llu",
				   text_excerpt(bytes_of(choice)).text,
				   (unsigned long long)row->line);
	reader->options.header = true;
	return true;
}

/* Settle the columns from the first row, and move past it if it is a header. */
static bool start(struct reader *reader)
{
	const struct read_options *options = &reader->options;
	struct table_state *table = &reader->table;

	if (options->key_column && !find_column(reader, options->key_column, &table->key))
		return false;
	table->value = !table->key;
	if (options->value_column && !find_column(reader, options->value_column, &table->value))
		return false;
	if (options->keys_only)
		table->value = table->key;
	else if (!options->key_column)
		table->key = !table->value;

	table->width = reader->row.nr;
	if (!options->header)
		return true;
	if (filled_width(&reader->row) == 1 && !options->keys_only)
		table->odd_header = reader->row.line;
	if (!next_row(reader))
		return false;
	if (table->odd_header)
		table->width = reader->row.nr;
	return true;
}

static bool explain_short_row(struct reader *reader)
{
	const char *lack = reader->options.format == READ_TSV ? "no tab" : "only one column";
	char delimiter = reader->options.format == READ_TSV ? '\t' : reader->csv.delimiter;
	bool first = !reader->table.records, tsv = reader->options.format == READ_TSV;
	struct source *source = &reader->source;
	struct bytes text = reader->row.field[0], ahead;
	struct phrase excerpt = text_excerpt(text);
	unsigned long long line = reader->row.line;

	if (reader->row.nr > 1)
		return source_fail(source, line, "only %zu columns, too few for those chosen",
				   reader->row.nr);
	if (!first)
		return source_fail(source, line, "%s in %s, so it has no value%s", lack,
				   excerpt.text,
				   tsv && text.data[text.len - 1] == '"' ?
				   "; if it ends a quoted field, use --format csv" : "");
	if (bytes_are(text, "VERSION=3"))
		return source_fail(source, line, "this is an LMDB dump; use --format mdb");

	tsv = tsv && (bytes_contain(text, ',') || bytes_contain(text, ';'));
	ahead = source_peek(source);
	if (bytes_contain(ahead, delimiter))
		return source_fail(source, line,
				   "%s in %s, which looks like a title; pass over it with --skip %llu%s",
				   lack, excerpt.text, line,
				   reader->options.header ? "" : " or --header");
	if (tsv)
		return source_fail(source, line,
				   "no tab in %s, which looks like CSV; use --format csv",
				   excerpt.text);
	return source_fail(source, line, "%s in %s; use --keys-only for a list of keys, or %s",
			   lack, excerpt.text,
			   delimiter == '\t' ? "--format csv for CSV" : "name the --delimiter");
}

static bool check_width(struct reader *reader)
{
	const struct read_options *options = &reader->options;
	const struct table_state *table = &reader->table;
	size_t width = filled_width(&reader->row);

	if (reader->row.nr <= table->key || reader->row.nr <= table->value)
		return explain_short_row(reader);
	if (table->records && width > table->width && options->format == READ_CSV)
		return source_fail(&reader->source, reader->row.line,
				   "%zu columns, where the first row has %zu; quote a field that holds %s, or pass over a title with --skip",
				   width, table->width,
				   text_excerpt((struct bytes){ &reader->csv.delimiter, 1 }).text);
	if (width > 2 && !options->value_column && !(options->keys_only && options->key_column))
		return source_fail(&reader->source, reader->row.line,
				   "%zu columns; choose with --key-column%s", width,
				   options->keys_only ? "" : " and --value-column");
	return true;
}

static bool is_wordy(struct bytes text)
{
	for (size_t i = 0; i < text.len; i++)
		if (!isalpha((unsigned char)text.data[i]) &&
		    !bytes_contain(bytes_of(" _-()"), text.data[i]))
			return false;
	return text.len;
}

static bool is_quoted(struct bytes text)
{
	return text.len > 1 && text.data[0] == '"' && text.data[text.len - 1] == '"';
}

/* Does the first record, seen from @record, look like the names of columns? */
static bool first_looks_like_names(struct table_state *table, const struct record *record)
{
	if (table->records == 2)
		return table->first_is_wordy && record->value.len &&
		       isdigit((unsigned char)record->value.data[0]);
	table->first_line = record->line;
	table->first_is_wordy = is_wordy(record->value);
	table->first_is_bare = !record->value.len;
	return is_named(record->value, "value") &&
	       (is_named(record->key, "key") || is_named(record->key, "name") ||
		is_named(record->key, "id"));
}

static bool check_header(struct reader *reader, const struct record *record)
{
	struct table_state *table = &reader->table;
	unsigned long long title = table->odd_header;
	bool names = first_looks_like_names(table, record);

	if (title && names)
		return source_fail(&reader->source, title,
				   "this looks like a title above the header; pass over it with --skip %llu",
				   title);
	if (title)
		source_warn(&reader->source, title,
			    "taken as the header, though it has one column; if a header follows it, add --skip %llu",
			    title);
	else if (names && !reader->options.header)
		source_warn(&reader->source, table->first_line,
			    "taken as a record, though it looks like a header; --header leaves it out");
	else if (table->first_is_bare && record->value.len && !reader->options.header)
		source_warn(&reader->source, table->first_line,
			    "taken as a record with an empty value; if it is a title, add --skip %llu",
			    (unsigned long long)table->first_line);
	else if (reader->options.format == READ_TSV && is_quoted(record->key))
		source_warn(&reader->source, record->line,
			    "the quotes were taken as part of the key; --format csv removes them");
	return true;
}

/* Bytes that are kept as they are, but that whoever saved the file may not have meant. */
static void check_spelling(struct reader *reader, const struct record *record)
{
	struct bytes key = record->key, value = record->value;

	if (key.len && (key.data[0] == ' ' || key.data[key.len - 1] == ' '))
		source_warn(&reader->source, record->line,
			    "the space at one end of %s was taken as part of the key",
			    text_excerpt(key).text);
	else if (reader->options.format == READ_TSV && is_quoted(value) &&
		 memmem(value.data + 1, value.len - 2, "\"\"", 2))
		source_warn(&reader->source, record->line,
			    "the quotes were taken as part of the value; --format csv removes them");
}

bool table_next(struct reader *reader, struct record *record)
{
	struct table_state *table = &reader->table;

	if (!next_row(reader) || (!table->width && !start(reader)) || !check_width(reader))
		return false;
	record->line = reader->row.line;
	record->key = reader->row.field[table->key];
	record->value = reader->options.keys_only ? bytes_of("") : reader->row.field[table->value];
	if (++table->records <= 2 && !check_header(reader, record))
		return false;
	check_spelling(reader, record);
	return true;
}
