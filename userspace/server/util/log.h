/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _YONDERD_LOG_H
#define _YONDERD_LOG_H

#include <linux/compiler.h>

#include "common/text.h"

__printf(1, 2) void log_line(const char *format, ...);

/* Log at most a few lines in ten seconds: for what a host without the key can cause. */
__printf(1, 2) void log_limited(const char *format, ...);

/* Log a line, and evaluate to -@err. */
#define log_error(err, ...)	({ int logged = (err); log_line(__VA_ARGS__); -logged; })

#endif /* _YONDERD_LOG_H */
