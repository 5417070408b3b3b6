/* SPDX-License-Identifier: GPL-2.0-only */
/* The module on the current host, as far as ioctls would drive it. */
#ifndef _SIM_MODULE_H
#define _SIM_MODULE_H

#include "../net/net.h"
#include "index/log/log.h"
#include "object/object.h"

/* An index that is open on this host. */
struct sim_index {
	struct yonder_object *object;
	struct yonder_alloc_cache *alloc;
	struct yonder_tree *tree;
	struct yonder_log *log;
	u64 background[YONDER_STAT_NR];	/* the counters of the log's worker */
};

/* All keys, for yonder_lease_set(). */
#define ALL_KEYS	((struct yonder_fences){ { (const u8 *)"" }, { (const u8 *)"" } })

/* What this host's indexes share. */
extern struct yonder_host index_host;

/* @seeds has a bit for each server. */
void module_load(u32 seeds, u32 lanes, size_t cache_size);
/* Before any index is opened: give each a record cache. @cache_size is as it was loaded with. */
void module_cache_records(size_t cache_size);
/* No index may be open. Fails the run if anything is left behind. */
void module_unload(void);
void module_set_timeout(u32 seconds);

/* @desc has the name, the lease policy and the node size. */
int sim_index_create(struct yonder_descriptor *desc, const char *on, char *why);
/* May give an ERR_PTR(). */
struct sim_index *sim_index_open(const struct yonder_descriptor *desc, char *why);
void sim_index_close(struct sim_index *index);

#endif /* _SIM_MODULE_H */
