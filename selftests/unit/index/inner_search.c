// SPDX-License-Identifier: GPL-2.0-only
/* The search of an inner node, against the fences of its entries, for every short key. */
#include "format/inner.h"

#include <kselftest_harness.h>

#define KEY(text)	{ (const u8 *)(text), sizeof(text) - 1 }
#define LEN_MAX		7

/* The fences share one byte. Some separators tie in the four behind that, or end within them. */
static const struct yonder_child children[] = {
	{ KEY("ma") }, { KEY("ma\0") }, { KEY("mam") }, { KEY("mm") }, { KEY("mm\0\0\0a") },
	{ KEY("mmmmm") }, { KEY("mmmmma") }, { KEY("mmmmmm") }, { KEY("mmmmmma") },
	{ KEY("mmmmmz") }, { KEY("mmz") },
};

/* Write key number @nr, counting from zero for the empty one. Returns its length. */
static u32 key_of(u32 nr, u8 *key)
{
	static const u8 letters[] = { 0, 'a', 'm', 'z' };
	u32 len;

	for (len = 0; nr--; nr /= sizeof(letters))
		key[len++] = letters[nr % sizeof(letters)];
	return len;
}

static bool search_is_right(const struct yonder_node *node, struct yonder_place place)
{
	u32 i = yonder_inner_search(node, &place);
	struct yonder_fences all = yonder_node_fences(node), child = yonder_inner_fences(node, i);

	if (!yonder_inner_covers(node, &place, i))
		return yonder_place_side(place, &all);
	return !yonder_place_side(place, &child);
}

TEST(a_key_gets_its_entry_or_is_seen_to_lie_outside)
{
	struct yonder_header header = { { KEY("ma"), KEY("mz") }, .level = 1 };
	static u64 node[YONDER_NODE_MAX / sizeof(u64)];
	struct yonder_format fmt;
	u8 key[LEN_MAX + 1];

	ASSERT_TRUE(yonder_format_init(&fmt, YONDER_NODE_SHIFT_MAX, 0));
	for (u32 count = 1; count <= ARRAY_SIZE(children); count++) {
		yonder_inner_build(&fmt, (void *)node, &header, children, count);
		for (u32 nr = 0, len; (len = key_of(nr, key)) <= LEN_MAX; nr++) {
			struct yonder_place at = { { key, len } }, before = { at.key, true };

			ASSERT_TRUE(search_is_right((void *)node, at));
			ASSERT_TRUE(search_is_right((void *)node, before));
		}
	}
}

TEST_HARNESS_MAIN
