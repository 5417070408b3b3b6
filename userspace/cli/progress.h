/* SPDX-License-Identifier: GPL-2.0-only */
/* A progress bar on standard error, if that is a terminal. */
#ifndef YONDER_CLI_PROGRESS_H
#define YONDER_CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress {
	const char *label;	/* NULL while nothing is to be shown */
	uint64_t total;		/* zero if not known */
	uint64_t next_ns;
	bool shown;
};

void progress_begin(struct progress *progress, const char *label, uint64_t total);
void progress_show(struct progress *progress, uint64_t done, uint64_t records);
void progress_show_bytes(struct progress *progress, uint64_t done);
void progress_end(struct progress *progress);

#endif
