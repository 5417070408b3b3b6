/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reading listings that are longer than one reply. A request names where to go on from, and
 * the reply is the next page. A deadline of zero gives each page io_timeout of its own.
 */
#ifndef _YONDER_CLUSTER_LISTING_H
#define _YONDER_CLUSTER_LISTING_H

#include <yonder/wire/segment.h>

#include "cluster/members.h"

/**
 * struct yonder_listing - how to read one kind of listing
 * @rpc: the request for the first page
 * @skip: a bit for each of the servers that is not to be asked
 * @take_page: Use the @len bytes of @page from @peer, and move its @request on. Return
 *	a positive number for another page, zero at the end, or an error.
 * @arg: for @take_page
 */
struct yonder_listing {
	struct yonder_rpc rpc;
	u64 skip;
	int (*take_page)(const struct yonder_peer *peer, void *request, const void *page, u32 len,
			 void *arg);
	void *arg;
};

/*
 * Read @listing from @nr servers at once. -EINTR and -ENOMEM end it. Any other failure
 * ends only one server's part, and the last of those is returned.
 */
int yonder_listing_read(const struct yonder_listing *listing, const struct yonder_peer *peers,
			unsigned int nr, char *why);

/* Call @visit for each object that one of @nr servers knows of. See yonder_listing_read(). */
int yonder_list_objects(const struct yonder_peer *peers, unsigned int nr, u64 skip,
			int (*visit)(const struct yonder_peer *peer,
				     const struct yonder_wire_object *object, void *arg),
			void *arg, char *why);

/* Call @visit for each segment in the table of object @id at @home. -EIDRM if it has gone. */
int yonder_table_walk(const struct yonder_peer *home, u64 id, u64 deadline,
		      int (*visit)(const struct yonder_wire_segment *segment, void *arg),
		      void *arg, char *why);

#endif /* _YONDER_CLUSTER_LISTING_H */
