// SPDX-License-Identifier: GPL-2.0-only
/* The file readers of `yonder load`, and the escaping of what it prints. */
#include <iconv.h>
#include <kselftest_harness.h>
#include <linux/yonder.h>
#include <sys/mman.h>

#include "input/reader.h"

#define BYTES(literal)	{ literal, sizeof(literal) - 1 }
#define BOM		UTF8_BOM
#define MDB		"VERSION=3\nformat=bytevalue\ntype=btree\nHEADER=END\n"
#define MDB_PRINT	"VERSION=3\nformat=print\nHEADER=END\n"
#define MDB_LMDB	"VERSION=3\nformat=bytevalue\nmaxreaders=126\n"

/* What LMDB 0.9.24 keeps under the name of a database of one record, and of an empty one. */
#define ZERO		"0000000000000000"
#define ONE		"0100000000000000"
#define DATABASE	" 0000000000000100" ZERO ONE ZERO ONE "0400000000000000\n"
#define EMPTY_DATABASE	" " ZERO ZERO ZERO ZERO ZERO "ffffffffffffffff\n"

#define HEADER		.header = HEADER_YES
#define NO_HEADER	.header = HEADER_NO

struct sample {
	struct bytes file;
	/* Each record as "key=value;", escaped; then any "!error". */
	const char *expected;
	struct read_options options;
};

static char *read_all(struct bytes file, const struct read_options *options)
{
	int fd = memfd_create("sample", 0);
	struct reader *reader;
	struct record record;
	size_t len;
	char *text;
	FILE *out = open_memstream(&text, &len);

	if (pwrite(fd, file.data, file.len, 0) != file.len)
		abort();
	reader = reader_open(fd, options);
	while (reader_next(reader, &record)) {
		text_write_escaped(out, record.key, "");
		fputc('=', out);
		text_write_escaped(out, record.value, "");
		fputc(';', out);
	}
	if (reader_error(reader))
		fprintf(out, "!%s", reader_error(reader));
	reader_close(reader);
	close(fd);
	fclose(out);
	return text;
}

/* A message must start as expected, and hold what follows a '*'. */
static bool is_expected(const char *got, const char *expected)
{
	const char *star = strchrnul(expected, '*');

	if (!strchr(expected, '!'))
		return !strcmp(got, expected);
	return !strncmp(got, expected, star - expected) && (!*star || strstr(got, star + 1));
}

static bool reads_as(struct bytes file, const struct read_options *options, const char *expected)
{
	char *got = read_all(file, options);
	bool same = is_expected(got, expected);

	if (!same)
		printf("# %s gave %.300s, not %.300s\n", text_excerpt(file).text, got, expected);
	free(got);
	return same;
}

static size_t count_misread(const struct sample *samples, size_t nr, enum read_format format)
{
	size_t misread = 0;

	for (size_t i = 0; i < nr; i++) {
		struct read_options options = samples[i].options;

		options.format = format;
		misread += !reads_as(samples[i].file, &options, samples[i].expected);
	}
	return misread;
}

TEST(tsv)
{
	static const struct sample samples[] = {
		{ BYTES(""), "" },
		{ BYTES(BOM), "" },
		{ BYTES("a\t1\nb\t2\n"), "a=1;b=2;" },
		{ BYTES("\n\na\t1\n\x20\n\t\n\r\nb\t2\n\n\x1a"), "a=1;b=2;" },
		{ BYTES("a\\t\t\"1\"\t\\n\x20\n b\t\n"), "a\\t=\"1\"\\t\\n ; b=;" },
		{ BYTES("\"a\"\t\"1\"\"\"\n"), "\"a\"=\"1\"\"\";" },
		{ BYTES("word\tcount\na\t1\n"), "word=count;a=1;" },
		{ BYTES("k\tv\na\t1\n"), "a=1;", { HEADER } },
		{ BYTES("a\nb \t2\n"), "a=;b =;", { .keys_only = true } },
		{ BYTES("x\tk\tv\n0\ta\t1\n"), "a=1;", { .key_column = "K", .value_column = "3" } },
		{ BYTES("k\tv\na\nb\t2\n"), "a=;b=2;", { .value_column = "v" } },
		{ BYTES("1\ta\n2\tb\n"), "1=a;2=b;", { .key_column = "1" } },
	};

	EXPECT_EQ(count_misread(samples, ARRAY_SIZE(samples), READ_TSV), 0);
}

