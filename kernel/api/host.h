/* SPDX-License-Identifier: GPL-2.0-only */
/* What all indexes of this host share: the cache, the local locks, the switches. */
#ifndef _YONDER_API_HOST_H
#define _YONDER_API_HOST_H

#include "index/tree/tree.h"

extern struct yonder_host yonder_this_host;

int yonder_host_init(void);
void yonder_host_exit(void);

#endif /* _YONDER_API_HOST_H */
