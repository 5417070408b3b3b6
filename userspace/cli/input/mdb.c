// SPDX-License-Identifier: GPL-2.0-only
/* The text that LMDB's mdb_dump writes: a header, then a line for each key and each value. */
#include "formats.h"

/* Like source_next(), but the end of the file is an error. */
static bool expect_line(struct source *source, struct bytes *line, const char *marker)
{
	do {
		if (!source_next(source, line))
			return source_fail(source, source->line,
					   "the dump ends before %s; it was cut short", marker);
	} while (!line->len);
	return true;
}

static bool read_header(struct reader *reader)
{
	struct source *source = &reader->source;
	struct bytes line;

	if (!expect_line(source, &line, "VERSION=3"))
		return false;
	if (!bytes_are(line, "VERSION=3"))
		return source_fail(source, source->line,
				   "%s, where a dump has VERSION=3; is --format right?",
				   text_excerpt(line).text);

	while (expect_line(source, &line, "HEADER=END")) {
		if (bytes_are(line, "HEADER=END"))
			return true;
		if (bytes_are(line, "dupsort=1") || bytes_are(line, "duplicates=1"))
			return source_fail(source, source->line,
					   "this database has several values for a key, and an index keeps one");
		if (bytes_are(line, "format=print"))
			reader->mdb.printable = true;
		else if (!bytes_contain(line, '=') || (bytes_start_with(line, "format=") &&
						       !bytes_are(line, "format=bytevalue")))
			return source_fail(source, source->line,
					   "%s is no header that mdb_dump writes",
					   text_excerpt(line).text);
	}
	return false;
}

static bool unescape(char *out, struct bytes text, size_t *len)
{
	*len = 0;
	for (size_t i = 0; i < text.len; i++, (*len)++) {
		out[*len] = text.data[i];
		if (text.data[i] != '\\')
			continue;
		if (i + 1 < text.len && text.data[i + 1] == '\\')
			i++;
		else if (i + 2 < text.len &&
			 hex_decode(out + *len, (struct bytes){ text.data + i + 1, 2 }))
			i += 2;
		else
			return false;
	}
	return true;
}

static bool decode(struct reader *reader, struct bytes line, struct bytes *out)
{
	struct bytes text = { line.data + 1, line.len - 1 };
	struct source *source = &reader->source;

	if (line.data[0] != ' ')
		return source_fail(source, source->line, "%s, where a key or a value should be",
				   text_excerpt(line).text);
	/* Half a value would look like a whole one. */
	if (source->unterminated)
		return source_fail(source, source->line,
				   "the dump ends before DATA=END; it was cut short");

	*out = (struct bytes){ reader->scratch, text.len / 2 };
	if (reader->mdb.printable && !unescape(reader->scratch, text, &out->len))
		return source_fail(source, source->line,
				   "a backslash that escapes nothing; run mdb_dump without -p");
	if (!reader->mdb.printable && !hex_decode(reader->scratch, text))
		return source_fail(source, source->line, "%s is not pairs of hex digits",
				   text_excerpt(text).text);
	return true;
}

static void expect_end(struct source *source)
{
	struct bytes line;

	while (source_next(source, &line))
		if (!is_blank(line))
			source_error(source, source->line,
				     "more follows DATA=END; dump one database, with mdb_dump -s NAME");
}

bool mdb_next(struct reader *reader, struct record *record)
{
	struct source *source = &reader->source;
	struct bytes line, key;

	if (!reader->mdb.in_data && !read_header(reader))
		return false;
	reader->mdb.in_data = true;

	if (!expect_line(source, &line, "DATA=END"))
		return false;
	if (bytes_are(line, "DATA=END")) {
		expect_end(source);
		return false;
	}
	if (!decode(reader, line, &key) || !check_key_length(source, source->line, key.len))
		return false;
	record->key = (struct bytes){ memcpy(reader->mdb.key, key.data, key.len), key.len };

	if (!expect_line(source, &line, "DATA=END") || !decode(reader, line, &record->value))
		return false;
	record->line = source->line;
	if (reader->options.keys_only)
		record->value.len = 0;
	return true;
}
