// SPDX-License-Identifier: MIT
/*
 * A task that takes a region for an array of 64-bit integers, and counts and adds
 * up those from LOW to HIGH. On each server:
 *
 *	cc -O2 -shared -fPIC filtered_sum.c -o TASK_DIR/filtered_sum.so
 *
 * and then, on any host: yonder region run NAME filtered_sum LOW HIGH
 */
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <yonder/task.h>

struct bounds {
	int64_t low;
	int64_t high;
};

/* No region is large enough to overflow the sum. */
struct total {
	__int128 sum;
	uint64_t count;
};

static bool parse(const char *text, int64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoll(text, &end, 10);
	return end != text && !*end && !errno;
}

static int start(struct yonder_task_run *run)
{
	struct bounds *bounds = run->settings;

	if (run->argc == 3 && parse(run->argv[1], &bounds->low) &&
	    parse(run->argv[2], &bounds->high))
		return 0;
	snprintf(run->text, YONDER_TASK_TEXT_SIZE, "it takes two integers, LOW and HIGH");
	return -1;
}

static int map(struct yonder_task_run *run, const struct yonder_task_piece *piece, void *result)
{
	const struct bounds *bounds = run->settings;
	const int64_t *values = piece->data;
	struct total total = {};

	if (piece->offset % sizeof(*values) || piece->len % sizeof(*values)) {
		snprintf(run->text, YONDER_TASK_TEXT_SIZE, "the range must be whole integers");
		return -1;
	}
	for (size_t i = 0; i < piece->len / sizeof(*values); i++) {
		if (values[i] >= bounds->low && values[i] <= bounds->high) {
			total.sum += values[i];
			total.count++;
		}
	}
	*(struct total *)result = total;
	return 0;
}

static void combine(struct yonder_task_run *run, void *result, const void *other)
{
	const struct total *more = other;
	struct total *total = result;

	total->sum += more->sum;
	total->count += more->count;
}

static void report(struct yonder_task_run *run, const void *result)
{
	const struct total *total = result;
	__int128 rest = total->sum;
	char digits[48] = "", *first = &digits[sizeof(digits) - 1];

	do {
		*--first = '0' + abs((int)(rest % 10));
		rest /= 10;
	} while (rest);
	snprintf(run->text, YONDER_TASK_TEXT_SIZE, "count %" PRIu64 "\nsum %s%s", total->count,
		 total->sum < 0 ? "-" : "", first);
}

const struct yonder_task yonder_task = {
	.abi = YONDER_TASK_ABI,
	.version = 1,
	.settings_size = sizeof(struct bounds),
	.result_size = sizeof(struct total),
	.start = start,
	.map = map,
	.combine = combine,
	.report = report,
};
