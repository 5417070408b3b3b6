/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Checking what servers say of objects. These are pure functions of the bytes
 * received, so they also compile in userspace, where they are fuzzed.
 */
#ifndef _YONDER_FORMAT_REPLY_H
#define _YONDER_FORMAT_REPLY_H

#include <linux/compiler.h>
#include <linux/types.h>
#include <yonder/wire/lease.h>
#include <yonder/wire/segment.h>

struct yonder_fences;

/* An object as the servers describe it. It is incomplete if its home has not answered. */
struct yonder_descriptor {
	struct yonder_object_info info;
	struct yonder_wire_server home;
	u32 node_size;
	u32 stripe;			/* from here to @apart_from: a region's */
	u32 open_mode;			/* for yonder_object_open() to begin with */
	u64 apart_from;
	u8 super[YONDER_WIRE_SUPER_SIZE] __aligned(8);
};

/* What is wrong with a string of at most YONDER_NAME_MAX characters, or NULL. */
const char *yonder_name_fault(const char *name);

/* Fill in @desc, but for its home's address. Its health is LOST unless @sender is its home. */
bool yonder_object_decode(struct yonder_descriptor *desc, const struct yonder_wire_object *wire,
			  u64 sender);

/* Decode a range, or a holder, from @len bytes. Returns how many it used, or -EPROTO. */
int yonder_range_decode(const struct yonder_wire_range *wire, size_t len,
			struct yonder_fences *range, u32 *mode);
int yonder_holder_decode(struct yonder_holder *holder, const struct yonder_wire_holding *wire,
			 size_t len, u64 self);

/* The number of entries in a page that was asked for from @first, or -EUCLEAN. */
int yonder_table_decode(const struct yonder_wire_table *table, size_t len, u32 first);

#endif /* _YONDER_FORMAT_REPLY_H */
