/* SPDX-License-Identifier: GPL-2.0-only */
/* Damage to nodes that their checksums do not give away. */
#ifndef _SELFTESTS_FUZZ_SCRIBBLE_H
#define _SELFTESTS_FUZZ_SCRIBBLE_H

#include "fuzz.h"
#include "format/inner.h"
#include "format/leaf.h"

/* Make every checksum match, as far as the lengths say what it covers. */
void reseal(const struct yonder_format *fmt, struct yonder_node *node);

struct scribbler {
	const struct yonder_format *fmt;
	u8 *nodes;
	u32 nr;
	struct input *in;
	struct yonder_node *last;	/* that it spoiled, or NULL */
};

/* Spoil one of the @nr nodes. Most often it is then resealed. */
void scribble(struct scribbler *s);

#endif /* _SELFTESTS_FUZZ_SCRIBBLE_H */
