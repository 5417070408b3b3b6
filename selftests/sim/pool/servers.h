/* SPDX-License-Identifier: GPL-2.0-only */
/* The simulated servers: yonderd's own control plane and store, on the simulated network. */
#ifndef _SIM_SERVERS_H
#define _SIM_SERVERS_H

#include <yonder/store.h>

#include "../net/net.h"

struct yonder_served_call;

/* As yonderd's options. */
struct sim_server_options {
	u64 size;
	u32 fence_ms;
	u32 threads;
	u32 lock_groups;
	bool served_locks;
};

/* The addresses that each store has for all its zones. Set it before any is used, if at all. */
extern size_t sim_store_span;

/* As "ADDR:PORT". */
const char *sim_server_address(u32 nr);
/* Start a server that is not running, on what its store holds. */
void sim_server_start(u32 nr, const struct sim_server_options *options);
/* The machine of its process, or NULL unless it is running. */
struct machine *sim_server_machine(u32 nr);
/* Its process dies. With @host_too nobody is told, and no connection is even refused. */
void sim_server_kill(u32 nr, bool host_too);
/* Have it stop as on SIGTERM, perhaps once it has been drained. Fails the run if it leaks. */
void sim_server_stop(u32 nr, bool drain);
/* Its NIC reports an error on @qp. */
void sim_server_break(struct qp *qp);
/* The number of a lock that is held on a running server, or -1. */
int sim_server_held_lock(u32 nr);
/* If a running server serves its locks, free those of @connection. */
void sim_server_free_locks(u32 nr, u64 connection);
/* Answer an index's call as a running server's first thread, which is idle. Returns the length. */
u32 sim_server_call(u32 nr, const struct yonder_served_call *call);
/* What a running server counts as lent. */
u64 sim_server_used_bytes(u32 nr);

/* The store of a server that is not running loses all that it holds. */
void sim_store_erase(u32 nr);
/* Keep a copy of what the store of a stopped server holds. There is room for one copy. */
void sim_store_save(u32 nr);
/* Put that copy back in its store, which has been erased. */
void sim_store_restore(u32 nr);
/* The rest read a store as <yonder/store.h> has it, whether its server runs or not. */
/* Zero if it is empty. */
u64 sim_store_id(u32 nr);
/* NULL if it has none. */
const struct yonder_wire_members *sim_store_members(u32 nr);
/* The first block of @type after @prev, or from the start; or NULL. */
const void *sim_store_next(u32 nr, enum yonder_store_type type, const void *prev);
/* The memory of one of its segments. */
void *sim_store_memory(u32 nr, const struct yonder_store_segment *segment);

#define for_each_stored(block, nr, type) \
	for (block = NULL; (block = sim_store_next(nr, type, block));)

#endif /* _SIM_SERVERS_H */
