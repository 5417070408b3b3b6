/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Hosts that run the module's rules for members, against servers that are only a list
 * and a set of names. A step is chosen at one moment and taken at another, and its
 * reply can be lost, so any interleaving of hosts can be forced.
 */
#ifndef _SELFTESTS_VIEW_MODEL_H
#define _SELFTESTS_VIEW_MODEL_H

#include "cluster/view.h"
#include "sim/core/dice.h"

#define SERVERS	5
#define HOSTS	3
#define NAMES	3

/* The one at each address. */
struct server {
	u64 id;
	bool off;
	u32 life;			/* raised when it ends its connections */
	u64 objects[NAMES];		/* by name: the id of one that has its home here, or zero */
	bool has_segments;
	struct yonder_wire_members list;
};

struct host {
	struct yonder_view view;
	struct yonder_view_step step;
	bool cut[SERVERS];
	u32 life[SERVERS];		/* of the server, when it connected */
};

extern struct server servers[SERVERS];
extern struct host hosts[HOSTS];

/* Fresh servers, and hosts with no seeds. */
void model_reset(u64 seed);

u32 server_news(const struct server *server);
/* It gets a new id and holds nothing. The packaged service keeps its list. */
void server_wipe(struct server *server, bool keep_list);

/* Load the module anew, with a bit of @seeds for each server. */
void host_boot(struct host *host, u32 seeds);
struct yonder_view_slot *host_slot(struct host *host, u32 server);
u32 slot_server(const struct yonder_view_slot *slot);
void host_intend(struct host *host, u32 server, enum yonder_intent intent);

/* Connect to @server, notice that it has gone, or hear its news. */
void host_hear(struct host *host, u32 server);
void host_hear_all(struct host *host);

/* False if there is nothing to do. */
bool host_choose(struct host *host);
void host_act(struct host *host, bool lose_reply);

/* Hear and act until nothing is left to do. False if that does not end. */
bool host_settle(struct host *host);
bool model_settle(void);

/* Entries show as ADDRESS/ID/FLAGS. */
void model_print(void);

/* A bit for the address of each member of @list. */
u32 list_members(const struct yonder_wire_members *list);
u32 list_losses(const struct yonder_wire_members *list);

#endif /* _SELFTESTS_VIEW_MODEL_H */
