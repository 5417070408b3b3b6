// SPDX-License-Identifier: GPL-2.0-only
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "clock.h"
#include "progress.h"
#include "common/text.h"

#define REDRAW_NS	(100 * NS_PER_MS)
#define FULL_BAR	"##############################"
#define BAR_WIDTH	((int)sizeof(FULL_BAR) - 1)
#define CLEAR_LINE	"\r\033[K"

void progress_begin(struct progress *progress, const char *label, uint64_t total)
{
	*progress = (struct progress){ isatty(STDERR_FILENO) ? label : NULL, total };
}

/* Unless it is too soon: the label and the bar, for the caller to add a figure. */
static bool draw_bar(struct progress *progress, uint64_t done)
{
	if (!progress->label || now_ns() < progress->next_ns)
		return false;
	progress->next_ns = now_ns() + REDRAW_NS;
	progress->shown = true;

	fprintf(stderr, CLEAR_LINE "%s ", progress->label);
	if (progress->total) {
		int percent = (int)(100 * MIN(done, progress->total) / progress->total);

		fprintf(stderr, "[%-*.*s] %3d%%  ", BAR_WIDTH, BAR_WIDTH * percent / 100, FULL_BAR,
			percent);
	}
	return true;
}

void progress_show(struct progress *progress, uint64_t done, uint64_t records)
{
	if (draw_bar(progress, done))
		fprintf(stderr, "%" PRIu64 " records", records);
	fflush(stderr);
}

void progress_show_bytes(struct progress *progress, uint64_t done)
{
	if (draw_bar(progress, done))
		fprintf(stderr, "%s of %s", text_size(done).text, text_size(progress->total).text);
	fflush(stderr);
}

void progress_end(struct progress *progress)
{
	if (progress->shown) {
		fputs(CLEAR_LINE, stderr);
		fflush(stderr);
	}
	progress->shown = false;
}
