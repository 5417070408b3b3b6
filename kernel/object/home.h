/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeping an object open at its home, across the ends of connections. */
#ifndef _YONDER_OBJECT_HOME_H
#define _YONDER_OBJECT_HOME_H

#include "object/object.h"

/* A reference to the valid connection on which the object is open, or NULL. */
struct yonder_conn *yonder_home_conn(struct yonder_object *object);
/* The same, waiting; an ERR_PTR() has one of the errors of access.h. */
struct yonder_conn *yonder_home_wait(struct yonder_object *object, u64 deadline);

/* Make a request that is safe to repeat, riding out reconnects. */
int yonder_home_call(struct yonder_object *object, struct yonder_rpc *rpc);

/* Have a region that is open for reading for writing too. -EBUSY names a host in the way. */
int yonder_home_upgrade(struct yonder_object *object, u64 deadline, char *why);
/* Go back to reading, with all writes flushed. A home that is out of reach hears of it later. */
void yonder_home_downgrade(struct yonder_object *object);

/* Put one of the errors of access.h into words, unless @why has some. */
int yonder_home_explain(struct yonder_object *object, int err, char *why);

/* From the object's work item. Opening gives -EAGAIN to be called again. */
int yonder_home_open(struct yonder_object *object);
void yonder_home_close(struct yonder_object *object);

/* Let a forming object use the connection that created it. */
int yonder_home_adopt(struct yonder_object *object, struct yonder_conn *conn);

/* Let go of @conn, which has failed, and of all that was obtained under it. */
void yonder_home_conn_down(struct yonder_object *object, struct yonder_conn *conn);

/* Under the object's mutex: tell its user that its size may have changed. */
void yonder_home_changed(struct yonder_object *object);

/* With the object shut. */

/* Flush, and drop every lease. Returns whether the flush was complete. */
bool yonder_home_yield(struct yonder_object *object);
/* The same, and fail all further use with @err. */
bool yonder_home_end(struct yonder_object *object, int err);
/* The same as yielding; then end the open, and start on another, wherever the home is. */
bool yonder_home_leave(struct yonder_object *object);

#endif /* _YONDER_OBJECT_HOME_H */
