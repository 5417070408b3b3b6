// SPDX-License-Identifier: GPL-2.0-only
/* The rows of a CSV file, each of which may span lines. */
#include <inttypes.h>

#include "formats.h"

/* Excel for the Mac ends rows in CR, but the lines inside a field in LF. */
static bool rows_end_in_cr(struct bytes sample)
{
	bool quoted = false, cr = false;

	for (size_t i = 0; i < sample.len; i++) {
		quoted ^= sample.data[i] == '"';
		if (!quoted && sample.data[i] == '\n')
			return false;
		cr |= !quoted && sample.data[i] == '\r';
	}
	return cr;
}

/* Excel's way to name the delimiter: a first line such as "sep=;". Zero if there is none. */
static char declared_delimiter(struct bytes sample)
{
	if (!bytes_start_with(sample, "sep=") || sample.len < 6 ||
	    !bytes_contain(bytes_of(CSV_DELIMITERS), sample.data[4]) ||
	    !bytes_contain(bytes_of("\r\n"), sample.data[5]))
		return 0;
	return sample.data[4];
}

static bool start(struct reader *reader)
{
	struct splitter *splitter = &reader->csv.splitter;
	struct source *source = &reader->source;
	struct bytes sample = source_peek(source), line;
	char delimiter = declared_delimiter(sample);

	if (source->line_end == LINE_END_UNKNOWN && rows_end_in_cr(sample))
		source->newline = '\r';
	if (delimiter && !source_next_unchecked(source, &line))
		return false;
	if (reader->options.delimiter)
		delimiter = reader->options.delimiter;

	*splitter = (struct splitter){
		.delimiter = delimiter,
		.trim = reader->options.trim,
		.row = &reader->row,
		.buffer = reader->scratch,
	};
	reader->csv.declared = delimiter;
	return delimiter || csv_find_delimiter(reader, &splitter->delimiter);
}

static bool explain(struct reader *reader, enum split_result result)
{
	struct source *source = &reader->source;

	if (result == SPLIT_TOO_WIDE)
		return source_fail(source, reader->row.line, "more than %d columns", COLUMNS_MAX);
	if (result == SPLIT_BEFORE_QUOTE)
		return source_fail(source, source->line,
				   "a space comes before a field's opening quote; --trim cuts the spaces around fields");
	if (source->line != reader->row.line)
		return source_fail(source, reader->row.line,
				   "a quote opens here, and the one on line %" PRIu64
				   " does not end its field", source->line);
	return source_fail(source, source->line,
			   "text follows a field's closing quote; double the quotes inside a field, name the --delimiter, or --trim spaces");
}

bool csv_next_row(struct reader *reader)
{
	struct splitter *splitter = &reader->csv.splitter;
	struct source *source = &reader->source;
	enum split_result result;
	struct bytes line;
	size_t size = 0;

	if (!splitter->delimiter && !start(reader))
		return false;
	reader->row.line = source->line + 1;
	split_begin_row(splitter);

	for (;;) {
		if (!source_next_unchecked(source, &line))
			return splitter->quoted &&
			       source_fail(source, reader->row.line,
					   "a quote opens here and never closes");
		size += line.len + source->crs + 1;
		if (size > SOURCE_LINE_MAX)
			return source_fail(source, reader->row.line,
					   "the row is longer than 4 MiB; is a closing quote missing?");
		result = split_line(splitter, line);
		if (result != SPLIT_MORE)
			break;
		split_append(splitter, (struct bytes){ line.data + line.len, source->crs });
		split_append(splitter, bytes_of("\n"));
	}
	if (result != SPLIT_ROW)
		return explain(reader, result);
	return !line.len || source_check_line_end(source);
}
