// SPDX-License-Identifier: GPL-2.0-only
/* Small segments that go back as soon as they are empty, so that their numbers get reused. */
#include <linux/align.h>
#include <linux/minmax.h>
#include <stdlib.h>

#include "pool.h"
#include "server.h"

struct segment segments[SEGMENTS_MAX];
u64 repair_epoch;

static u32 lent[SERVERS_MAX];
static u32 generations[SERVERS_MAX];

u32 space_unit(enum yonder_space space)
{
	return space == YONDER_SPACE_NODES ? 1 << config.node_shift : YONDER_VALUE_UNIT;
}

void segments_create(void)
{
	memset(lent, 0, sizeof(lent));
	memset(generations, 0, sizeof(generations));
	repair_epoch = 0;
}

static void segment_destroy(struct segment *segment)
{
	lent[segment->server] -= segment->size;
	free(segment->map.bits);
	free(segment->bytes);
	*segment = (struct segment){};
}

void segments_destroy(void)
{
	for (u32 nr = 0; nr < SEGMENTS_MAX; nr++)
		if (segments[nr].bytes)
			segment_destroy(&segments[nr]);
}

static struct segment *segment_create(u32 server, const struct yonder_extent *extent)
{
	u32 unit = space_unit(extent->space), nr = 0, units;
	struct segment *segment;

	units = max(extent->len, config.segment_bytes) / unit;
	while (nr < SEGMENTS_MAX && segments[nr].bytes)
		nr++;
	if (nr == SEGMENTS_MAX || lent[server] + units * unit > config.pool_bytes)
		return NULL;
	segment = &segments[nr];
	*segment = (struct segment){ must_alloc(units, unit), units * unit, server };
	segment->space = extent->space;
	generations[server]++;
	segment->addr = (u64)generations[server] << YONDER_WIRE_GENERATION_SHIFT;
	segment->rkey = memory_register(server, segment->bytes, segment->addr, segment->size,
					"seg%u", nr);
	extent_map_init(&segment->map, must_alloc(extent_map_bytes(units), 1), units);
	lent[server] += segment->size;
	trace("s%u creates seg%u, of %u units of %u", server, nr, units, unit);
	return segment;
}

static bool alloc_in(struct segment *segment, struct yonder_extent *extent)
{
	u32 unit = space_unit(extent->space), start;

	if (!segment || !extent_alloc(&segment->map, extent->len / unit, 1, &start))
		return false;
	extent->segment = segment - segments;
	extent->offset = start * unit;
	trace("allocates seg%u+%#x %u", extent->segment, extent->offset, extent->len);
	return true;
}

bool segment_alloc(u32 server, struct yonder_extent *extent)
{
	for (struct segment *segment = segments; segment < segments + SEGMENTS_MAX; segment++)
		if (segment->bytes && segment->server == server && !segment->retiring &&
		    segment->space == extent->space && alloc_in(segment, extent))
			return true;
	return alloc_in(segment_create(server, extent), extent);
}

void segment_free(const struct yonder_extent *extent)
{
	struct segment *segment = &segments[extent->segment % SEGMENTS_MAX];
	u32 unit = space_unit(extent->space);
	struct session *session;

	if (extent->segment >= SEGMENTS_MAX || !segment->bytes || segment->space != extent->space ||
	    !IS_ALIGNED(extent->offset | extent->len, unit) ||
	    !extent_free(&segment->map, extent->offset / unit, extent->len / unit))
		fail("seg%u+%#x %u is freed, but is not allocated", extent->segment, extent->offset,
		     extent->len);
	trace("frees seg%u+%#x %u", extent->segment, extent->offset, extent->len);
	if (segment->map.used || one_in(4))
		return;
	segment->retiring = true;
	list_for_each_entry(session, &sessions, node)
		object_recall_segments(session->link->host->object);
	segments_reap();
}

static bool is_known(u32 nr)
{
	struct session *session;

	list_for_each_entry(session, &sessions, node)
		if (object_knows(session->link->host->object, nr))
			return true;
	return false;
}

void segments_reap(void)
{
	for (u32 nr = 0; nr < SEGMENTS_MAX; nr++) {
		if (!segments[nr].retiring || is_known(nr))
			continue;
		trace("s%u destroys seg%u", segments[nr].server, nr);
		tally.segments_freed++;
		memory_revoke(segments[nr].rkey);
		segment_destroy(&segments[nr]);
	}
}
