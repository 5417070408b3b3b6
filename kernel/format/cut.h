/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Dealing sorted records out to leaves: where each is to end, and at what fence. The items have
 * one prefix, which is that of a leaf whose range has the fences in question within it.
 */
#ifndef _YONDER_FORMAT_CUT_H
#define _YONDER_FORMAT_CUT_H

#include "format/leaf.h"

/* Where more keys are likely to come. The leaves that they have passed are left fuller. */
enum yonder_trend {
	YONDER_KEYS_DESCEND = 2,	/* these are the sixths that the left of two leaves gets */
	YONDER_KEYS_SCATTER = 3,
	YONDER_KEYS_ASCEND = 4,
	YONDER_KEYS_APPEND = 6,		/* they ascend, with no others ahead of them */
};

/* The trend of new keys in a leaf with @nr records, of which some lie @before and @after all. */
enum yonder_trend yonder_trend_of(const struct yonder_fences *fences, u32 nr, u32 before,
				  u32 after);

/* Plan one leaf for all the items, if it leaves room. One that has @overflowed must leave more. */
bool yonder_cut_whole(const struct yonder_format *fmt, struct yonder_header *header,
		      struct yonder_items items, bool overflowed);

/*
 * Plan a leaf for some of the items but not all, and give @header a high fence, which is kept in
 * @fence. Returns how many it takes, or zero if the items cannot belong between its fences.
 */
u32 yonder_cut_first(const struct yonder_format *fmt, struct yonder_header *header,
		     struct yonder_items items, enum yonder_trend trend,
		     struct yonder_keybuf *fence);

/*
 * A leaf leaves out only the prefix that its fences share. If most of the items share a far longer
 * one, set @cuts to fences that have it, and lie wide enough apart for the keys that are to come.
 * Returns how many of them, in order, lie inside @fences: up to two.
 */
u32 yonder_cut_prefix(const struct yonder_fences *fences, struct yonder_items items,
		      struct yonder_keybuf *cuts);

#endif /* _YONDER_FORMAT_CUT_H */
