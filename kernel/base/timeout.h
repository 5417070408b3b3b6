/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _YONDER_BASE_TIMEOUT_H
#define _YONDER_BASE_TIMEOUT_H

#include <linux/types.h>

/* The deadline for work that starts now: the io_timeout parameter ahead. */
u64 yonder_io_deadline(void);

#endif /* _YONDER_BASE_TIMEOUT_H */
