/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A dax mapping is a segment of a region that this host reaches by load and store.
 *
 * A segment has dax if its server's store was attached when the region first saw it. Its
 * bytes are then reached through a mapping alone, and never cached. If no mapping can be
 * had any more, it loses its dax for as long as the region is open.
 *
 * A mapping is opened on demand, once the server has noted it, and closed with the gate
 * shut. Page tables can lead to it until it is unmapped. That comes later, since it can
 * wait for memory and so for a reconnect. Only then is the server told, and only then does
 * it reuse the memory.
 */
#ifndef _YONDER_DAX_MAPPING_H
#define _YONDER_DAX_MAPPING_H

#include <linux/mutex.h>
#include <linux/xarray.h>
#include <yonder/wire/dax.h>
#include <yonder/wire/segment.h>

#include "cluster/event_work.h"
#include "region/dax/memory.h"

struct address_space;
struct yonder_conn;
struct yonder_object;

/**
 * struct yonder_dax_mapping - a segment's pages
 * @pages: those pages
 * @stored: a program's page table has been allowed to write to them
 * @holds: faults that are using it outside the gate
 * @store: has @pages; NULL until the server may have noted the mapping
 * @map: what the server has noted
 * @conn: the connection on which it noted that
 * @home: the connection to the object's home at that time
 * @node: on a list of its struct yonder_dax, once it is closed
 */
struct yonder_dax_mapping {
	struct yonder_dax_pages pages;
	bool stored;

	/* private: */
	atomic_t holds;
	struct yonder_dax_store *store;
	struct yonder_wire_map map;
	struct yonder_conn *conn;
	struct yonder_conn *home;
	struct list_head node;
};

/**
 * struct yonder_dax - the dax mappings of one region
 * @object: the region's
 * @mapping: whose page tables lead to them; NULL until some segment has had dax
 * @node: among those that are in use
 * @segments: for each segment that has dax, its mapping, or a value while it has none
 * @closed: mappings that are not yet unmapped; under the object's mutex
 * @lock: for opening and unmapping; guards @writable and @unverified
 * @writable: mappings are opened for writing
 * @unverified: unmapped, but perhaps stored to after their segment had moved
 * @work: unmaps and verifies
 */
struct yonder_dax {
	struct yonder_object *object;
	struct address_space *mapping;
	struct list_head node;
	struct xarray segments;
	struct list_head closed;
	struct mutex lock;		/* outside the gate */
	bool writable;
	struct list_head unverified;
	struct yonder_event_work work;
};

/* Whether any segment has had dax. This does not change while the region has a handle. */
static inline bool yonder_dax_in_use(const struct yonder_dax *dax)
{
	return READ_ONCE(dax->mapping);
}

void yonder_dax_init(struct yonder_dax *dax, struct yonder_object *object);
/* Call once the object is closed at its home, and before the address space goes. */
void yonder_dax_destroy(struct yonder_dax *dax);

/* Give @segment, none of whose bytes has been used yet, dax if its store is attached. */
void yonder_dax_add_segment(struct yonder_dax *dax, const struct yonder_wire_segment *segment,
			    struct address_space *mapping);

/* Inside the gate. NULL if segment @nr has no dax; ERR_PTR(-ENOLINK) if it has to be opened. */
struct yonder_dax_mapping *yonder_dax_find(struct yonder_dax *dax, u32 nr);

/* Whether all that has been done through @dmap so far was done to its segment. */
bool yonder_dax_valid(struct yonder_dax_mapping *dmap);

/* Taken inside the gate, a hold keeps @dmap from being unmapped until it is released. */
void yonder_dax_hold(struct yonder_dax_mapping *dmap);
void yonder_dax_release(struct yonder_dax_mapping *dmap);

/* yonder_segment_try_reach(); and then map a segment that has dax, or take its dax away. */
int yonder_dax_try_open(struct yonder_dax *dax, u32 nr, u64 answer_by, u64 deadline);

/* With the gate shut: close the mapping of segment @nr, if it has one. */
void yonder_dax_close(struct yonder_dax *dax, u32 nr);

/* Unmap the mappings that are closed, and tell their servers. Waits unkillably. */
void yonder_dax_unmap_closed(struct yonder_dax *dax);
/* Call yonder_dax_unmap_closed() for every region; with @close, on all its mappings. */
void yonder_dax_unmap_all(bool close);
/* Choose how mappings are opened. A change closes and unmaps those that there are. */
void yonder_dax_set_writable(struct yonder_dax *dax, bool writable);

/*
 * If a store through a page table may have missed a segment that was being moved,
 * record that as a failed write-back. Fails like yonder_object_enter().
 */
int yonder_dax_verify(struct yonder_dax *dax, u64 deadline);

#endif /* _YONDER_DAX_MAPPING_H */