TEST(rows_keep_to_their_header)
{
	static const struct sample samples[] = {
		{ BYTES("id\tname\tcity\n1\tAnn\tRome\n3\tSmith\tJ\tBonn\n"),
		  "1=Rome;!line 3: 4 columns, where the header has 3",
		  { .key_column = "id", .value_column = "city" } },
		{ BYTES("id\tv\n1\ta\nid\tv\n2\tb\n"), "1=a;!line 3: it repeats the header",
		  { .header = HEADER_YES } },
		{ BYTES("word\nword\n"), "word=;", { .header = HEADER_YES, .keys_only = true } },
	};

	EXPECT_EQ(count_misread(samples, ARRAY_SIZE(samples), READ_TSV), 0);
}

TEST(line_ends)
{
	static const struct sample samples[] = {
		{ BYTES("a\t1\r\nb\t2\r\n"), "a=1;b=2;" },
		{ BYTES("a\t1\r\n\nb\t2"), "a=1;b=2;" },
		{ BYTES("a\t1\rb\t2\r"), "a=1;b=2;" },
		{ BYTES("a\t1\r2\n"), "a=1\\r2;" },
		{ BYTES("a\t1\nb\t2\r\n"), "a=1;!line 2: it ends in a CR*--line-end" },
		{ BYTES("a\t1\nb\t2\r"), "a=1;!line 2: it ends in a CR*--line-end" },
		{ BYTES("a\t1\r\nb\t2\n"), "a=1;!line 2: it ends in no CR*--line-end" },
		{ BYTES("a\t1\r\r\n"), "!line 1: it ends in 2 CRs*--line-end" },
		{ BYTES("a\t1\nb\t2\r\n"), "a=1;b=2\\r;", { .line_end = LINE_END_LF } },
		{ BYTES("a\t1\r"), "a=1\\r;", { .line_end = LINE_END_LF } },
		{ BYTES("a\t1\nb\t2\r\r\n"), "a=1;b=2;", { .line_end = LINE_END_CRLF } },
		{ BYTES("a\t1\n2\rb\t3"), "a=1\\n2;b=3;", { .line_end = LINE_END_CR } },
	};

	EXPECT_EQ(count_misread(samples, ARRAY_SIZE(samples), READ_TSV), 0);
}

TEST(encodings)
{
	static const struct sample samples[] = {
		{ BYTES(BOM "a\t1\n" BOM "b\t2\n"), "a=1;b=2;" },
		{ BYTES("a\t1\ncaf\xe9\t1\n"), "a=1;!line 2: not valid UTF-8*--encoding bytes" },
		{ BYTES("a\t\xc3"), "!line 1: not valid UTF-8" },
		{ BYTES("a\t1\nb\t\xf4\x90\x80\x80"), "a=1;!line 2: not valid UTF-8" },
		{ BYTES("a\t\xf8\x88\x80\x80\x80\nb\t1\n"), "!line 1: not valid UTF-8" },
		{ BYTES("a\t\xf4\x8f\xbf\xbf"), "a=\xf4\x8f\xbf\xbf;" },
		{ BYTES("\x1f\x8b\x08\0"), "!line 1: not valid UTF-8" },
		{ BYTES("\0k\0\t\0v\0\n"), "!line 1: a NUL byte*--encoding" },
		{ BYTES("\0k\0\t\0v\0\n"), "k=v;", { .encoding = "UTF-16BE" } },
		{ BYTES("caf\xe9\t1\n"), "caf\xc3\xa9=1;", { .encoding = "windows-1252" } },
		{ BYTES("a\tbe"), "a=be;", { .encoding = "windows-1258" } },
		{ BYTES("\xff\xfe\t\0\n"), "\\xff\\xfe=\\x00;", { .encoding = "bytes" } },
		{ BYTES(BOM "a\t1\n"), BOM "a=1;", { .encoding = "bytes" } },
		{ BYTES("\xff\xfek\0\t\0v\0\n\0\0\xdc\n\0"), "k=v;!line 2: not valid UTF-16LE" },
		{ BYTES("\xff\xfek\0\t\0v"), "!line 1: not valid UTF-16LE" },
		{ BYTES("a\t1\n"), "!no encoding is called 'runic'", { .encoding = "runic" } },
	};

	EXPECT_EQ(count_misread(samples, ARRAY_SIZE(samples), READ_TSV), 0);
}

