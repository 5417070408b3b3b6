/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A simulated pool with one index, for tests that are written as straight code. The test's own
 * thread becomes a fiber, which fiber_move() takes from host to host; all else runs whenever it
 * sleeps. No CPU or NIC takes a liberty, and every run is the same. Any failure aborts, and
 * YONDER_VERBOSE in the environment traces the run.
 */
#ifndef _SIM_TESTBED_H
#define _SIM_TESTBED_H

#include "format/node.h"
#include "module.h"
#include "servers.h"

#define TESTBED_HOSTS_MAX	16

struct testbed_host {
	struct host net;
	struct sim_index *index;	/* NULL unless it has the index open */
};

/* Where a server keeps a segment, and the bitmap of what is allocated in it. */
struct testbed_segment {
	u8 *memory;
	unsigned long *allocated;
	u32 size;
};

/* Begin with no servers and no hosts. A verb that a server refuses is a failure. */
void testbed_start(void);
/* Unload every module, which must leave nothing behind, and be rid of its host. */
void testbed_stop_hosts(void);
/* Stop the hosts, kill the servers and erase their stores. */
void testbed_stop(void);
/* Like testbed_stop(), but first stop server @nr cleanly and sim_store_save() its store. */
void testbed_stop_and_save(u32 nr);

/* Like sim_server_start(), but wait until it listens. */
void testbed_start_server(u32 nr, const struct sim_server_options *options);
/* Boot a host that has the running servers as its seeds and never offloads, and move to it. */
struct testbed_host *testbed_boot(u32 lanes, size_t cache_size);

/* From the current host: create the index, on the server with address @on or, if empty, on all. */
void testbed_create(u32 node_shift, enum yonder_lease_policy policy, const char *on);
/* Open the index on the current host. */
struct sim_index *testbed_open(void);

/* From the current host: add a segment on @server, with all of it allocated. Returns its number. */
u32 testbed_add_segment(u32 server, enum yonder_space space, u32 size);
/* All zeros if no server has segment @nr. */
struct testbed_segment testbed_segment(u32 nr);
/* Where a server keeps node @ptr of the index, once a host has opened that. */
struct yonder_node *testbed_node(u64 ptr);

#endif /* _SIM_TESTBED_H */
