/* SPDX-License-Identifier: GPL-2.0-only */
/* YONDER_IOC_SERVER_REBALANCE, which a descriptor takes step by step. */
#ifndef _YONDER_API_REBALANCE_H
#define _YONDER_API_REBALANCE_H

#include <linux/yonder.h>

#include "api/file.h"

int yonder_api_rebalance(struct yonder_file *file, struct yonder_rebalance *request);

/* Give up the descriptor's rebalance, if it has one. */
void yonder_api_rebalance_end(struct yonder_file *file);

#endif /* _YONDER_API_REBALANCE_H */