TEST(tsv_in_doubt)
{
	static const struct sample samples[] = {
		{ BYTES("a,1\nb,2\n"), "!line 1: *--format csv" },
		{ BYTES("\na;1\nb;2\n"), "!line 2: *--format csv" },
		{ BYTES("k,v\na,1\n"), "!line 1: *--format csv", { HEADER } },
		{ BYTES("a\nb\n"), "!line 1: *--keys-only" },
		{ BYTES(MDB "DATA=END\n"), "!line 1: *--format mdb" },
		{ BYTES("Prices, 2024\n\na\t1\n"), "!line 1: *--skip 1" },
		{ BYTES("Prices\na\t1\n"), "a=1;", { .skip = 1 } },
		{ BYTES("Prices\nk\tv\na\t1\n"), "!line 1: *--skip 1", { HEADER } },
		{ BYTES("Prices\t\nk\tv\na\t1\n"), "!line 1: *--skip 1", { HEADER } },
		{ BYTES("Prices\nk\tv\na\t1\n"), "a=1;", { HEADER, .skip = 1 } },
		{ BYTES("a\t1\n\n\033[2J\n"), "a=1;!line 3: no tab in '\\x1b[2J'" },
		{ BYTES("a\t\"1\n2\"\n"), "a=\"1;!line 2: no tab*--format csv" },
		{ BYTES("a\t1\n\t2\n"), "a=1;!line 2: the key is empty" },
	};

	EXPECT_EQ(count_misread(samples, ARRAY_SIZE(samples), READ_TSV), 0);
}

TEST(csv_fields)
{
	static const struct sample samples[] = {
		{ BYTES("a,1\nb, 2 "), "a=1;b= 2 ;", { NO_HEADER } },
		{ BYTES(" a , 1\nb, 2\n"), " a = 1;b= 2;", { NO_HEADER } },
		{ BYTES(" a , 1\nb, \"2, \"\x20\n"), "a=1;b=2, ;", { NO_HEADER, .trim = true } },
		{ BYTES("a, 1\nb, \"2\"\n"), "a= 1;!line 2: a space*--trim", { NO_HEADER } },
		{ BYTES("1,27\" monitor\n2,x\n"), "1=27\" monitor;2=x;", { NO_HEADER } },
		{ BYTES("a,1,,\n,,,\n\nb,,,\n"), "a=1;b=;", { NO_HEADER } },
		{ BYTES("a,\"x\n\n\"\"y\"\"\"\nb,2\n"), "a=x\\n\\n\"y\";b=2;", { NO_HEADER } },
		{ BYTES(BOM "a,\"x\r\ny\"\r\nb,\"z\r\n\""), "a=x\\r\\ny;b=z\\r\\n;",
		  { NO_HEADER } },
		{ BYTES("a,\"x\r\ny\"\r\n"), "a=x\\r\\ny;", { NO_HEADER, .encoding = "bytes" } },
		{ BYTES("a,\"x\ny\"\r\nb,\"z\r\"\r\n"), "a=x\\ny;b=z\\r;", { NO_HEADER } },
		{ BYTES("a,\"x\ny\"\rb,2\r"), "a=x\\ny;b=2;", { NO_HEADER } },
		{ BYTES("a,\"x\r\ny\"\n"), "a=x\\r\\ny;", { NO_HEADER } },
		{ BYTES("a,1\nb,2\r\n"), "a=1;!line 2: *--line-end", { NO_HEADER } },
		{ BYTES("a,1\nb,\"2\nc,3\n"), "a=1;!line 2: *never closes", { NO_HEADER } },
		{ BYTES("a,\"1\nb,\"2\"\n"), "!line 1: a quote opens here*line 2", { NO_HEADER } },
		{ BYTES("a,\"5\" disk\n"), "!line 1: text follows", { NO_HEADER } },
	};

	EXPECT_EQ(count_misread(samples, ARRAY_SIZE(samples), READ_CSV), 0);
}

