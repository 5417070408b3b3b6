// SPDX-License-Identifier: GPL-2.0-only
#include <stdlib.h>

#include "formats.h"

struct reader *reader_open(int fd, const struct read_options *options)
{
	struct reader *reader = calloc(1, sizeof(*reader));
	struct bytes line;

	if (!reader)
		return NULL;
	reader->options = *options;
	reader->scratch = malloc(SOURCE_TEXT_SIZE);
	if (!reader->scratch) {
		free(reader);
		return NULL;
	}

	reader->done = !source_open(&reader->source, fd, options);
	/* These spell a CR in hex, so one in the file can only be part of a line end. */
	if (options->format == READ_MDB || options->format == READ_HEX_KEYS)
		reader->source.line_end = LINE_END_CRLF;
	while (!reader->done && reader->source.line < options->skip)
		reader->done = !source_next_unchecked(&reader->source, &line);
	return reader;
}

void reader_close(struct reader *reader)
{
	source_close(&reader->source);
	free(reader->scratch);
	free(reader);
}

bool check_key_length(struct source *source, uint64_t line, size_t len)
{
	if (!len)
		return source_fail(source, line, "the key is empty; a key has 1 to %d bytes",
				   YONDER_KEY_MAX);
	if (len > YONDER_KEY_MAX)
		return source_fail(source, line, "the key has %zu bytes; the limit is %d", len,
				   YONDER_KEY_MAX);
	return true;
}

static bool check_record(struct reader *reader, const struct record *record)
{
	struct source *source = &reader->source;

	if (record->value.len > YONDER_VALUE_MAX)
		return source_fail(source, record->line,
				   "the value has %zu bytes; the limit is %d (1 MiB)",
				   record->value.len, YONDER_VALUE_MAX);
	return check_key_length(source, record->line, record->key.len);
}

static bool key_next(struct reader *reader, struct record *record)
{
	struct source *source = &reader->source;

	do {
		if (!source_next(source, &record->key))
			return false;
	} while (is_blank(record->key));
	record->value = bytes_of("");
	record->line = source->line;
	if (reader->options.format == READ_KEYS)
		return true;
	if (!hex_decode(reader->scratch, record->key))
		return source_fail(source, source->line, "%s is not pairs of hex digits",
				   text_excerpt(record->key).text);
	record->key = (struct bytes){ reader->scratch, record->key.len / 2 };
	return true;
}

static bool format_next(struct reader *reader, struct record *record)
{
	switch (reader->options.format) {
	case READ_KEYS:
	case READ_HEX_KEYS:
		return key_next(reader, record);
	case READ_MDB:
		return mdb_next(reader, record);
	default:
		return table_next(reader, record);
	}
}

bool reader_next(struct reader *reader, struct record *record)
{
	reader->done = reader->done || !format_next(reader, record) ||
		       !check_record(reader, record);
	return !reader->done;
}

const char *reader_error(const struct reader *reader)
{
	return *reader->source.error ? reader->source.error : NULL;
}

uint64_t reader_bytes_read(const struct reader *reader)
{
	return reader->source.bytes_read;
}

const char *tsv_obstacle(struct bytes key, const struct bytes *value)
{
	struct bytes last = value ? *value : key;

	if (bytes_contain(key, '\t') || bytes_contain(key, '\n'))
		return "its key holds a tab or a newline";
	if (bytes_start_with(key, UTF8_BOM))
		return "its key starts with a byte-order mark";
	if (bytes_contain(last, '\n'))
		return "its value holds a newline";
	if (last.len && last.data[last.len - 1] == '\r')
		return "it ends in a CR";
	if (is_blank(key) && is_blank(last))
		return "it makes a blank line";
	return NULL;
}
