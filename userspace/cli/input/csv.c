// SPDX-License-Identifier: GPL-2.0-only
/* Rows of a CSV file. libcsv parses; this finds the delimiter and counts lines. */
#include "formats.h"

/* How one possible delimiter is spread over the rows of a sample. */
struct tally {
	char delimiter;
	size_t rows;		/* that hold it */
	size_t per_row;		/* in the first of those */
	size_t padded;		/* times that a space follows it */
	size_t unpadded;	/* and that neither a space nor a quote does */
	bool uneven;
};

static struct tally count_delimiter(struct bytes sample, char delimiter, char newline)
{
	struct tally tally = { delimiter };
	bool quoted = false;
	size_t count = 0;

	/* The last row of a full sample is cut off, and counts only if it is alone. */
	for (size_t i = 0; i < sample.len + (sample.len < SOURCE_CHUNK || !tally.rows); i++) {
		if (i < sample.len && (quoted || sample.data[i] != newline)) {
			quoted ^= sample.data[i] == '"';
			if (quoted || sample.data[i] != delimiter)
				continue;
			count++;
			if (i + 1 < sample.len && sample.data[i + 1] == ' ')
				tally.padded++;
			else if (i + 1 == sample.len || sample.data[i + 1] != '"')
				tally.unpadded++;
		} else if (count) {
			if (!tally.rows++)
				tally.per_row = count;
			tally.uneven |= count != tally.per_row;
			count = 0;
		}
	}
	return tally;
}

static int compare_tallies(struct tally a, struct tally b)
{
	if (a.rows != b.rows)
		return a.rows > b.rows ? 1 : -1;
	return b.uneven - a.uneven;
}

static bool guess_delimiter(struct source *source, struct bytes sample, char *delimiter)
{
	struct tally best = count_delimiter(sample, ',', source->newline);
	bool tied = false;

	for (const char *candidate = ";\t|"; *candidate; candidate++) {
		struct tally tally = count_delimiter(sample, *candidate, source->newline);
		int order = compare_tallies(tally, best);

		if (order > 0) {
			best = tally;
			tied = false;
		} else if (!order && tally.rows && *candidate == ';') {
			tied = true;
		}
	}
	if (tied)
		return source_fail(source, source->line + 1,
				   "either commas or semicolons could separate the columns; choose with --delimiter ',' or --delimiter ';'");
	*delimiter = best.delimiter;
	return true;
}

/* Excel for the Mac ends rows in CR, but the lines inside a field in LF. */
static bool rows_end_in_cr(struct bytes sample)
{
	return count_delimiter(sample, '\r', 0).rows && !count_delimiter(sample, '\n', 0).rows;
}

static bool choose_delimiter(struct reader *reader, char *delimiter)
{
	struct bytes sample = source_peek(&reader->source), line;

	if (rows_end_in_cr(sample))
		reader->source.newline = '\r';
	*delimiter = reader->options.delimiter;

	/* Excel's own way to name it. */
	if (bytes_start_with(sample, "sep=") && sample.len > 5 && sample.data[4] &&
	    strchr(",;\t|", sample.data[4]) && (sample.data[5] == '\r' || sample.data[5] == '\n')) {
		if (!*delimiter)
			*delimiter = sample.data[4];
		return source_next(&reader->source, &line);
	}
	return *delimiter || guess_delimiter(&reader->source, sample, delimiter);
}

static int is_nothing(unsigned char c)
{
	return 0;
}

static int is_space(unsigned char c)
{
	return c == ' ';
}

/* Spaces belong to their field, unless every field that is not quoted starts with one. */
static bool is_padded(struct reader *reader, char delimiter)
{
	struct source *source = &reader->source;
	struct tally tally = count_delimiter(source_peek(source), delimiter, source->newline);
	struct phrase name = text_excerpt((struct bytes){ &delimiter, 1 });

	if (reader->options.delimiter || tally.padded < 2 || tally.unpadded || tally.rows < 2)
		return false;
	source_warn(source, source->line + 1,
		    "a space follows each %s, so spaces around fields were cut; --delimiter %s keeps them",
		    name.text, name.text);
	return true;
}

