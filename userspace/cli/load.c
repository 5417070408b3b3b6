// SPDX-License-Identifier: GPL-2.0-only
/* yonder load and yonder dump */
#include <inttypes.h>

#include "feed.h"
#include "input/row.h"

#define LMDB_KEY_MAX 511

static const struct record *put_records(struct feed *feed, const struct record *records, size_t nr)
{
	static struct yonder_op ops[FEED_SORTED_BATCH];
	const struct record *failed = NULL;
	int err;

	for (size_t i = 0; i < nr; i++)
		yonder_prep_put(&ops[i], records[i].key.data, records[i].key.len,
				records[i].value.data, records[i].value.len);
	err = yonder_load(feed->index, ops, nr);
	for (size_t i = 0; i < nr; i++) {
		feed->count += ops[i].status ? 0 : 1 + records[i].repeats;
		if (!failed && ops[i].status)
			failed = &records[i];
	}
	if (err && !failed)
		return records;
	return failed;
}

static char parse_delimiter(const struct args *args)
{
	const char *text = arg_string(args, "delimiter");

	if (!text)
		return 0;
	if (!strcmp(text, "tab") || !strcmp(text, "\\t"))
		return '\t';
	if (strlen(text) != 1 || strchr("\"\r\n", *text))
		usage_error(args, "--delimiter takes one character, such as ';', or 'tab'");
	return *text;
}

static enum header parse_header(const struct args *args)
{
	static const char *const columns[] = { "key-column", "value-column" };

	if (!arg_flag(args, "no-header"))
		return arg_flag(args, "header") ? HEADER_YES : HEADER_UNKNOWN;
	if (arg_flag(args, "header"))
		usage_error(args, "--header and --no-header contradict each other");
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		if (arg_flag(args, columns[i]) && !is_column_number(arg_string(args, columns[i])))
			usage_error(args, "with --no-header, --%s takes a number", columns[i]);
	return HEADER_NO;
}

static struct read_options parse_read_options(const struct args *args)
{
	struct read_options options = {
		.header = parse_header(args),
		.line_end = feed_line_end(args),
		.keys_only = arg_flag(args, "keys-only"),
		.trim = arg_flag(args, "trim"),
		.delimiter = parse_delimiter(args),
		.skip = arg_number(args, "skip", 0, UINT32_MAX, 0),
		.encoding = arg_string(args, "encoding"),
		.key_column = arg_string(args, "key-column"),
		.value_column = arg_string(args, "value-column"),
	};

	options.format = arg_choice(args, "format", options.delimiter ? READ_CSV : READ_TSV);
	if (options.delimiter && options.format != READ_CSV)
		usage_error(args, "--delimiter goes only with --format csv");
	if (options.trim && options.format != READ_CSV)
		usage_error(args, "--trim goes only with --format csv");
	if (options.format == READ_MDB &&
	    (options.header == HEADER_YES || options.key_column || options.value_column))
		usage_error(args, "an LMDB dump has no header row and no columns to choose");
	if (options.keys_only && options.value_column)
		usage_error(args, "--keys-only and --value-column contradict each other");
	return options;
}

static int load(const struct args *args)
{
	struct feed feed = {
		.path = args->operand[1],
		.options = parse_read_options(args),
		.sort = true,
		.doing = "loading",
		.done = "records went in",
		.act = put_records,
	};

	feed.index = must(yonder_open(args->operand[0], YONDER_OPEN_WRITE));
	feed_run(&feed);
	must(yonder_close(feed.index));
	printf("loaded %" PRIu64 " record%s\n", feed.count, feed.count == 1 ? "" : "s");
	return EXIT_DONE;
}

static void print_dump_line(const void *data, size_t len)
{
	putchar_unlocked(' ');
	output_hex((struct bytes){ data, len });
	putchar_unlocked('\n');
}

/* mdb_load never grows its map, but the file is sparse, so too much costs nothing. */
static uint64_t lmdb_map_size(const char *name)
{
	struct yonder_object_info info;

	must(yonder_object_stat(name, YONDER_KIND_INDEX, &info));
	return ((info.remote_bytes >> 20) * 16 + 256) << 20;
}

static int dump(const struct args *args)
{
	int fd = must(yonder_open(args->operand[0], 0));
	uint64_t map_size = lmdb_map_size(args->operand[0]);
	struct yonder_iter *iter;
	struct yonder_item item;
	bool too_long = false;

	must(yonder_iter_open(fd, NULL, &iter));
	printf("VERSION=3\nformat=bytevalue\ntype=btree\nmapsize=%" PRIu64 "\nHEADER=END\n",
	       map_size);
	while (must(yonder_iter_next(iter, &item))) {
		print_dump_line(item.key, item.key_len);
		print_dump_line(item.value, item.value_len);
		too_long |= item.key_len > LMDB_KEY_MAX;
	}
	puts("DATA=END");
	yonder_iter_close(iter);
	if (too_long)
		complain("warning: a key has %d bytes, which is one too many for mdb_load",
			 YONDER_KEY_MAX);
	return EXIT_DONE;
}

const struct command load_commands[] = {
	{
		.name = "load",
		.operands = "INDEX [FILE]",
		.summary = "put the records of a file, or of standard input, in an index",
		.example = "users users.csv --format csv --key-column email --value-column name",
		.options = OPTIONS({ "format", "tsv|csv|mdb", "tsv by default; mdb is mdb_dump's" },
				   { "header", NULL, "the first row names the columns" },
				   { "no-header", NULL, "it is a record; CSV needs either" },
				   { "keys-only", NULL, "give each key an empty value" },
				   { "key-column", "COLUMN", "its name, or its number from 1" },
				   { "value-column", "COLUMN", "likewise" },
				   { "delimiter", "CHAR", "for CSV; else the one that fits" },
				   { "trim", NULL, "cut the spaces around CSV fields" },
				   { "skip", "N", "pass over N lines, such as a title" },
				   OPTION_ENCODING, OPTION_LINE_END),
		.run = load,
	}, {
		.name = "dump",
		.operands = "INDEX",
		.summary = "print every record without loss, in the format of LMDB's mdb_dump",
		.example = "users >users.dump",
		.run = dump,
	},
	{}
};
