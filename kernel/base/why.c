// SPDX-License-Identifier: GPL-2.0-only

#include <linux/kernel.h>
#include <linux/yonder.h>

#include "base/why.h"

int yonder_why(char *why, int err, const char *fmt, ...)
{
	va_list args;

	if (why) {
		va_start(args, fmt);
		vsnprintf(why, YONDER_WHY_SIZE, fmt, args);
		va_end(args);
	}
	return err;
}
