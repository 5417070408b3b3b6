/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Error text. Wherever a function takes @why, that is NULL or YONDER_WHY_SIZE
 * bytes in which a failure leaves a sentence for the user.
 */
#ifndef _YONDER_BASE_WHY_H
#define _YONDER_BASE_WHY_H

#include <linux/compiler.h>

/* Format a sentence into @why, unless that is NULL. Returns @err. */
__printf(3, 4) int yonder_why(char *why, int err, const char *fmt, ...);

#endif /* _YONDER_BASE_WHY_H */