TEST(csv_delimiters)
{
	static const struct sample samples[] = {
		{ BYTES("a;1,5\nb;2\n"), "a=1,5;b=2;", { NO_HEADER } },
		{ BYTES("\"a;x\",1\n\"b;y\",2\n"), "a;x=1;b;y=2;", { NO_HEADER } },
		{ BYTES("a,\"1;2\"\nb,\"3;4\"\n"), "a=1;2;b=3;4;", { NO_HEADER } },
		{ BYTES("a\t1\nb\t2,5\n"), "a=1;b=2,5;", { NO_HEADER } },
		{ BYTES("sep=;\r\na;1,5\r\n"), "a=1,5;", { NO_HEADER } },
		{ BYTES("a;1,5\n"), "a=1,5;", { NO_HEADER, .delimiter = ';' } },
		{ BYTES("k;v, net\na;1\n"), "a=1;", { .key_column = "k" } },
		{ BYTES("a;1,5\nb;2,5\n"), "!line 1: *--delimiter ';'", { NO_HEADER } },
		{ BYTES("pear|2,25\n"), "!line 1: *',' or --delimiter '|'", { NO_HEADER } },
		{ BYTES("pear\t2,25\n"), "!line 1: *--delimiter tab", { NO_HEADER } },
		{ BYTES("pear|2;25\n"), "!line 1: two delimiters", { NO_HEADER } },
		{ BYTES("a|b\nc\n"), "a|b=;c=;", { NO_HEADER, .keys_only = true } },
		{ BYTES("a|1\nb|2\n"), "a=;b=;", { NO_HEADER, .keys_only = true } },
		{ BYTES("a,b\nc\n"), "a=;!line 2: *--delimiter", { NO_HEADER, .keys_only = true } },
		{ BYTES("c\na,b\n"), "c=;!line 2: 2 columns", { NO_HEADER, .keys_only = true } },
		{ BYTES("a,b\nc\n"), "a=;c=;", { NO_HEADER, .keys_only = true, .delimiter = ',' } },
		{ BYTES("a,\"x\ny\"\nb,2,5\n"), "a=x\\ny;!line 3: 3 columns*quote", { NO_HEADER } },
		{ BYTES("a\t1\nb\t2\t5\n"), "a=1;!line 2: 3 columns*holds '\\t'", { NO_HEADER } },
		{ BYTES("a;1\nb\n"), "a=1;!line 2: only one column", { NO_HEADER } },
	};

	EXPECT_EQ(count_misread(samples, ARRAY_SIZE(samples), READ_CSV), 0);
}

TEST(csv_headers)
{
	static const struct sample samples[] = {
		{ BYTES("name,city\nada,London\n"), "!line 1: *--no-header or --header" },
		{ BYTES("name,city\nada,London\n"), "ada=London;", { HEADER } },
		{ BYTES("key,value\na,1\n"), "key=value;a=1;", { NO_HEADER } },
		{ BYTES("1,a\n"), "!line 1: *--no-header or --header", { .key_column = "1" } },
		{ BYTES("# by hand, 2024\nk,v\na,1\n"), "!line 1: *--skip 1", { HEADER } },
		{ BYTES("# by hand, 2024\nk,v\na,1\n"), "a=1;", { HEADER, .skip = 1 } },
		{ BYTES("#k,v\na,1\n"), "a=1;", { .key_column = "#k" } },
		{ BYTES(",v\na,1\n"), "a=1;", { HEADER } },
		{ BYTES("Prices\na,1\n"), "!line 1: *--skip 1", { NO_HEADER } },
		{ BYTES("Prices\nk,v\n"), "!line 1: *--skip 1", { HEADER } },
		{ BYTES("Prices,\nk,v\n"), "!line 1: *--skip 1", { HEADER } },
		{ BYTES("Prices\nk,v\n"), "!line 1: *--skip 1", { .key_column = "k" } },
	};

	EXPECT_EQ(count_misread(samples, ARRAY_SIZE(samples), READ_CSV), 0);
}

