// SPDX-License-Identifier: GPL-2.0-only
/* yonder region */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"

#define READ_CHUNK	(1 << 20)
/* A pipe does not tell its length, so this much is taken in before any is written. */
#define WRITE_CHUNK	(64 << 20)
#define TO_THE_END	UINT64_MAX

#define OPTION_OFFSET	{ "offset", "N", "start this many bytes in" }
#define OPTION_LENGTH	{ "length", "N", "this many bytes (default: to the end)" }

/* An open region, and a place in it. */
struct region_cursor {
	const char *name;
	int fd;
	uint64_t size;
	uint64_t offset;
};

static uint64_t size_operand(const struct args *args)
{
	const char *text = args->operand[1];
	uint64_t size;

	if (!text_parse_size(text, &size) || !size)
		usage_error(args, "SIZE is above zero, such as 64M or 1.5G; not '%s'", text);
	return size;
}

static int region_create(const struct args *args)
{
	uint64_t size = size_operand(args);
	const char *on = arg_string(args, "on");
	mode_t mode = object_new_mode(args);

	must(yonder_region_create_mode(args->operand[0], size, on ? server_resolve(on).text : NULL,
				       arg_string(args, "apart-from"),
				       arg_flag(args, "swap") ? YONDER_CREATE_SWAP : 0, mode));
	return EXIT_DONE;
}

static int region_list(const struct args *args)
{
	return object_list(args, YONDER_KIND_REGION,
			   COLUMNS({ "NAME", "name" }, { "SIZE", "size_bytes" }, { "MODE", "mode" },
				   { "UID", "uid" }, { "GID", "gid" }, { "HOME", "home" },
				   { "HEALTH", "health" }));
}

static int region_info(const struct args *args)
{
	struct yonder_object_info info;
	json_object *report, *servers;

	must(yonder_object_stat(args->operand[0], YONDER_KIND_REGION, &info));
	report = describe_object_info(&info);
	servers = object_describe_shares(info.name);
	json_add(report, "servers", servers);

	if (arg_flag(args, "json")) {
		output_json(report);
	} else {
		output_fields(report,
			      COLUMNS({ "name", "name" }, { "size", "size_bytes" },
				      { "health", "health" }, { "home", "home" },
				      { "pinned", "pinned" }, { "for swap", "swap" },
				      { "uid", "uid" }, { "gid", "gid" }, { "mode", "mode" }));
		putchar('\n');
		output_table(servers,
			     COLUMNS({ "SERVER", "address" }, { "SEGMENTS", "segments" },
				     { "RESERVED", "segment_bytes" }, { "HEALTH", "health" }));
	}
	json_object_put(report);
	return EXIT_DONE;
}

static int region_resize(const struct args *args)
{
	if (arg_flag(args, "shrink"))
		must(yonder_region_shrink(args->operand[0], size_operand(args)));
	else
		must(yonder_region_resize(args->operand[0], size_operand(args)));
	return EXIT_DONE;
}

static int region_drop(const struct args *args)
{
	return object_drop(args, YONDER_KIND_REGION);
}

static struct region_cursor open_cursor(const struct args *args, unsigned int flags)
{
	struct region_cursor at = {
		.name = args->operand[0],
		.offset = arg_size(args, "offset", YONDER_REGION_SIZE_MAX, 0),
	};

	at.fd = must(yonder_region_open(at.name, flags));
	must(yonder_region_size(at.fd, &at.size));
	if (at.offset > at.size)
		die(EXIT_TROUBLE,
		    "offset %" PRIu64 " is past the end of '%s', which has %" PRIu64 " bytes",
		    at.offset, at.name, at.size);
	return at;
}

static void need_room(const struct region_cursor *at, uint64_t len)
{
	if (len > at->size - at->offset)
		die(EXIT_TROUBLE,
		    "%" PRIu64 " bytes at offset %" PRIu64
		    " reach past the end of '%s', which has %" PRIu64,
		    len, at->offset, at->name, at->size);
}

/* Move on by what a read or write returned, or exit with its error. */
static size_t advance(struct region_cursor *at, ssize_t done, const char *action)
{
	if (done <= 0)
		die(EXIT_TROUBLE, "cannot %s '%s' at offset %" PRIu64 ": %s%s", action, at->name,
		    at->offset, done ? strerror(errno) : "it ends there",
		    done && errno == EIO ? "; 'yonder region info' shows its servers" : "");
	at->offset += done;
	return done;
}

static int region_read(const struct args *args)
{
	uint64_t left = arg_size(args, "length", YONDER_REGION_SIZE_MAX, TO_THE_END);
	struct region_cursor at = open_cursor(args, 0);
	char *buf = allocate(READ_CHUNK, 1);

	if (left == TO_THE_END)
		left = at.size - at.offset;
	need_room(&at, left);
	while (left) {
		ssize_t got = pread(at.fd, buf, MIN(left, READ_CHUNK), (off_t)at.offset);

		left -= advance(&at, got, "read");
		output_bytes((struct bytes){ buf, got }, "\t\n");
		output_flush();
	}
	free(buf);
	return EXIT_DONE;
}

