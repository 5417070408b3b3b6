// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which delimiter fits a CSV file. One fits if it splits the first row, into
 * fields that include the chosen names, and gives the other rows the same shape.
 */
#include "formats.h"

#define TRIAL_ROWS 1000

/* A trial's outcome, from worst to best. */
enum fit {
	FIT_NONE,
	FIT_WITH_BARE_QUOTES,	/* as a delimiter does that occurs only inside quoted fields */
	FIT_CLEAN,
};

struct trial {
	char delimiter;
	enum fit fit;
	size_t rows;		/* that fitted */
};

/* Splits the next row off @sample. SPLIT_MORE says that no whole one is left. */
static enum split_result split_sample(const struct source *source, struct splitter *splitter,
				      struct bytes *sample)
{
	enum split_result result = SPLIT_MORE;

	split_begin_row(splitter);
	while (result == SPLIT_MORE && sample->len) {
		const char *end = memchr(sample->data, source->newline, sample->len);
		struct bytes line = *sample;

		if (end)
			line.len = end - line.data;
		sample->data += line.len + !!end;
		sample->len -= line.len + !!end;
		line.len -= source_count_crs(source, line);
		result = split_line(splitter, line);
	}
	return result;
}

static bool lacks_name(const struct row *first, const char *choice)
{
	size_t column;

	return choice && !is_column_number(choice) && !row_find_name(first, choice, &column);
}

static struct trial try_delimiter(struct reader *reader, struct bytes sample, char delimiter)
{
	const struct read_options *options = &reader->options;
	struct splitter splitter = reader->csv.splitter;
	struct trial trial = { delimiter };
	const struct row *row = splitter.row;
	struct shape shape = {};

	splitter.delimiter = delimiter;
	while (trial.rows < TRIAL_ROWS) {
		enum split_result result = split_sample(&reader->source, &splitter, &sample);

		if (result == SPLIT_MORE)
			break;
		if (result != SPLIT_ROW)
			return trial;
		if (!row_width(row))
			continue;
		if (!trial.rows) {
			if (row->nr < 2 || lacks_name(row, options->key_column) ||
			    lacks_name(row, options->value_column))
				return trial;
			shape = row_shape(row, options);
		}
		if (!row_fits(row, shape))
			return trial;
		trial.rows++;
	}
	if (trial.rows)
		trial.fit = splitter.saw_bare_quote ? FIT_WITH_BARE_QUOTES : FIT_CLEAN;
	return trial;
}

/* As --delimiter takes it. */
static struct phrase delimiter_name(char delimiter)
{
	return delimiter == '\t' ? (struct phrase){ "tab" } :
				   text_excerpt((struct bytes){ &delimiter, 1 });
}

bool csv_find_delimiter(struct reader *reader, char *delimiter)
{
	const struct read_options *options = &reader->options;
	struct bytes sample = source_peek(&reader->source);
	struct trial comma = try_delimiter(reader, sample, ','), best = comma;
	char rival = 0;

	for (const char *candidate = &CSV_DELIMITERS[1]; *candidate; candidate++) {
		struct trial trial = try_delimiter(reader, sample, *candidate);

		if (trial.fit && trial.fit == best.fit) {
			rival = *candidate;
		} else if (trial.fit > best.fit || (!best.fit && trial.rows > best.rows)) {
			best = trial;
			rival = 0;
		}
	}
	if (rival)
		return source_fail(&reader->source, reader->source.line + 1,
				   "two delimiters fit every row; choose with --delimiter %s or --delimiter %s",
				   delimiter_name(best.delimiter).text, delimiter_name(rival).text);

	/* A list of keys needs no delimiter. As RFC 4180 has it, its commas are then quoted. */
	if (!best.fit && !comma.rows && options->keys_only && options->header == HEADER_NO)
		best = comma;
	*delimiter = best.delimiter;
	return true;
}
