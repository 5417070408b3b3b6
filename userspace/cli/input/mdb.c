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
		reader->mdb.from_lmdb |= bytes_start_with(line, "maxreaders=");
		reader->mdb.named |= bytes_start_with(line, "database=");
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

/*
 * mdb_dump -p writes an unprintable byte as a backslash and two hex digits. Some
 * releases double a real backslash and others, such as 0.9.24, do not, and a dump
 * does not say which wrote it. So whatever could be an escape has two readings.
 */
static bool check_printed(struct source *source, struct bytes text)
{
	for (size_t i = 0; i + 1 < text.len; i++) {
		struct bytes rest = { text.data + i, text.len - i }, digits = { rest.data + 1, 2 };
		char byte;

		if (*rest.data != '\\')
			continue;
		if (rest.data[1] == '\\' || (rest.len > 2 && hex_decode(&byte, digits)))
			return source_fail(source, source->line,
					   "the backslash in %s may start an escape, or be data that LMDB did not escape; run mdb_dump without -p",
					   text_excerpt(rest).text);
	}
	return true;
}

/* The value under which a 64-bit LMDB lists a named database in its main one. */
struct lmdb_database {
	uint32_t key_size;
	uint16_t flags;
	uint16_t depth;
	uint64_t branch_pages;
	uint64_t leaf_pages;
	uint64_t overflow_pages;
	uint64_t entries;
	uint64_t root;		/* all ones if it is empty */
};

/* The flags that mdb_dbi_open() stores, and the depth that a cursor can reach. */
#define LMDB_FLAGS	0x7e
#define LMDB_DEPTH_MAX	32
/* Pages 0 and 1 are the environment's own. */
#define LMDB_ROOT_MIN	2

static bool describes_a_database(struct bytes value)
{
	struct lmdb_database db;

	if (value.len != sizeof(db))
		return false;
	memcpy(&db, value.data, sizeof(db));
	if (db.flags & ~LMDB_FLAGS || db.depth > LMDB_DEPTH_MAX)
		return false;
	if (!db.depth)
		return db.root == UINT64_MAX && !db.leaf_pages && !db.entries;
	return db.root >= LMDB_ROOT_MIN && db.leaf_pages && db.entries &&
	       (db.depth == 1) == !db.branch_pages;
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

	if (reader->mdb.printable) {
		*out = text;
		return check_printed(source, text);
	}
	*out = (struct bytes){ reader->scratch, text.len / 2 };
	if (!hex_decode(reader->scratch, text))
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
	if (reader->mdb.from_lmdb && !reader->mdb.named && describes_a_database(record->value))
		return source_fail(source, source->line - 1,
				   "%s is the name of a database, and its value is LMDB's own; dump one database, with mdb_dump -s NAME",
				   text_excerpt(record->key).text);
	if (reader->options.keys_only)
		record->value.len = 0;
	return true;
}
