/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef YONDER_PEERS_H
#define YONDER_PEERS_H

#include <yonder.h>

#include "ycsb/plan.h"

#define PEER_DEPTH_MAX 16

int ioctl_main(const struct args *args);
int uring_main(const struct args *args);
int lmdb_main(const struct args *args);
int redis_main(const struct args *args);

/* Loads, runs and reports as @plan says. */
int peer_run(const struct args *args, const struct plan *plan, const struct ycsb_store *store);

/* Has the driver hand over --depth batches at a time. Returns the size of one. */
uint32_t peer_deepen(const struct args *args, struct plan *plan);

static inline void *pointer(uint64_t address)
{
	return (void *)(uintptr_t)address;
}

/* Answer a get; @value is NULL for an absent key. */
void peer_found(struct yonder_op *op, const void *value, size_t len);

/* Add a record to the answer of a scan. False, and nothing added, if that is full. */
bool peer_scanned(struct yonder_op *op, const struct yonder_item *item);

#endif
