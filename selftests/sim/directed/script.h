/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The steps that scripts share. A script keeps a failure that a seed has found, since which seed
 * reaches a case changes with the code, or tries a safeguard whose need seeds show too rarely.
 * Each has two servers, 0 and 1, and two hosts, A and B.
 */
#ifndef _SIM_DIRECTED_SCRIPT_H
#define _SIM_DIRECTED_SCRIPT_H

#include "cluster/lookup.h"
#include "pool/testbed.h"

#define SERVERS		2
#define FENCE_MS	1000
#define TERM		(FENCE_MS * NSEC_PER_MSEC)
#define OLD		1
#define NEW		2

#define require(condition) \
	((condition) ? (void)0 : fail("%s:%d: %s", __FILE__, __LINE__, #condition))

extern const struct sim_server_options options;
extern struct testbed_host *a, *b;
extern struct fiber *script;		/* the test's own thread */
extern u32 not_home;			/* the server that is not the shared index's home */
extern char why[YONDER_WHY_SIZE];

/* Start the servers and the hosts, and go to B. */
void start(void);
/* Go to @host. Steps that name no host run on the current one. */
void be(struct testbed_host *host);

/* Create an index on the server with address @on or, if that is empty, on all. */
int create(const char *name, const char *on);
u32 home_of(const struct yonder_descriptor *desc);
/* Create an index that both hosts have open, and go to A. */
void share_index(const char *on);

/* An operation on the one key that there is. Returns the value's first byte, or the status. */
int operate(struct testbed_host *host, u8 opcode, u8 value, u32 len);
void put(struct testbed_host *host, u8 value);
int get(struct testbed_host *host);
void lease_all(struct testbed_host *host, u32 mode);
/* Pass through the shared index's gate, or return why that cannot be done. */
int enter(struct testbed_host *host);

/* Drain server @nr to the end, or return the error that stopped that. */
int drain(u32 nr);

/* Block the path between @host and @server, both ways. */
void cut_off(struct testbed_host *host, u32 server, u64 ns);
/* The host's NIC finds fault with its connection to @server. */
void break_connection(struct testbed_host *host, u32 server);
/* Kill server @nr and erase its store. Unless @silently, its hosts hear of that at once. */
void lose_store(u32 nr, bool silently);

bool is_reply(const void *message, u32 op);

#endif /* _SIM_DIRECTED_SCRIPT_H */
