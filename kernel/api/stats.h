/* SPDX-License-Identifier: GPL-2.0-only */
/* Statistics: tables in /proc/yonder, and one value a file in /sys/kernel/yonder. */
#ifndef _YONDER_API_STATS_H
#define _YONDER_API_STATS_H

#include "api/index.h"
#include "cluster/server.h"
#include "region/region.h"

/* The value of an enum yonder_counter. */
u64 yonder_stats_read(const struct yonder_index *index, unsigned int counter);

/* Start to show an index or a server, and record its directory in it. */
int yonder_stats_add_index(struct yonder_index *index);
int yonder_stats_add_server(struct yonder_server *server);
/* Stop showing @dir, and wait for its readers. */
void yonder_stats_remove(struct yonder_stats_dir *dir);

extern const struct yonder_region_watcher yonder_stats_regions;

int yonder_stats_init(void);
void yonder_stats_exit(void);

#endif /* _YONDER_API_STATS_H */
