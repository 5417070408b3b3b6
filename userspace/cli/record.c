// SPDX-License-Identifier: GPL-2.0-only
/* yonder put, get, del and scan */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "feed.h"

/* Each get of a batch has this much room. A longer value is fetched again on its own. */
#define SHORT_VALUE	4096
#define MISSES_NAMED	10

static char value_buffer[YONDER_VALUE_MAX + 1];
static uint64_t nr_printed, nr_missing;

/* A word of the command line, which with --hex is decoded where it lies. */
static struct bytes parse_bytes(const struct args *args, const char *word)
{
	struct bytes bytes = bytes_of(word ?: "");
	struct phrase given = text_excerpt(bytes);

	if (!arg_flag(args, "hex"))
		return bytes;
	if (!hex_decode((char *)bytes.data, bytes))
		usage_error(args, "%s is not pairs of hex digits", given.text);
	bytes.len /= 2;
	return bytes;
}

struct yonder_range range_from_args(const struct args *args)
{
	struct bytes prefix = parse_bytes(args, arg_string(args, "prefix"));
	struct bytes from = parse_bytes(args, arg_string(args, "from"));
	struct bytes to = parse_bytes(args, arg_string(args, "to"));

	return (struct yonder_range){
		.from = from.data, .from_len = from.len,
		.to = to.data, .to_len = to.len,
		.prefix = prefix.data, .prefix_len = prefix.len,
	};
}

struct style {
	bool json, hex, keys_only;
};

static struct style style_from_args(const struct args *args)
{
	return (struct style){ arg_flag(args, "json"), arg_flag(args, "hex"),
			       arg_flag(args, "keys-only") };
}

static void print_bytes(struct style style, struct bytes bytes, const char *spared)
{
	if (style.hex)
		output_hex(bytes);
	else
		output_bytes(bytes, spared);
}

static void print_json_record(struct style style, struct bytes key, struct bytes value)
{
	void (*add)(json_object *object, const char *name, struct bytes bytes);
	json_object *record = json_new();

	add = style.hex ? json_add_hex : json_add_bytes;
	add(record, "key", key);
	if (!style.keys_only)
		add(record, "value", value);
	output_json_line(record);
	json_object_put(record);
}

static void need_readable_line(struct bytes key, const struct bytes *value)
{
	const char *obstacle = tsv_obstacle(key, value);

	if (obstacle)
		die(EXIT_TROUBLE,
		    "the record of %s could not be read back, as %s; use --hex or --json, or 'yonder dump'",
		    text_excerpt(key).text, obstacle);
}

/* A list can be far larger than memory, so its JSON array is written as it goes. */
static void list_record(struct style style, struct bytes key, struct bytes value)
{
	if (style.json) {
		fputs(nr_printed++ ? ",\n  " : "[\n  ", stdout);
		print_json_record(style, key, value);
		return;
	}
	if (!style.hex && !output_is_terminal())
		need_readable_line(key, style.keys_only ? NULL : &value);
	print_bytes(style, key, "");
	if (!style.keys_only) {
		putchar_unlocked('\t');
		print_bytes(style, value, "\t");
	}
	putchar_unlocked('\n');
}

static void list_end(struct style style)
{
	if (style.json)
		puts(nr_printed ? "\n]" : "[]");
}

static struct bytes read_value(const char *path)
{
	FILE *file = strcmp(path, "-") ? fopen(path, "re") : stdin;
	size_t len = file ? fread(value_buffer, 1, sizeof(value_buffer), file) : 0;

	if (!file || ferror(file))
		die(EXIT_TROUBLE, "cannot read %s: %s", path, strerror(errno));
	if (len > YONDER_VALUE_MAX)
		die(EXIT_TROUBLE, "%s is too long; the limit for a value is %d bytes (1 MiB)", path,
		    YONDER_VALUE_MAX);
	fclose(file);
	return (struct bytes){ value_buffer, len };
}

