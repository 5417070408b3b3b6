/* SPDX-License-Identifier: GPL-2.0-only */
/* What top shows: the rates between two samples. */
#ifndef YONDER_CLI_FRAME_H
#define YONDER_CLI_FRAME_H

#include "sample.h"

/* The rates from @before to @after, as top --json prints them, the busiest objects first. */
struct json_object *frame_between(struct json_object *before, struct json_object *after,
				  double seconds);

struct canvas {
	FILE *out;
	int width;
	int height;	/* zero for any */
	bool blocks;	/* it takes UTF-8 */
	bool styled;	/* and escape sequences */
};

void frame_draw(json_object *frame, const struct canvas *canvas);

#endif
