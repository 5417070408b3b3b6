/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Objects that are open on this host, of whatever kind.
 *
 * A host opens an object at its home once, however many use it, and keeps an index
 * open for a while after the last of them so that the next finds its leases and its
 * cache. A region is closed at once, as it keeps other hosts out. Users hold an
 * object open; a reference keeps only its memory.
 *
 * In this layer, a call that takes a deadline sleeps killably and rides out
 * reconnects. It fails with -ETIMEDOUT, -EINTR or the object's error.
 */
#ifndef _YONDER_OBJECT_H
#define _YONDER_OBJECT_H

#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "base/deadline.h"
#include "cluster/event.h"
#include "cluster/members.h"
#include "object/gate.h"
#include "object/ops.h"
#include "object/segment.h"

/* yonder_object_change_state() lists the legal changes. */
enum yonder_object_state {
	YONDER_OBJECT_OPENING,		/* not open at its home, and trying to be */
	YONDER_OBJECT_CREATING,		/* not committed, so it has its creator's link alone */
	YONDER_OBJECT_OPEN,
	YONDER_OBJECT_QUIESCED,		/* open, and some host is locking it exclusively */
	YONDER_OBJECT_EXCLUSIVE,	/* this host has that lock; the gate admits one task */
	YONDER_OBJECT_FAILED,		/* dropped, lost or refused, for good */
	YONDER_OBJECT_CLOSED,
};

/* See gate.h. Those that shut it exclude each other by the object's mutex. */
struct yonder_gate {
	int __percpu *inside;		/* entries less exits */
	atomic_t shutters;		/* the tasks that want it shut */
	bool watched;			/* its next opening is to be an event */
	wait_queue_head_t emptied;	/* where the shutters wait */
	wait_queue_head_t opened;	/* where the tasks wait that are kept out */
#ifdef CONFIG_DEBUG_LOCK_ALLOC
	struct lockdep_map dep_map;
#endif
};

/**
 * struct yonder_object - an object that is open on this host
 * @gate: keeps changes apart from use
 * @link: the home's, in the states from CREATING to EXCLUSIVE; else NULL
 * @state: changes, with @link and @error, only in yonder_object_change_state()
 * @error: why it is FAILED (-EIDRM: dropped, -EIO: lost), or -ESHUTDOWN once CLOSED
 * @was_read: this host has read it since the last report to the home
 * @was_written: this host has written it since the last report to the home
 * @sticky: a lease was asked for by range, so it stays open with no users
 * @segments: those that this host knows of, by number
 * @first_segments: the first of @segments again, since each operation looks one up
 * @desc: As it was when this host opened it, but for its home. Read that without
 *	@lock only as a hint: a server that is not the home says so.
 * @cookie: names this open to the home, and in the table of objects
 * @ops: how it calls the index or the region
 * @private_data: the first argument of @ops
 * @ref: keeps the memory
 * @users: under the table's lock
 * @closing: it has no users and takes no more; set under the table's lock
 * @idle_since: when its last user went, in jiffies
 * @home_work: opens it at its home, again after each reconnect, and closes it
 * @open_lock: held over each OPEN and the recording of its reply, so that they go in order
 * @lock: guards changes of @state, @segments, @conns and @home
 * @link_lock: for using @link, or walking @conns, without the gate or @lock
 * @conns: a struct yonder_object_conn for each server that it has dealt with
 * @home: the entry of @conns for its home
 * @table_version: of the home's table of segments, when that last took one away
 * @mode: in which a region is open at its home; changes under @open_lock and @lock
 * @owner_epoch: what a region quotes when it is opened again; changes with @mode
 * @refusal: the home's sentence, if @error is its refusal to open
 * @locked_on: the home's connection, while a task has or is getting the exclusive lock
 * @repair_epoch: the epoch that this task has raised the index to, or zero
 * @flush_chains: one for each lane, so that giving up a lease needs no memory
 * @flush_verbs: the verbs of @flush_chains
 */
struct yonder_object {
	struct yonder_gate gate;
	struct yonder_link *link;
	enum yonder_object_state state;
	int error;
	bool was_read;
	bool was_written;
	bool sticky;
	struct xarray segments;
	const struct yonder_segment *first_segments[64];