static int put(const struct args *args)
{
	const char *path = arg_string(args, "file");
	struct bytes key, value;
	int fd;

	if (!path == !args->operand[2])
		usage_error(args, path ? "give VALUE or --file, not both" : "VALUE is missing");
	key = parse_bytes(args, args->operand[1]);
	value = path ? read_value(path) : parse_bytes(args, args->operand[2]);
	fd = must(yonder_open(args->operand[0], YONDER_OPEN_WRITE));
	must(yonder_put(fd, key.data, key.len, value.data, value.len));
	must(yonder_close(fd));
	return EXIT_DONE;
}

static void note_missing(const struct args *args, struct bytes key)
{
	if (++nr_missing <= MISSES_NAMED)
		complain("key %s not found in '%s'", text_excerpt(key).text, args->operand[0]);
}

static int status_of_missing(void)
{
	if (nr_missing > MISSES_NAMED)
		complain("%" PRIu64 " keys in all were not found", nr_missing);
	return nr_missing ? EXIT_NEGATIVE : EXIT_DONE;
}

static const struct record *get_keys(struct feed *feed, const struct record *records, size_t nr)
{
	static char values[FEED_BATCH][SHORT_VALUE];
	static struct yonder_op ops[FEED_BATCH];
	struct style style = style_from_args(feed->args);

	for (size_t i = 0; i < nr; i++)
		yonder_prep_get(&ops[i], records[i].key.data, records[i].key.len, values[i],
				SHORT_VALUE);
	if (yonder_submit(feed->index, ops, nr))
		return records;

	for (size_t i = 0; i < nr; i++) {
		struct bytes key = records[i].key, value = { values[i], ops[i].result_len };
		int err = yonder_op_status(&ops[i]);

		if (err == -ERANGE) {
			value.data = value_buffer;
			err = yonder_get(feed->index, key.data, key.len, value_buffer,
					 YONDER_VALUE_MAX, &value.len);
		}
		if (err && err != -ENOENT)
			return &records[i];
		if (err)
			note_missing(feed->args, key);
		else
			list_record(style, key, value);
	}
	return NULL;
}

static const struct record *delete_keys(struct feed *feed, const struct record *records, size_t nr)
{
	static struct yonder_op ops[FEED_BATCH];
	const struct record *failed;

	for (size_t i = 0; i < nr; i++)
		yonder_prep_delete(&ops[i], records[i].key.data, records[i].key.len);
	failed = yonder_submit(feed->index, ops, nr) ? records : NULL;

	for (size_t i = 0; i < nr; i++) {
		if (!ops[i].status)
			feed->count++;
		else if (ops[i].status == -ENOENT)
			note_missing(feed->args, records[i].key);
		else if (!failed && yonder_op_status(&ops[i]))
			failed = &records[i];
	}
	return failed;
}

/* The feed for --keys. Its path is NULL if the command has a KEY instead. */
static struct feed key_feed(const struct args *args)
{
	const char *path = arg_string(args, "keys");

	if (!path == !args->operand[1])
		usage_error(args, path ? "give KEY or --keys, not both" : "KEY is missing");
	return (struct feed){
		.path = path,
		.options.format = arg_flag(args, "hex") ? READ_HEX_KEYS : READ_KEYS,
		.options.encoding = arg_string(args, "encoding"),
		.options.line_end = feed_line_end(args),
		.args = args,
	};
}

static void get_one(const struct args *args, int fd, struct bytes key)
{
	struct style style = style_from_args(args);
	struct bytes value = { value_buffer };
	int err = yonder_get(fd, key.data, key.len, value_buffer, YONDER_VALUE_MAX, &value.len);

	if (err == -ENOENT) {
		note_missing(args, key);
		return;
	}
	must(err);
	if (style.json)
		print_json_record(style, key, value);
	else
		print_bytes(style, value, "\t\n");
	putchar('\n');
}

static int get(const struct args *args)
{
	struct feed feed = key_feed(args);
	struct bytes key = parse_bytes(args, args->operand[1]);

	feed.index = must(yonder_open(args->operand[0], 0));
	if (feed.path) {
		feed.act = get_keys;
		feed_run(&feed);
		list_end(style_from_args(args));
	} else {
		get_one(args, feed.index, key);
	}
	return status_of_missing();
}

