/* SPDX-License-Identifier: GPL-2.0-only */
/* A mover that goes a step at a time, so that any party can fail at any step. It is host C. */
#ifndef _SELFTESTS_SERVER_MOVER_H
#define _SELFTESTS_SERVER_MOVER_H

#include <linux/string.h>
#include <yonder/wire/lease.h>

#include "unit/server/pool.h"

#define NODES		YONDER_WIRE_NODES
#define TAKEN		3		/* nodes */
#define BYTE		0x5a
#define CALM_MS		12000

#define at(server)	(&C->links[server].client)
#define settled(client, op, ...)	mock_await(client, post(client, op, __VA_ARGS__), 2000)

struct mover {
	u32 from, to, done;
	struct yonder_wire_move move;
	struct yonder_wire_verdict original, copy;
	struct yonder_wire_key source, target;
};

#define MOVER(source)	((struct mover){ .from = (source), .to = !(source) })

enum { BEGIN, CREATE, RECALL, FREEZE, COPY, COMMIT, KEEP, DESTROY, SEGMENT_STEPS };
enum { LEAVE, CARRY, DEPART, ADOPT, RELABEL, HOME_STEPS };
enum fault { GIVES_UP, DIES, FREEZES, LOSES_0, LOSES_1, KILLS_0, KILLS_1, FAULTS };

/* A kind of move. */
struct move_kind {
	int (*step)(struct mover *mover);
	u32 steps;
	void (*give_up)(struct mover *mover);
};

extern const struct move_kind of_segment, of_home;

/* The last chunk that a mover has carried. */
extern struct message scratch;

int send_verdict(struct client *client, u8 op, struct yonder_wire_verdict verdict, u32 fate);
struct yonder_wire_table *table_at(u32 home);
bool is_home(u32 server);

/* An index with its home on server 0, and one segment in use on @holder. */
struct made make_used_index(u32 holder);

/* A region of one segment on server 0, which is its home. */
void make_filled_region(void);

/* The segment of make_used_index() is on @holder alone, whole and usable. */
void require_intact(u32 home, u32 holder);

int open_region_as(struct client *client, u32 mode, __le64 owner_epoch);
int open_region(struct client *client, __le64 owner_epoch);
int segment_step(struct mover *mover);
int home_step(struct mover *mover);

/* Go on to just before step @until. A connection that has ended answers nothing. */
int advance(struct mover *mover, int (*step)(struct mover *mover), u32 until);

void settle_by_asking(struct mover *mover);
void give_up_segment(struct mover *mover);
void give_up_home(struct mover *mover);

/* A mover that lives goes on as far as it can, and then gives up. */
void inject(enum fault fault, struct mover *mover, const struct move_kind *kind);

void start_on_shm(void);
void stop_on_shm(void);

#endif /* _SELFTESTS_SERVER_MOVER_H */
