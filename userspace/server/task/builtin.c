// SPDX-License-Identifier: GPL-2.0-only
/* The tasks that every server has. They run in its own process, on the store itself. */

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <linux/kernel.h>
#include <linux/unaligned.h>
#include <linux/xxhash.h>

#include "task/task.h"

static int fill_start(struct yonder_task_run *run)
{
	const char *text = run->argc == 2 ? run->argv[1] : "";
	char *end;
	unsigned long byte = strtoul(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);

	*(u8 *)run->settings = byte;
	if (isdigit((unsigned char)*text) && !*end && byte <= UCHAR_MAX)
		return 0;
	strcpy(run->text, "it takes one byte, from 0 to 255 or 0xff");
	return -1;
}

static int fill_map(struct yonder_task_run *run, const struct yonder_task_piece *piece,
		    void *result)
{
	memset(piece->data, *(u8 *)run->settings, piece->len);
	return 0;
}

static const struct yonder_task fill = {
	.abi = YONDER_TASK_ABI,
	.flags = YONDER_TASK_WRITES | YONDER_TASK_IDEMPOTENT,
	.settings_size = sizeof(u8),
	.start = fill_start,
	.map = fill_map,
};

/* A piece that has a source has been copied from it by now. */
static int copy_map(struct yonder_task_run *run, const struct yonder_task_piece *piece,
		    void *result)
{
	return 0;
}

static const struct yonder_task copy = {
	.abi = YONDER_TASK_ABI,
	.flags = YONDER_TASK_WRITES | YONDER_TASK_IDEMPOTENT,
	.map = copy_map,
};

/* Each grain is hashed on its own, with its offset as the seed, so striping does not show. */
static int checksum_map(struct yonder_task_run *run, const struct yonder_task_piece *piece,
			void *result)
{
	u64 sum = 0;

	for (size_t at = 0, len; at < piece->len; at += len) {
		u64 offset = piece->offset + at;

		len = min_t(u64, piece->len - at, YONDER_TASK_GRAIN - offset % YONDER_TASK_GRAIN);
		sum += xxh64(piece->data + at, len, offset);
	}
	put_unaligned_le64(sum, result);
	return 0;
}

static void checksum_combine(struct yonder_task_run *run, void *result, const void *other)
{
	put_unaligned_le64(get_unaligned_le64(result) + get_unaligned_le64(other), result);
}

static void checksum_report(struct yonder_task_run *run, const void *result)
{
	sprintf(run->text, "%016llx", get_unaligned_le64(result));
}

static const struct yonder_task checksum = {
	.abi = YONDER_TASK_ABI,
	.result_size = sizeof(u64),
	.map = checksum_map,
	.combine = checksum_combine,
	.report = checksum_report,
};

const struct yonder_task *builtin_find(const char *name)
{
	if (!strcmp(name, "fill"))
		return &fill;
	if (!strcmp(name, YONDER_WIRE_COPY))
		return &copy;
	return strcmp(name, "checksum") ? NULL : &checksum;
}
