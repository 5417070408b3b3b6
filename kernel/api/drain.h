/* SPDX-License-Identifier: GPL-2.0-only */
/* YONDER_IOC_SERVER_DRAIN: a drain that belongs to a descriptor. */
#ifndef _YONDER_API_DRAIN_H
#define _YONDER_API_DRAIN_H

#include <linux/yonder.h>

#include "api/file.h"

int yonder_api_drain(struct yonder_file *file, struct yonder_drain *request);

/* Give it up, if there is one. */
void yonder_api_drain_end(struct yonder_file *file);

#endif /* _YONDER_API_DRAIN_H */