	struct yonder_descriptor desc;
	unsigned long cookie;
	const struct yonder_object_ops *ops;
	void *private_data;

	struct kref ref;
	unsigned int users;
	bool closing;
	unsigned long idle_since;
	struct work_struct home_work;

	struct mutex open_lock;		/* outside the gate */
	struct mutex lock;		/* inside the gate */
	spinlock_t link_lock;
	struct list_head conns;
	struct yonder_object_conn *home;
	u64 table_version;
	u32 mode;
	u64 owner_epoch;
	char refusal[YONDER_WHY_SIZE];
	struct yonder_conn *locked_on;
	u64 repair_epoch;
	struct yonder_chain flush_chains[YONDER_WIRE_LANES_MAX];
	struct yonder_verb flush_verbs[YONDER_WIRE_LANES_MAX];
};

static inline __le64 yonder_object_wire_id(const struct yonder_object *object)
{
	return cpu_to_le64(object->desc.info.id);
}

/* Whether some task is waiting for the gate to empty. */
static inline bool yonder_object_shutting(struct yonder_object *object)
{
	return atomic_read(&object->gate.shutters);
}

/* Become a user, and wait until the object is open at its home. May give an ERR_PTR(). */
struct yonder_object *yonder_object_open(const struct yonder_descriptor *desc,
					 const struct yonder_object_ops *ops, u64 deadline,
					 char *why);
/* Add an object with one user. @creator, unless NULL, has created it and not committed it. */
struct yonder_object *yonder_object_add(const struct yonder_descriptor *desc,
					const struct yonder_object_ops *ops,
					struct yonder_conn *creator);
/* Become a user of object @id if it has one already; else NULL. */
struct yonder_object *yonder_object_join(u64 id);
/* Stop being a user. The last user of a region waits until the home has been told. */
void yonder_object_close(struct yonder_object *object);

/* A reference to the first object whose cookie is in *@cookie to @last, or NULL. */
struct yonder_object *yonder_object_find(unsigned long *cookie, unsigned long last);
void yonder_object_put(struct yonder_object *object);

/* Holds a reference during each pass, so the body must not break out. */
#define yonder_for_each_object(object, cookie)					\
	for (cookie = 0; (object = yonder_object_find(&cookie, ULONG_MAX));	\
	     yonder_object_put(object), cookie++)

/* Queue @work with a reference to @object, which the work item must put. */
void yonder_object_queue(struct yonder_object *object, struct work_struct *work);

/* Under the object's mutex. Returns false, and changes nothing, unless the change is legal. */
bool yonder_object_change_state(struct yonder_object *object, enum yonder_object_state state,
				int error);

/*
 * Like yonder_event_wait(), but fails with the object's error if it has one. An object
 * signals an event when it changes state or forgets a segment, and when a move ends.
 */
int yonder_object_wait(struct yonder_object *object, unsigned long *seen, u64 deadline);

/* Evaluate @attempt, and again after each event for as long as it gives -EAGAIN. */
#define yonder_object_retry(object, deadline, attempt) ({			\
	unsigned long __seen = yonder_events();					\
	int __err;								\
										\
	while ((__err = (attempt)) == -EAGAIN) {				\
		__err = yonder_object_wait(object, &__seen, deadline);		\
		if (__err)							\
			break;							\
	}									\
	__err;									\
})

/* Start closing the object if it has no users and no reason to stay open. */
void yonder_object_expire(struct yonder_object *object);

/* Have object @id, if it is open on this host, give back the space that it does not use. */
int yonder_objects_return_space(u64 id, u64 deadline);
/* For struct yonder_server_ops: try again to open each object that is not open at its home. */
void yonder_objects_server_ready(struct yonder_server *server);
/* For struct yonder_server_ops: have every object let go of @conn. */
void yonder_objects_server_down(struct yonder_server *server, struct yonder_conn *conn);
/* For struct yonder_server_ops: obey any notice but EVACUATE. Returns the status for its ack. */
int yonder_object_notice(struct yonder_conn *conn, struct yonder_message *msg);
/* Close all objects, which must have no users, while the servers are still there. */
void yonder_objects_close(void);

int yonder_objects_init(void);
void yonder_objects_exit(void);

#endif /* _YONDER_OBJECT_H */
