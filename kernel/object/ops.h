/* SPDX-License-Identifier: GPL-2.0-only */
/* The one way in which an object calls up, to the index or the region that it holds. */
#ifndef _YONDER_OBJECT_OPS_H
#define _YONDER_OBJECT_OPS_H

#include "format/reply.h"

struct yonder_object;

/**
 * struct yonder_object_ops - what makes an object an index, or a region
 *
 * Each of these four is called once, in this order, with no lock of the object held:
 * @attach: Set up the private data that the others get, or return an ERR_PTR().
 * @stop: The last user has gone. The object may still be open at its home.
 * @detach: The object is closed at its home, and a successor may follow this call.
 * @release: The last reference to the object has gone: free the private data.
 *
 * With the gate shut, and never after @detach:
 * @set_lease: The home has put this host's lease on @range at @mode, an enum
 *	yonder_lease_mode. Earlier WRITEs are flushed. Giving up all keys must not fail.
 * @reset: A connection under the object has ended, or data was lost: forget cached
 *	data. If it was the home's connection, @set_lease has dropped all leases.
 * @segment_gone: Segment @nr has been removed or recalled, or has lost its connection.
 *
 * Under the object's mutex or inside its gate:
 * @resized: The size of a region may have changed. Never called after @detach.
 * @set_epoch: The index's repair epoch is at least @epoch.
 *
 * With no lock held, so that they can take a mutex that ranks above the gate:
 * @tick: Called twice a second, and must not wait.
 * @before_notice: Notice @op is about to shut the gate. @before_ack follows.
 * @before_ack: Notice @op has been applied and is about to be acked. @op is zero if
 *	the notice was for an earlier open.
 * @return_space: Give the servers back the space that is allocated and unused.
 * @replay: The home grants nothing until the index's write log has been replayed. Start
 *	that, and return -EAGAIN; its end is an event. Another error says that it cannot be.
 *
 * All but @attach may be NULL.
 */
struct yonder_object_ops {
	void *(*attach)(struct yonder_object *object);
	void (*stop)(void *data);
	void (*detach)(void *data);
	void (*release)(void *data);

	int (*set_lease)(void *data, const struct yonder_fences *range, u32 mode);
	void (*reset)(void *data);
	void (*segment_gone)(void *data, u32 nr);

	void (*resized)(void *data);
	void (*set_epoch)(void *data, u64 epoch);

	void (*tick)(void *data);
	void (*before_notice)(void *data, u32 op);
	void (*before_ack)(void *data, u32 op);
	int (*return_space)(void *data, u64 deadline);
	int (*replay)(void *data);
};

/* Call operation @op of @object if it has one. One that is missing returns zero. */
#define yonder_object_call(object, op, ...)						\
	((object)->ops->op ? (object)->ops->op((object)->private_data, ##__VA_ARGS__) :	\
			     (typeof((object)->ops->op(NULL, ##__VA_ARGS__)))0)

#endif /* _YONDER_OBJECT_OPS_H */
