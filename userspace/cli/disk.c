// SPDX-License-Identifier: GPL-2.0-only
/* yonder disk */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli.h"

/* udev opens a disk for a moment whenever somebody has written to it. */
#define DETACH_TRIES	20
#define DETACH_PAUSE_US	50000

struct phrase disk_path(unsigned int number)
{
	struct phrase path;

	snprintf(path.text, sizeof(path.text), "/dev/yonder%u", number);
	return path;
}

static int disk_attach(const struct args *args)
{
	unsigned int timeout = arg_number(args, "timeout", 1, YONDER_DISK_TIMEOUT_MAX, 0);
	unsigned int flags = arg_flag(args, "read-only") ? YONDER_DISK_READ_ONLY : 0;

	puts(disk_path(must(yonder_disk_attach(args->operand[0], flags, timeout))).text);
	return EXIT_DONE;
}

/* The region behind a device, which @path may also name through a link. */
static char *region_of(const char *path)
{
	char *device = realpath(path, NULL), *region = NULL;
	struct yonder_disk_info *disks;
	int nr = must(yonder_disk_list(&disks));

	for (int i = 0; i < nr && device && !region; i++)
		if (!strcmp(device, disk_path(disks[i].number).text))
			region = need(strdup(disks[i].region));
	if (!region)
		die(EXIT_TROUBLE, "%s is not an attached disk; 'yonder disk list' shows them",
		    path);
	free(disks);
	free(device);
	return region;
}

int disk_detach_region(const char *region)
{
	int err, tries = DETACH_TRIES;

	while ((err = yonder_disk_detach(region)) == -EBUSY && --tries)
		usleep(DETACH_PAUSE_US);
	return err;
}

static int disk_detach(const struct args *args)
{
	const char *operand = args->operand[0];
	char *region = strchr(operand, '/') ? region_of(operand) : need(strdup(operand));
	int err = arg_flag(args, "force") ? yonder_disk_force_detach(region) :
					    disk_detach_region(region);

	free(region);
	must(err);
	return EXIT_DONE;
}

static json_object *describe_disk(const struct yonder_disk_info *info)
{
	json_object *disk = json_new();

	json_add_text(disk, "device", disk_path(info->number).text);
	json_add_text(disk, "region", info->region);
	json_add_text(disk, "id", text_id(info->id).text);
	json_add_count(disk, "size_bytes", info->size);
	json_add_bool(disk, "read_only", info->flags & YONDER_DISK_READ_ONLY);
	json_add_count(disk, "timeout", info->timeout);
	json_add_bool(disk, "in_use", info->openers);
	return disk;
}

static int disk_list(const struct args *args)
{
	json_object *array = json_new_array();
	struct yonder_disk_info *disks;
	int nr = must(yonder_disk_list(&disks));

	for (int i = 0; i < nr; i++)
		json_append(array, describe_disk(&disks[i]));
	if (arg_flag(args, "json"))
		output_json(array);
	else
		output_table(array, COLUMNS({ "DEVICE", "device" }, { "REGION", "region" },
					    { "SIZE", "size_bytes" }, { "READ-ONLY", "read_only" },
					    { "TIME-OUT", "timeout" }, { "IN USE", "in_use" }));
	json_object_put(array);
	free(disks);
	return EXIT_DONE;
}

const struct command disk_commands[] = {
	{
		.name = "disk attach",
		.operands = "REGION",
		.summary = "make a region a block device, and print its path",
		.example = "scratch",
		.options = OPTIONS({ "timeout", "SECONDS",
				     "fail requests that wait this long (default: never)" },
				   { "read-only", NULL, "which other hosts can do at once" }),
		.run = disk_attach,
	}, {
		.name = "disk setup",
		.operands = "REGION",
		.summary = "wait for a region, create and format it if need be, and attach it",
		.example = "scratch --size 8G --format ext4",
		.options = OPTIONS({ "size", "SIZE", "create it, if no server has it" },
				   { "format", "TYPE", "mkswap or mkfs.TYPE, if it is all zeros" },
				   { "wait", "SECONDS", "how long to keep trying (default: 300)" },
				   { "on", "ADDR", "as for 'region create'" },
				   { "apart-from", "REGION", "as for 'region create'" },
				   { "timeout", "SECONDS", "as for 'disk attach'" },
				   { "read-only", NULL, "as for 'disk attach'" }),
		.run = disk_setup,
	}, {
		.name = "disk detach",
		.operands = "REGION",
		.summary = "remove a block device, named by its region or its path",
		.example = "scratch",
		.options = OPTIONS({ "force", NULL,
				     "even if it is in use, failing the requests that wait" }),
		.run = disk_detach,
	}, {
		.name = "disk list",
		.operands = "",
		.summary = "list this host's block devices",
		.example = "--json",
		.options = OPTIONS(OPTION_JSON),
		.run = disk_list,
	},
	{}
};
