/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A dax mapping is a segment of a region that this host reaches by load and store.
 *
 * A segment is near if its server's store was attached when the region first saw
 * it. Its bytes are then reached through a dax mapping alone, and never cached. If no
 * dax mapping can be had any more, it becomes far, for as long as the region is open.
 *
 * A dax mapping is opened on demand, once the server has noted it, and closed with the
 * object shut. Page tables can lead to it until it is reaped. That comes later,
 * since it can wait for memory and so for a reconnect. Only then is the server
 * told, and only then does it reuse the memory.
 */
#ifndef _YONDER_DAX_MAPPING_H
#define _YONDER_DAX_MAPPING_H

#include <linux/mutex.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>
#include <yonder/wire/dax.h>
#include <yonder/wire/segment.h>

#include "region/dax/memory.h"

struct address_space;
struct yonder_conn;
struct yonder_object;

/**
 * struct yonder_dax_mapping - a segment's pages
 * @pages: those pages
 * @stored: a mapping of it has been made writable
 * @holds: faults that are using it outside the gate
 * @map: what the server has noted
 * @conn: on which connection
 * @home: that to the object's home, at the time
 * @node: once it is closed
 */
struct yonder_dax_mapping {
	struct yonder_dax_pages pages;
	bool stored;

	/* private: */
	atomic_t holds;
	struct yonder_wire_map map;
	struct yonder_conn *conn;
	struct yonder_conn *home;
	struct list_head node;
};

/**
 * struct yonder_dax - those of one object
 * @mapping: whose page tables lead to them; NULL unless some segment has been near
 * @segments: by segment number: its dax mapping, or a value while it has none
 * @closed: not yet reaped; like @segments, it changes under the object's mutex
 * @lock: for opening and reaping; guards the next two
 * @writable: how they are opened
 * @unverified: reaped, but perhaps stored to after their segment had moved
 * @work: reaps
 */
struct yonder_dax {
	struct address_space *mapping;
	struct xarray segments;
	struct list_head closed;
	struct mutex lock;		/* outside the gate */
	bool writable;
	struct list_head unverified;
	struct work_struct work;
};

void yonder_dax_init(struct yonder_dax *dax);
/* Once the object has ended, and before @mapping goes. */
void yonder_dax_destroy(struct yonder_object *object);

/* Make @segment near if it can be. None of its bytes has been used yet. */
void yonder_dax_add_segment(struct yonder_object *object, const struct yonder_wire_segment *segment,
			    struct address_space *mapping);

/* Inside the gate. NULL if segment @nr is far; ERR_PTR(-ENOLINK) if it has to be opened. */
struct yonder_dax_mapping *yonder_dax_find(struct yonder_object *object, u32 nr);

/* Whether all that has been done through @dmap so far was done to its segment. */
bool yonder_dax_valid(struct yonder_dax_mapping *dmap);

/* Taken inside the gate, a hold keeps @dmap from being reaped. */
void yonder_dax_hold(struct yonder_dax_mapping *dmap);
void yonder_dax_release(struct yonder_dax_mapping *dmap);

/* yonder_segment_try_reach(); and then give a near segment a dax mapping, or make it far. */
int yonder_dax_try_open(struct yonder_object *object, u32 nr, u64 answer_by, u64 deadline);

/* With the object shut. */
void yonder_dax_close(struct yonder_object *object, u32 nr);

/* These three return with nothing left to reap, and wait for servers unkillably. */
void yonder_dax_unmap_closed(struct yonder_object *object);
void yonder_dax_close_all(struct yonder_object *object);
void yonder_dax_set_writable(struct yonder_object *object, bool writable);

/*
 * If a store through a mapping may have missed a segment that was being moved,
 * record that as a failed write-back. Fails like yonder_object_enter().
 */
int yonder_dax_verify(struct yonder_object *object, u64 deadline);

/* Now and then. */
void yonder_dax_tick(struct yonder_object *object);

#endif /* _YONDER_DAX_MAPPING_H */
