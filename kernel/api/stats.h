/* SPDX-License-Identifier: GPL-2.0-only */
/* Statistics: tables in /proc/yonder, and one value a file in /sys/kernel/yonder. */
#ifndef _YONDER_API_STATS_H
#define _YONDER_API_STATS_H

#include <linux/types.h>

struct yonder_index;
struct yonder_server;

u64 yonder_stats_read(const struct yonder_index *index, unsigned int counter);

int yonder_stats_add_index(struct yonder_index *index);
void yonder_stats_remove_index(struct yonder_index *index);
int yonder_stats_add_server(struct yonder_server *server);
void yonder_stats_remove_server(struct yonder_server *server);

extern const struct yonder_region_watcher yonder_stats_regions;

int yonder_stats_init(void);
void yonder_stats_exit(void);

#endif /* _YONDER_API_STATS_H */