TEST(csv_columns)
{
	static const struct sample samples[] = {
		{ BYTES("v,x,k\n1,2,a\n"), "a=1;", { .key_column = "k", .value_column = "v" } },
		{ BYTES("1,a\n"), "a=1;", { NO_HEADER, .key_column = "2" } },
		{ BYTES("1,a\n"), "a=1;", { NO_HEADER, .value_column = "1" } },
		{ BYTES("1,a,2\n"), "a=;", { NO_HEADER, .key_column = "2", .keys_only = true } },
		{ BYTES("k,2019,2020\na,1,2\n"), "a=2;", { .value_column = "2020" } },
		{ BYTES("k,3,2\na,x,y\n"), "a=y;", { HEADER, .value_column = "2" } },
		{ BYTES("k;x;v\na\nb;1\nc;1;2\n"), "a=;b=;c=2;", { .value_column = "v" } },
		{ BYTES("k,v\na\n"), "!line 2: only one column*--value-column", { HEADER } },
		{ BYTES("v,k\n1\n"), "!line 2: only one column", { .key_column = "k" } },
		{ BYTES("a,1,x\n"), "!line 1: 3 columns*--value-column", { NO_HEADER } },
		{ BYTES("k,k\n"), "!line 1: 2 columns are called", { .key_column = "k" } },
		{ BYTES("a,1\n"), "!line 1: only 2 columns", { NO_HEADER, .value_column = "3" } },
		{ BYTES("k,v\na,1\n"), "!line 1: only 2 columns", { HEADER, .value_column = "3" } },
		{ BYTES("a,1\n"), "!columns are numbered", { NO_HEADER, .value_column = "0" } },
	};

	EXPECT_EQ(count_misread(samples, ARRAY_SIZE(samples), READ_CSV), 0);
}

TEST(mdb)
{
	static const struct sample samples[] = {
		{ BYTES(MDB "DATA=END\n"), "" },
		{ BYTES(MDB " 000a\n fF\n 61\n\x20\nDATA=END"), "\\x00\\n=\\xff;a=;" },
		{ BYTES(MDB " 61\r\n 62\nDATA=END\r\n"), "a=b;" },
		{ BYTES(""), "!the dump ends" },
		{ BYTES("a\t1\n"), "!line 1: *--format" },
		{ BYTES("VERSION=3\ndupsort=1\n"), "!line 2: *several values" },
		{ BYTES(MDB " 61\n 62\n"), "a=b;!line 6: *cut short" },
		{ BYTES(MDB " 61\n 62"), "!line 6: *cut short" },
		{ BYTES(MDB " 61\nDATA=END\n"), "!line 6: *a value should be" },
		{ BYTES(MDB " 61\n 6g\n"), "!line 6: *hex digits" },
		{ BYTES(MDB "DATA=END\n" MDB), "!line 6: *mdb_dump -s" },
		{ BYTES(MDB_PRINT " a b\n C:\\temp\\\nDATA=END\n"), "a b=C:\\temp\\;" },
		{ BYTES(MDB_PRINT " a\n C:\\data\n"), "!line 5: the backslash*without -p" },
		{ BYTES(MDB_PRINT " \\\\host\n"), "!line 4: the backslash*without -p" },
		{ BYTES(MDB_LMDB "HEADER=END\n 61\n" DATABASE), "!line 5: 'a'*mdb_dump -s" },
		{ BYTES(MDB_LMDB "HEADER=END\n 61\n" EMPTY_DATABASE), "!line 5: 'a'*mdb_dump -s" },

		/* The same bytes are data in a named database, and in what "yonder dump" wrote. */
		{ BYTES(MDB_LMDB "database=x\nHEADER=END\n 61\n" DATABASE "DATA=END\n"), "a=;",
		  { .keys_only = true } },
		{ BYTES(MDB " 61\n" DATABASE "DATA=END\n"), "a=;", { .keys_only = true } },
		{ BYTES(MDB_LMDB "HEADER=END\n 61\n " ZERO ZERO ZERO ZERO ZERO ZERO "\nDATA=END\n"),
		  "a=;", { .keys_only = true } },
	};

	EXPECT_EQ(count_misread(samples, ARRAY_SIZE(samples), READ_MDB), 0);
}

static struct bytes draw_bytes(char *buffer, size_t least, unsigned int *seed)
{
	static const char *const pieces[] = { "a", "b", " ", "\t", "\n", "\r", "\"", "\x1a", BOM };
	char *end = buffer;

