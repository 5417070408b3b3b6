/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeping an object open at its home, across the ends of connections and moves of the home. */
#ifndef _YONDER_OBJECT_HOME_H
#define _YONDER_OBJECT_HOME_H

#include "object/object.h"

/* Whether the object is open at its home, on a connection that is valid now. */
bool yonder_home_valid(struct yonder_object *object);
/* A reference to the valid connection on which the object is open, or NULL. */
struct yonder_conn *yonder_home_conn(struct yonder_object *object);
/* Like yonder_home_conn(), but also while the lease term has run out. The open lasts as long. */
struct yonder_conn *yonder_home_any_conn(struct yonder_object *object);
/* Wait until yonder_home_valid() is true. */
int yonder_home_wait(struct yonder_object *object, u64 deadline);

/* Send the home a request that is safe to repeat, riding out reconnects. */
int yonder_home_call(struct yonder_object *object, struct yonder_rpc *rpc);

/* The home has said EOWNERDEAD. Start the replay that it waits for, and as a rule give -EAGAIN. */
int yonder_home_barred(struct yonder_object *object);

/* Upgrade a region's open from reading to writing. -EBUSY names a host that is in the way. */
int yonder_home_upgrade(struct yonder_object *object, u64 deadline, char *why);
/* Downgrade a region's open to reading, once flushed. A home that is down hears of it later. */
void yonder_home_downgrade(struct yonder_object *object);

/* Put a time-out, or the object's error, into words unless @why has some. Returns @err. */
int yonder_home_explain(struct yonder_object *object, int err, char *why);

/* For the object's work item: open it if it is OPENING. -EAGAIN asks to be called again. */
int yonder_home_open(struct yonder_object *object);
/* For the object's work item: make it CLOSED, and tell its home. */
void yonder_home_close(struct yonder_object *object);

/* Let go of @conn, which has failed, and of all that was obtained under it. */
void yonder_home_conn_down(struct yonder_object *object, struct yonder_conn *conn);

/* With the gate shut: go to FAILED or CLOSED, with @err. Returns whether all WRITEs are flushed. */
bool yonder_home_end(struct yonder_object *object, enum yonder_object_state state, int err);
/* With the gate shut: end the open, and start another. Returns whether all WRITEs are flushed. */
bool yonder_home_restart(struct yonder_object *object);

#endif /* _YONDER_OBJECT_HOME_H */
