/* SPDX-License-Identifier: GPL-2.0-only */
/* Damage to nodes that their checksums do not give away. */
#ifndef _SELFTESTS_FUZZ_SCRIBBLE_H
#define _SELFTESTS_FUZZ_SCRIBBLE_H

#include "fuzz.h"
#include "index/node.h"

/* Make every checksum match, as far as the lengths say what it covers. */
void reseal(const struct yonder_format *fmt, struct yonder_node *node);

/* Spoil one of the @nr nodes at @nodes, and return it. Most often it is then resealed. */
struct yonder_node *scribble(const struct yonder_format *fmt, void *nodes, u32 nr,
			     struct input *in);

#endif /* _SELFTESTS_FUZZ_SCRIBBLE_H */