static int is_row_end(unsigned char c)
{
	return c == '\n';
}

static bool start(struct reader *reader)
{
	struct csv_state *csv = &reader->csv;
	char delimiter;

	if (!choose_delimiter(reader, &delimiter))
		return false;
	csv_init(&csv->parser, CSV_STRICT);
	csv_set_delim(&csv->parser, delimiter);
	csv_set_space_func(&csv->parser, is_padded(reader, delimiter) ? is_space : is_nothing);
	csv_set_term_func(&csv->parser, is_row_end);
	csv_set_blk_size(&csv->parser, SOURCE_CHUNK);
	csv->delimiter = delimiter;
	return true;
}

static void add_field(void *data, size_t len, void *context)
{
	struct reader *reader = context;
	char *copy = reader->scratch + reader->csv.used;

	if (reader->row.nr == COLUMNS_MAX) {
		source_error(&reader->source, reader->row.line, "more than %d columns",
			     COLUMNS_MAX);
		return;
	}
	if (len)
		memcpy(copy, data, len);
	reader->csv.used += len;
	reader->row.field[reader->row.nr++] = (struct bytes){ copy, len };
}

static bool feed(struct reader *reader, struct bytes text)
{
	struct source *source = &reader->source;

	if (csv_parse(&reader->csv.parser, text.data, text.len, add_field, NULL, reader) ==
	    text.len)
		return !*source->error;
	if (csv_error(&reader->csv.parser) != CSV_EPARSE)
		return source_fail(source, source->line, "out of memory");
	if (source->line != reader->row.line)
		return source_fail(source, reader->row.line,
				   "a quote opens here, and the one on line %llu does not end its field",
				   (unsigned long long)source->line);
	return source_fail(source, source->line,
			   "a quote in the middle of a field; put the whole field in quotes, and double those inside");
}

/*
 * Where rows end in CR LF, so do the lines inside a field, and the file means
 * the same as one with LF alone. Elsewhere a CR in a field is data.
 */
static void restore_line_ends(struct reader *reader)
{
	for (size_t i = 0; i < reader->row.nr; i++) {
		struct bytes *field = &reader->row.field[i];
		char *text = reader->scratch + (field->data - reader->scratch);
		size_t len = 0;

		for (size_t at = 0; at < field->len; at++) {
			while (text[at] == '\n' && len && text[len - 1] == '\r')
				len--;
			text[len++] = text[at];
		}
		field->len = len;
	}
}

static bool has_odd_quotes(struct bytes line)
{
	bool odd = false;

	for (size_t i = 0; i < line.len; i++)
		odd ^= line.data[i] == '"';
	return odd;
}

bool csv_next_row(struct reader *reader)
{
	struct source *source = &reader->source;
	struct csv_state *csv = &reader->csv;
	bool quoted = false;
	struct bytes line;
	size_t size = 0;

	if (!csv->delimiter && !start(reader))
		return false;
	reader->row.nr = 0;
	reader->row.line = source->line + 1;
	csv->used = 0;

	do {
		if (!source_next(source, &line))
			return quoted && source_fail(source, reader->row.line,
						     "a quote opens here and never closes");
		quoted ^= has_odd_quotes(line);
		if (quoted)
			line.len += source->ending.len;
		size += line.len + 1;
		if (size > SOURCE_LINE_MAX)
			return source_fail(source, reader->row.line,
					   "the row is longer than 4 MiB; is a closing quote missing?");
		if (!feed(reader, line) || !feed(reader, bytes_of("\n")))
			return false;
	} while (quoted);

	if (!source->unterminated)
		csv->crlf = source->ending.len;
	if (csv->crlf && source->line != reader->row.line)
		restore_line_ends(reader);
	return true;
}

void csv_close(struct reader *reader)
{
	if (reader->csv.delimiter)
		csv_free(&reader->csv.parser);
}
