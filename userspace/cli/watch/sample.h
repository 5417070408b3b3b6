/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The pool as this host sees it at one instant:
 *
 *	{ "cache_bytes": N, "cache_limit_bytes": N,
 *	  "servers": { ADDR: MEMBER, ... }, "indexes": { NAME: MEMBER, ... }, "regions": ... }
 *
 * A member has the rows of its table in /proc/yonder by their names, "total_ns",
 * and "latency": { BOUND_NS: COUNT, ... } in ascending order. An object that this
 * host does not have open has none of those. A size that a server did not tell is null.
 */
#ifndef YONDER_CLI_SAMPLE_H
#define YONDER_CLI_SAMPLE_H

#include <json-c/linkhash.h>
#include <yonder.h>

#include "../output.h"

/* The pool's objects. Listing them makes the servers work, so a list may be used again. */
struct listing {
	struct yonder_object_info *objects;
	int nr;
	bool complete;
};

void listing_refresh(struct listing *listing);

/* Takes a sample. NULL, with a sentence in @why, if there is no module to ask. */
json_object *sample_take(const struct listing *listing, struct phrase *why);

/* Gives @to the member @name of @from, under the name @as, if there is one. It may be null. */
void copy_member(json_object *to, const char *as, json_object *from, const char *name);

/* The member @name of @object, or NULL if either is absent. */
static inline json_object *member_of(json_object *object, const char *name)
{
	return json_object_object_get(object, name);
}

/* The number that is the member @name of @object, or zero if either is absent. */
static inline uint64_t count_of(json_object *object, const char *name)
{
	return json_object_get_uint64(member_of(object, name));
}

#endif
