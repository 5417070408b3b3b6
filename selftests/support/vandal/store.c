// SPDX-License-Identifier: GPL-2.0-only

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <yonder/store.h>

#include "fuzz/lib/scribble.h"
#include "support/must.h"
#include "store.h"

#define NODES_MAX	256

static struct {
	u8 *bytes;
	struct yonder_format fmt;
	u64 root;
	u8 *values;
	u32 nr;
	struct yonder_node *places[NODES_MAX];
} store;

static void map_store(const char *path)
{
	int fd = open(path, O_RDWR);

	store.bytes = mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (store.bytes == MAP_FAILED)
		die("cannot map %s: %m", path);
	close(fd);
}

static void note_segment(const struct yonder_store_segment *segment, u8 *data)
{
	data += le64_to_cpu(segment->offset);
	if (le32_to_cpu(segment->label.space) == YONDER_WIRE_VALUES) {
		store.values = store.values ?: data;
		return;
	}
	for (u32 at = 0; at < le32_to_cpu(segment->label.size); at += YONDER_NODE_MAX)
		if (store.nr < NODES_MAX && ((struct yonder_node *)(data + at))->self)
			store.places[store.nr++] = (void *)(data + at);
}

static void find_index(const char *name)
{
	const struct yonder_store_super *super = (void *)store.bytes;
	void *blocks = store.bytes + le64_to_cpu(super->blocks_offset);
	u32 pages;

	for (size_t page = 0; page < le32_to_cpu(super->state.top); page += pages) {
		const struct yonder_store_block *block = blocks + page * YONDER_STORE_PAGE;
		const struct yonder_store_segment *segment = (const void *)block;
		const struct yonder_store_object *object = (const void *)block;
		const struct yonder_index_super *index = (const void *)object->object.super;
		u32 type = le16_to_cpu(block->type);

		pages = le32_to_cpu(block->pages) ?: 1;
		if (type == YONDER_STORE_SEGMENT && !strcmp(segment->label.name, name))
			note_segment(segment, store.bytes + le64_to_cpu(super->data_offset));
		if (type == YONDER_STORE_OBJECT && !strcmp(object->object.name, name)) {
			yonder_format_init(&store.fmt, le32_to_cpu(index->node_shift),
					   le64_to_cpu(index->seed));
			store.root = le64_to_cpu(index->root);
		}
	}
	if (!store.nr || !store.root || !store.values)
		die("the store does not hold '%s'", name);
}

void store_find(const char *path, const char *index)
{
	map_store(path);
	find_index(index);
}

/*
 * On a copy, as the scribbler trusts what it has checked. An inner node is put
 * back the next time, or soon no operation would get past the top of the tree.
 */
void store_scribble(const void *choices, size_t len)
{
	static u8 copies[NODES_MAX * YONDER_NODE_MAX] __aligned(8);
	static u8 before[YONDER_NODE_MAX] __aligned(8);
	static struct yonder_node *last, *place;
	struct input in = { choices, len };
	struct scribbler scribbler = { &store.fmt, copies, store.nr, &in, last };

	if (place && ((struct yonder_node *)before)->level)
		memcpy(place, before, YONDER_NODE_MAX);
	for (size_t i = 0; i < store.nr; i++)
		memcpy(copies + i * YONDER_NODE_MAX, store.places[i], YONDER_NODE_MAX);
	store.values[take_below(&in, YONDER_WIRE_SEGMENT_ALIGN)]++;
	scribble(&scribbler);

	last = scribbler.last;
	place = store.places[((u8 *)last - copies) / YONDER_NODE_MAX];
	memcpy(before, place, YONDER_NODE_MAX);
	memcpy(place, last, YONDER_NODE_MAX);
}

void store_tie_in_a_knot(void)
{
	struct yonder_header header = { .self = store.root, .level = 2 };
	struct yonder_child child = { .ptr = store.root };

	for (u32 i = 0; i < store.nr; i++)
		yonder_inner_build(&store.fmt, store.places[i], &header, &child, 1);
}
