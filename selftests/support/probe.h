/* SPDX-License-Identifier: GPL-2.0-only */
/* Looking at an index, and at the module, from outside. All of these die on failure. */
#ifndef _SELFTESTS_PROBE_H
#define _SELFTESTS_PROBE_H

#include <yonder.h>

uint64_t read_number(const char *path);

/* What has been counted on an index since meter_start(). */
struct meter {
	int fd;
	struct yonder_stats start;
};

struct meter meter_start(int fd);
uint64_t meter_read(const struct meter *meter, enum yonder_counter counter);

/* Dies unless the index is valid and has leaked nothing. */
struct yonder_check index_check(int fd);

struct yonder_object_info index_stat(const char *name);

/* The strongest lease that this host has on any part of the index. */
enum yonder_lease_mode index_lease(const char *name);

/* Packets that this host's RDMA devices have sent. */
uint64_t packets_sent(void);

/* Verbs that the module has posted to the servers that it lists. */
uint64_t verbs_posted(void);

/* Whether the first server that the module lists serves its locks. */
bool locks_are_served(void);

/* Page faults of this thread. */
uint64_t faults_taken(void);

/* The module's parameter. @policy has room for OFFLOAD_SIZE bytes. */
#define OFFLOAD_SIZE	16
void offload_get(char *policy);
void offload_set(const char *policy);

uint64_t cache_mb(void);
void cache_mb_set(uint64_t mb);
uint64_t cache_bytes(void);

/* Calls every shrinker, as a lack of memory would. */
void shrink_slabs(void);

#endif /* _SELFTESTS_PROBE_H */