	for (size_t left = least + rand_r(seed) % 3; left; left--)
		end = stpcpy(end, pieces[rand_r(seed) % ARRAY_SIZE(pieces)]);
	return (struct bytes){ buffer, end - buffer };
}

TEST(a_line_reads_back_unless_it_has_an_obstacle)
{
	unsigned int seed = 1, clear = 0;

	for (int round = 0; round < 600; round++) {
		const struct read_options options = { READ_TSV, .keys_only = round % 3 == 0 };
		char key_buffer[16], value_buffer[16] = "", line[40], expected[400];
		struct bytes key = draw_bytes(key_buffer, 1, &seed), value = { value_buffer };
		FILE *out = fmemopen(expected, sizeof(expected), "w");
		char *got;

		if (!options.keys_only)
			value = draw_bytes(value_buffer, 0, &seed);
		snprintf(line, sizeof(line), "%s%s%s\n", key.data, options.keys_only ? "" : "\t",
			 value.data);
		text_write_escaped(out, key, "");
		fputc('=', out);
		text_write_escaped(out, value, "");
		fputc(';', out);
		fclose(out);

		got = read_all(bytes_of(line), &options);
		clear += !strcmp(got, expected);
		EXPECT_EQ(!strcmp(got, expected),
			  !tsv_obstacle(key, options.keys_only ? NULL : &value))
			TH_LOG("%s was read as %s", expected, got);
		free(got);
	}
	EXPECT_GT(clear, 100);
}

TEST(keys)
{
	static const struct sample plain = { BYTES(BOM "a\tb\r\n\nc"), "a\\tb=;c=;" };
	static const struct sample hex = { BYTES("00ff\n6\n"), "\\x00\\xff=;!line 2: *hex digits" };

	EXPECT_EQ(count_misread(&plain, 1, READ_KEYS), 0);
	EXPECT_EQ(count_misread(&hex, 1, READ_HEX_KEYS), 0);
}

static struct bytes convert(const char *encoding, struct bytes text)
{
	iconv_t converter = iconv_open(encoding, "UTF-8");
	size_t size = 4 * text.len + 4, room = size;
	char *data = malloc(size), *out = data;

	iconv(converter, (char **)&text.data, &text.len, &out, &room);
	iconv_close(converter);
	return (struct bytes){ data, size - room };
}

/* Long enough that pairs of surrogates, and CR LF, straddle the chunks that are read. */
TEST(wide_encodings)
{
	static const char *const encodings[] = { "UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE" };
	const struct read_options options = { READ_TSV };
	char *text, *expected;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	fputs(BOM, out);
	for (int i = 0; i < 30000; i++)
		fprintf(out, "\xc3\xa9%d\t\xf0\x9f\x8c\x8d\xe4\xb8\x8b\r\n", i);
	fclose(out);
	expected = read_all(bytes_of(text), &options);
	EXPECT_NE(strstr(expected, ";\303\25129999=\xf0\x9f\x8c\x8d\xe4\xb8\x8b;"), NULL);

	for (size_t i = 0; i < ARRAY_SIZE(encodings); i++) {
		struct bytes file = convert(encodings[i], bytes_of(text));

		EXPECT_TRUE(reads_as(file, &options, expected));
		free((void *)file.data);
	}
	free(expected);
	free(text);
}

static bool sizes_give(enum read_format format, size_t key_len, size_t value_len, const char *error)
{
	const struct read_options options = { format, NO_HEADER };
	size_t len = key_len + 1 + value_len;
	char *file = memset(malloc(len), '7', len), *got;
	bool expected;

	file[key_len] = format == READ_CSV ? ',' : '\t';
	got = read_all((struct bytes){ file, len }, &options);
	expected = error ? is_expected(got, error) : *got != '!' && strlen(got) == len + 1;
	free(got);
	free(file);
	return expected;
}

TEST(limits)
{
	for (enum read_format format = READ_TSV; format <= READ_CSV; format++) {
		EXPECT_TRUE(sizes_give(format, YONDER_KEY_MAX, YONDER_VALUE_MAX, NULL));
		EXPECT_TRUE(sizes_give(format, YONDER_KEY_MAX + 1, 1, "!line 1: *limit is 512"));
		EXPECT_TRUE(sizes_give(format, 1, YONDER_VALUE_MAX + 1, "!line 1: *1 MiB"));
		EXPECT_TRUE(sizes_give(format, 1, 9 << 20, "!line 1: longer than 4 MiB"));
	}
}