static int del(const struct args *args)
{
	struct feed feed = key_feed(args);
	struct record one = { parse_bytes(args, args->operand[1]) };

	feed.index = must(yonder_open(args->operand[0], YONDER_OPEN_WRITE));
	if (feed.path) {
		feed.check_first = true;
		feed.doing = "deleting";
		feed.done = "keys were deleted";
		feed.act = delete_keys;
		feed_run(&feed);
	} else if (delete_keys(&feed, &one, 1)) {
		die(EXIT_TROUBLE, "%s", yonder_error());
	}
	must(yonder_close(feed.index));
	return status_of_missing();
}

static void list_range(int fd, const struct yonder_range *range, struct style style)
{
	struct yonder_iter *iter;
	struct yonder_item item;

	must(yonder_iter_open(fd, range, &iter));
	while (must(yonder_iter_next(iter, &item)))
		list_record(style, (struct bytes){ item.key, item.key_len },
			    (struct bytes){ item.value, item.value_len });
	yonder_iter_close(iter);
}

static int scan(const struct args *args)
{
	struct yonder_range range = range_from_args(args);
	struct style style = style_from_args(args);
	uint64_t count = 0;
	bool nothing;
	int fd;

	/* To the library, zero and an empty bound mean no limit. Here they mean what they say. */
	range.limit = arg_number(args, "limit", 0, INT64_MAX, 0);
	nothing = (arg_flag(args, "limit") && !range.limit) ||
		  (arg_flag(args, "to") && !range.to_len);
	fd = must(yonder_open(args->operand[0], 0));

	if (arg_flag(args, "count")) {
		if (!nothing)
			must(yonder_count(fd, &range, &count));
		printf(style.json ? "{\"count\": %" PRIu64 "}\n" : "%" PRIu64 "\n", count);
		return EXIT_DONE;
	}
	range.flags = (arg_flag(args, "reverse") ? YONDER_OP_REVERSE : 0) |
		      (style.keys_only ? YONDER_OP_KEYS_ONLY : 0);
	if (!nothing)
		list_range(fd, &range, style);
	list_end(style);
	return EXIT_DONE;
}

#define OPTION_KEYS	{ "keys", "FILE", "instead of KEY, one a line; - is standard input" }

const struct command record_commands[] = {
	{
		.name = "put",
		.operands = "INDEX KEY [VALUE]",
		.summary = "store a value under a key",
		.example = "users ada 'Ada Lovelace'",
		.options = OPTIONS({ "file", "FILE", "holds the value; - is standard input" },
				   OPTION_HEX),
		.run = put,
	}, {
		.name = "get",
		.operands = "INDEX [KEY]",
		.summary = "print the value of a key; for many keys, key, tab and value",
		.example = "users ada",
		.options = OPTIONS(OPTION_KEYS, OPTION_ENCODING, OPTION_LINE_END, OPTION_HEX,
				   OPTION_JSON),
		.run = get,
	}, {
		.name = "del",
		.operands = "INDEX [KEY]",
		.summary = "delete a key, or many",
		.example = "users --keys leavers.txt",
		.options = OPTIONS(OPTION_KEYS, OPTION_ENCODING, OPTION_LINE_END, OPTION_HEX),
		.run = del,
	}, {
		.name = "scan",
		.operands = "INDEX",
		.summary = "print key, tab and value for a range of keys, in order",
		.example = "users --prefix ad --limit 10",
		.options = OPTIONS(OPTION_FROM, OPTION_TO, OPTION_PREFIX,
				   { "limit", "N", "at most this many" },
				   { "reverse", NULL, "from the last key of the range down" },
				   { "count", NULL, "print only how many there are" },
				   { "keys-only", NULL, "leave the values out" },
				   OPTION_HEX, OPTION_JSON),
		.run = scan,
	},
	{}
};