/* What is left of standard input, if it is a file or a disk; else zero. */
static uint64_t input_length(void)
{
	struct stat st;
	off_t here, end;

	if (fstat(STDIN_FILENO, &st) || !(S_ISREG(st.st_mode) || S_ISBLK(st.st_mode)))
		return 0;
	here = lseek(STDIN_FILENO, 0, SEEK_CUR);
	end = lseek(STDIN_FILENO, 0, SEEK_END);
	lseek(STDIN_FILENO, here, SEEK_SET);
	return here >= 0 && end > here ? end - here : 0;
}

static size_t read_input(char *buf, size_t most)
{
	size_t len = fread(buf, 1, most, stdin);

	if (ferror(stdin))
		die(EXIT_TROUBLE, "cannot read standard input: %s", strerror(errno));
	return len;
}

static void write_all(struct region_cursor *at, const char *buf, size_t len)
{
	for (const char *end = buf + len; buf < end;)
		buf += advance(at, pwrite(at->fd, buf, end - buf, (off_t)at->offset), "write");
}

static int region_write(const struct args *args)
{
	struct region_cursor at = open_cursor(args, YONDER_OPEN_WRITE);
	uint64_t start = at.offset, known = input_length();
	size_t len, chunk = known ? READ_CHUNK : WRITE_CHUNK;
	char *buf = need(malloc(chunk));

	need_room(&at, known);
	while ((len = read_input(buf, MIN(chunk, at.size - at.offset + 1))) &&
	       len <= at.size - at.offset)
		write_all(&at, buf, len);
	free(buf);
	must(yonder_close(at.fd));
	if (len)
		die(EXIT_TROUBLE,
		    "the input reaches past the end of '%s', which has %" PRIu64 " bytes; %" PRIu64
		    " were written", at.name, at.size, at.offset - start);
	return EXIT_DONE;
}

static int copy_to(const struct args *args, const struct region_cursor *at, uint64_t len)
{
	if (args->nr_operands != 3)
		usage_error(args, "copy takes one argument: the region to overwrite");
	return yonder_region_copy(at->fd,
				  must(yonder_region_open(args->operand[2], YONDER_OPEN_WRITE)),
				  at->offset, len, NULL);
}

static int run_task(const struct args *args, const struct region_cursor *at, uint64_t len,
		    char *report)
{
	return yonder_region_run(at->fd, at->offset, len, args->operand[1],
				 (const char *const *)&args->operand[2], report);
}

static int region_run(const struct args *args)
{
	uint64_t len = arg_size(args, "length", YONDER_REGION_SIZE_MAX, 0);
	char report[YONDER_RUN_REPORT_SIZE] = "";
	struct region_cursor at;
	int err;

	if (!len && arg_flag(args, "length"))
		usage_error(args, "--length is above zero");
	at = open_cursor(args, 0);
	err = strcmp(args->operand[1], "copy") ? run_task(args, &at, len, report) :
						 copy_to(args, &at, len);
	/* Only its servers know whether a task writes, and a writer keeps other hosts out. */
	if (err == -EBADF) {
		at = open_cursor(args, YONDER_OPEN_WRITE);
		err = run_task(args, &at, len, report);
	}
	if (err == -EINVAL)
		die(EXIT_USAGE, "%s", yonder_error());
	must(err);

	output_bytes(bytes_of(report), "\t\n");
	if (*report && report[strlen(report) - 1] != '\n')
		putchar('\n');
	return EXIT_DONE;
}

const struct command region_commands[] = {
	{
		.name = "region create",
		.operands = "NAME SIZE",
		.summary = "reserve a run of bytes, which reads as zeros",
		.example = "scratch 4G",
		.options = OPTIONS({ "on", "ADDR", "keep all of it on this server" },
				   { "swap", NULL, "keep it on one server, never this host's" },
				   { "apart-from", "REGION", "share no server with that region" },
				   OPTION_MODE),
		.run = region_create,
	}, {
		.name = "region list",
		.operands = "",
		.summary = "list the regions of the pool",
		.example = "--json",
		.options = OPTIONS(OPTION_JSON),
		.run = region_list,
	}, {
		.name = "region info",
		.operands = "NAME",
		.summary = "show a region's size, health and servers",
		.example = "scratch",
		.options = OPTIONS(OPTION_JSON),
		.run = region_info,
	}, {
		.name = "region resize",
		.operands = "NAME SIZE",
		.summary = "grow a region, or shrink one that is not in use",
		.example = "scratch 8G",
		.options = OPTIONS({ "shrink", NULL, "allow a smaller size, and lose the rest" }),
		.run = region_resize,
	}, {
		.name = "region drop",
		.operands = "NAME",
		.summary = "destroy a region",
		.example = "scratch",
		.options = OPTIONS(OPTION_YES),
		.run = region_drop,
	}, {
		.name = "region read",
		.operands = "NAME",
		.summary = "copy a region to standard output",
		.example = "scratch --offset 4K --length 512 | xxd",
		.options = OPTIONS(OPTION_OFFSET, OPTION_LENGTH),
		.run = region_read,
	}, {
		.name = "region write",
		.operands = "NAME",
		.summary = "copy standard input into a region",
		.example = "scratch --offset 1M <image",
		.options = OPTIONS(OPTION_OFFSET),
		.run = region_write,
	}, {
		.name = "region run",
		.operands = "NAME TASK [ARG...]",
		.summary = "run checksum, fill BYTE, copy TARGET or another task on its servers",
		.example = "scratch checksum",
		.options = OPTIONS(OPTION_OFFSET, OPTION_LENGTH),
		.run = region_run,
	},
	{}
};