/* The sanitizers watch. Whatever comes out must be fit for a terminal. */
TEST(jumbles)
{
	static const struct bytes pieces[] = {
		BYTES("a"), BYTES("61"), BYTES(" "), BYTES("\t"), BYTES(","), BYTES(";"),
		BYTES("\""), BYTES("\\"), BYTES("\n"), BYTES("\r"), BYTES("\0"), BYTES("\033"),
		BYTES(BOM), BYTES("\xff\xfe"), BYTES("sep=;"), BYTES("DATA=END"), BYTES(MDB),
		BYTES(MDB_PRINT),
	};
	unsigned int seed = 1;

	for (int round = 0; round < 500; round++) {
		struct read_options options = { rand_r(&seed) % (READ_HEX_KEYS + 1) };
		char file[32 * sizeof(MDB)], *end = file, *got;

		options.header = rand_r(&seed) % (HEADER_NO + 1);
		options.trim = rand_r(&seed) % 4 == 0;
		options.key_column = rand_r(&seed) % 4 ? NULL : "2";
		for (int left = rand_r(&seed) % 32; left; left--) {
			const struct bytes *piece = &pieces[rand_r(&seed) % ARRAY_SIZE(pieces)];

			end = mempcpy(end, piece->data, piece->len);
		}
		got = read_all((struct bytes){ file, end - file }, &options);
		ASSERT_TRUE(text_suits_json(bytes_of(got)) && !strpbrk(got, "\033\r\n"));
		free(got);
	}
}

static bool escapes_to(struct bytes bytes, const char *expected)
{
	return !strcmp(text_excerpt(bytes).text, expected);
}

TEST(escaping)
{
	EXPECT_TRUE(escapes_to(bytes_of("\xc3\xa9\xf0\x9f\x8c\x8d"), "'\xc3\xa9\xf0\x9f\x8c\x8d'"));
	EXPECT_TRUE(escapes_to(bytes_of("\033]0;\a\x7f"), "'\\x1b]0;\\x07\\x7f'"));
	EXPECT_TRUE(escapes_to(bytes_of("\x9b\xc2\x9b"), "'\\x9b\\xc2\\x9b'"));
	EXPECT_TRUE(escapes_to(bytes_of("\xc0\x9b\xed\xa0\x80"), "'\\xc0\\x9b\\xed\\xa0\\x80'"));
	EXPECT_TRUE(escapes_to(bytes_of("\xf4\x90\x80\x80"), "'\\xf4\\x90\\x80\\x80'"));
	EXPECT_TRUE(text_suits_json(bytes_of("\xef\xbf\xbd\xf4\x8f\xbf\xbf")));
	EXPECT_TRUE(text_suits_json(bytes_of("\033\"\xc3\xa9")));
	EXPECT_FALSE(text_suits_json(bytes_of("\xc2\x9b")));
	EXPECT_FALSE(text_suits_json(bytes_of("\xc3")));
}

static int64_t size_of(const char *text)
{
	uint64_t size;

	return text_parse_size(text, &size) ? (int64_t)size : -1;
}

TEST(sizes)
{
	EXPECT_EQ(size_of("4096"), 4096);
	EXPECT_EQ(size_of("64M"), 64 << 20);
	EXPECT_EQ(size_of("64mb"), 64 << 20);
	EXPECT_EQ(size_of("64MiB"), 64 << 20);
	EXPECT_EQ(size_of("1.5G"), 3 << 29);
	EXPECT_EQ(size_of("1.5"), -1);
	EXPECT_EQ(size_of("-1"), -1);
	EXPECT_EQ(size_of("1e3"), -1);
	EXPECT_EQ(size_of("M"), -1);
	EXPECT_EQ(size_of("99999999T"), -1);
	EXPECT_TRUE(!strcmp(text_size(1023).text, "1023 B"));
	EXPECT_TRUE(!strcmp(text_size((1 << 20) - 1).text, "1.0 MiB"));
	EXPECT_TRUE(!strcmp(text_size(UINT64_MAX).text, "16.0 EiB"));
}

TEST_HARNESS_MAIN
