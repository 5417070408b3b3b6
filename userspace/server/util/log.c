// SPDX-License-Identifier: GPL-2.0-only

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "util/log.h"

#define LIMIT_SECONDS	10
#define LIMIT_LINES	10

static __printf(1, 0) void log_args(const char *format, va_list args)
{
	char line[512];

	vsnprintf(line, sizeof(line), format, args);
	fprintf(stderr, "yonderd: %s\n", line);
}

void log_line(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_args(format, args);
	va_end(args);
}

void log_limited(const char *format, ...)
{
	static unsigned long lines;
	static time_t period;
	time_t now = time(NULL) / LIMIT_SECONDS;
	va_list args;

	if (period != now) {
		if (lines > LIMIT_LINES)
			log_line("%lu more refusals were not logged", lines - LIMIT_LINES);
		period = now;
		lines = 0;
	}
	if (++lines > LIMIT_LINES)
		return;
	va_start(args, format);
	log_args(format, args);
	va_end(args);
}
