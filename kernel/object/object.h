/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Objects that are open on this host, of whatever kind.
 *
 * A host opens an object at its home once, however many use it, and keeps it
 * open for a while after the last of them so that the next finds its leases and
 * its cache. A region is closed at once, as it keeps other hosts out. Users hold
 * it open; a reference keeps only its memory.
 *
 * What those inside the gate rely on changes between yonder_object_shut_gate() and
 * yonder_object_open_gate(). The order of waiting is: the stash's mutex, the gate,
 * the object's mutex, any spinlock.
 */
#ifndef _YONDER_OBJECT_H
#define _YONDER_OBJECT_H

#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "alloc/cache.h"
#include "cluster/peer.h"
#include "format/reply.h"
#include "object/access.h"
#include "object/gate.h"
#include "region/dax/mapping.h"

/**
 * struct yonder_object_type - what makes an object an index, or a region
 * @ops: how its user hears of changes
 * @attach: Set up the object's @owner and @user, before it is opened.
 * @detach: Undo that. It has no users, and @ops will not be called again.
 * @changed: NULL, or called under the object's mutex when its size may have changed.
 */
struct yonder_object_type {
	const struct yonder_object_ops *ops;
	int (*attach)(struct yonder_object *object, const struct yonder_descriptor *desc);
	void (*detach)(struct yonder_object *object);
	void (*changed)(struct yonder_object *object);
};

/**
 * struct yonder_object_conn - an object's dealings with one server
 * @node: in the object's list, which it never leaves
 * @server: which one
 * @conn: the connection that the object's verbs may use, or NULL
 * @unfenced: the last one ended with WRITEs that may yet land
 */
struct yonder_object_conn {
	struct list_head node;
	struct yonder_wire_server server;
	struct yonder_conn *conn;
	bool unfenced;
};

enum yonder_object_flag {
	YONDER_OBJECT_FORMING,		/* being created, so not open at its home */
	YONDER_OBJECT_CLOSING,
	YONDER_OBJECT_QUIESCED,		/* some host has seized it */
	YONDER_OBJECT_SEIZING,		/* a task of this host is at it */
	YONDER_OBJECT_BARRED,		/* and the gate admits that task alone */
	YONDER_OBJECT_STICKY,		/* a lease was asked for, so stay open */
	YONDER_OBJECT_READING,		/* since the last report */
	YONDER_OBJECT_WRITING,
};

/**
 * struct yonder_object - an object that is open on this host
 * @gate: see access.h
 * @link: the home's, while the object is open there
 * @flags: bits of enum yonder_object_flag
 * @error: for good: -EIDRM once dropped, -EIO once lost, -ESHUTDOWN once closed
 * @segments: those that this host knows of, by number
 * @desc: As it was when this host opened it, but for its home. Read that without
 *	@lock only as a hint: a server that is not the home says so.
 * @cookie: names this open to the home, and in the table of objects
 * @type: NULL if it has no user
 * @owner: for @type
 * @user: the first argument of @type's operations
 * @ref: keeps the memory
 * @users: under the table's lock
 * @idle_since: when the last of them went, in jiffies
 * @home_work: opens it at its home, again after each reconnect, and closes it
 * @open_lock: held over each OPEN and the recording of its reply, so that they go in order
 * @link_lock: for getting at @link from outside the gate
 * @lock: guards changes to @link, @error, @segments, @type and the parts
 * @conns: struct yonder_object_conn
 * @nr_conns: how many
 * @home: one of them
 * @table_version: of the home's table of segments, when it last took one away
 * @mode: in which a region is open at its home; zero for an index
 * @owner_epoch: with which to open it again; both change under @open_lock and @lock
 * @refusal: the home's sentence, if @error is its refusal to open
 * @seizure: the home's connection under which this host has seized it
 * @repairing: the seizure has raised the epoch
 * @flush_chains: so that giving up a lease needs no memory
 * @flush_verbs: likewise
 * @stash: space that this host has taken and not used
 * @dax: segments that it reaches by load and store
 */
struct yonder_object {
	struct yonder_gate gate;
	struct yonder_link *link;
	unsigned long flags;
	int error;
	struct xarray segments;

	struct yonder_descriptor desc;
	unsigned long cookie;
	const struct yonder_object_type *type;
	void *owner;
	void *user;

	struct kref ref;
	unsigned int users;
	unsigned long idle_since;
	struct work_struct home_work;

	struct mutex open_lock;		/* outside the gate */
	spinlock_t link_lock;		/* inside @lock */
	struct mutex lock;		/* inside the stash's mutex */
	struct list_head conns;
	unsigned int nr_conns;
	struct yonder_object_conn *home;
	u64 table_version;
	u32 mode;
	u64 owner_epoch;
	char refusal[YONDER_WHY_SIZE];
	struct yonder_conn *seizure;
	bool repairing;
	struct yonder_chain flush_chains[YONDER_WIRE_LANES_MAX];
	struct yonder_verb flush_verbs[YONDER_WIRE_LANES_MAX];

	struct yonder_alloc_cache stash;
	struct yonder_dax dax;
};

/* Become a user, and wait until it is open at its home. May give an ERR_PTR(). */
struct yonder_object *yonder_object_open(const struct yonder_descriptor *desc,
					 const struct yonder_object_type *type, u64 deadline,
					 char *why);
/* Become a user of object @id if it has one already; else NULL. */
struct yonder_object *yonder_object_join(u64 id);
/* The last user of a region waits until the home has been told. */
void yonder_object_close(struct yonder_object *object);

/* Like yonder_object_enter(), but NULL if that would wait or fail. Does not sleep. */
struct yonder_link *yonder_object_try_enter(struct yonder_object *object);

/* The rest is for the pool. */

static inline __le64 yonder_object_wire_id(const struct yonder_object *object)
{
	return cpu_to_le64(object->desc.info.id);
}

/* An object that @conn has created and not committed; and the end of it. */
struct yonder_object *yonder_object_create_begin(const struct yonder_descriptor *desc,
						 struct yonder_conn *conn);
void yonder_object_create_end(struct yonder_object *object);

/* These return a reference, or NULL. */
struct yonder_object *yonder_object_next(unsigned long *cookie);
struct yonder_object *yonder_object_by_cookie(u64 cookie);
struct yonder_object *yonder_object_by_id(u64 id);
void yonder_object_put(struct yonder_object *object);

/* Holds a reference during each pass, so the body must not break out. */
#define yonder_for_each_object(object, cookie)					\
	for (cookie = 0; (object = yonder_object_next(&cookie));		\
	     yonder_object_put(object), cookie++)

/* Queue @work with a reference, which it must put. */
void yonder_object_queue(struct yonder_object *object, struct work_struct *work);

/* Shut and empty the gate, and take the object's mutex. */
void yonder_object_shut_gate(struct yonder_object *object);
int yonder_object_shut_gate_killable(struct yonder_object *object, u64 deadline);
void yonder_object_open_gate(struct yonder_object *object);

/* Enter a gate that is barred, for the task that barred it. */
int yonder_object_enter_barred(struct yonder_object *object, u64 deadline);

/* Wait for a moment at most, for the gate to open or anything else to change. */
int yonder_object_nap(struct yonder_object *object, u64 deadline);

/* Start closing it if it has no users and no reason to stay. */
void yonder_object_expire(struct yonder_object *object);

int yonder_objects_init(void);
/* Close them all, while the servers are still there. */
void yonder_objects_close(void);
void yonder_objects_exit(void);

#endif /* _YONDER_OBJECT_H */
