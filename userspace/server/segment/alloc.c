// SPDX-License-Identifier: GPL-2.0-only
/* Allocating nodes and values inside the segments of an index. */

#include <yonder/wire/move.h>

#include "segment/segment.h"

/* A bitmap has no journal. Half of a change to it only leaks, but fails its checksum. */
static struct extent_map *change_bitmap(struct segment *segment)
{
	segment_set(segment, changing, cpu_to_le32(1));
	return &segment->map;
}

void segment_bitmap_changed(struct segment *segment)
{
	segment_set(segment, bitmap_sum, cpu_to_le64(segment->map.sum));
	segment_set(segment, changing, 0);
}

static int check_epoch(struct request *req, struct object *object, __le64 epoch)
{
	struct segment *segment;

	if (le64_to_cpu(epoch) < object->epoch)
		return refuse(req, ESTALE, "the index has been repaired since");
	if (le64_to_cpu(epoch) == object->epoch)
		return 0;
	object->epoch = le64_to_cpu(epoch);
	idmap_for_each(segment, &object->segments)
		segment_set(segment, epoch, epoch);
	return 0;
}

static bool may_serve(const struct segment *segment, const struct yonder_wire_alloc *alloc)
{
	const struct yonder_wire_label *label = &segment->record->label;
	enum yonder_store_segment_state state = segment_state(segment);

	if (label->space != alloc->space || !segment->unit || segment_is_frozen(segment))
		return false;
	if (alloc->serial && alloc->serial != label->serial)
		return false;
	return state == YONDER_SEGMENT_KEPT || (state == YONDER_SEGMENT_NEW && alloc->serial);
}

/* Returns how many pieces it added to the reply. */
static u32 alloc_from(struct request *req, struct segment *segment, u32 len, u32 count)
{
	struct yonder_wire_extent *extent;
	u32 total = 0, pieces, start;

	if (segment->map.used == segment->map.units)
		return 0;
	while (reply_has_room(req, sizeof(*extent))) {
		pieces = extent_alloc(change_bitmap(segment), len / segment->unit, count - total,
				      &start);
		if (!pieces)
			break;
		extent = reply_add(req, sizeof(*extent));
		extent->nr = segment->record->label.nr;
		extent->offset = cpu_to_le32(start * segment->unit);
		extent->len = cpu_to_le32(pieces * len);
		total += pieces;
	}
	segment_bitmap_changed(segment);
	return total;
}

int serve_alloc(struct request *req)
{
	const struct yonder_wire_alloc *alloc = req->body;
	struct object *object = object_find(req->server, alloc->object);
	u32 len = le32_to_cpu(alloc->len), count = le32_to_cpu(alloc->count);
	struct segment *segment;
	int err;

	if (!len || !count || le32_to_cpu(alloc->space) >= YONDER_WIRE_BYTES)
		return refuse(req, EINVAL, "an allocation needs a length, a count and a space");
	if (!object)
		return refuse(req, ENOSPC, "the object has no segment here");
	err = check_epoch(req, object, alloc->epoch);
	if (err)
		return err;

	idmap_for_each(segment, &object->segments) {
		if (!may_serve(segment, alloc))
			continue;
		if (len % segment->unit == 0)
			count -= alloc_from(req, segment, len, count);
		else if (!req->reply_len)
			return refuse(req, EINVAL, "%u bytes are not whole units of %u", len,
				      segment->unit);
		if (!count)
			break;
	}
	return req->reply_len ? 0 : refuse(req, ENOSPC, "the object's segments here are full");
}

/* Free an extent, or take it again, by @change. */
static bool apply(struct object *object, const struct yonder_wire_extent *extent,
		  bool (*change)(struct extent_map *map, u32 start, u32 len))
{
	struct segment *segment = segment_find(object, le32_to_cpu(extent->nr));
	u32 offset = le32_to_cpu(extent->offset), len = le32_to_cpu(extent->len);

	return segment && segment->unit && !(offset % segment->unit) && !(len % segment->unit) &&
	       change(change_bitmap(segment), offset / segment->unit, len / segment->unit);
}

static bool names_frozen(const struct object *object, const struct yonder_wire_extent *extents,
			 u32 count)
{
	for (u32 i = 0; i < count; i++) {
		struct segment *segment = segment_find(object, le32_to_cpu(extents[i].nr));

		if (segment && segment_is_frozen(segment))
			return true;
	}
	return false;
}

int serve_free(struct request *req)
{
	const struct yonder_wire_free *batch = req->body;
	struct object *object = object_find(req->server, batch->object);
	const struct yonder_wire_extent *extents = batch->extents, *bad;
	u32 count = (req->len - sizeof(*batch)) / sizeof(*extents), done = 0;
	int err;

	if ((req->len - sizeof(*batch)) % sizeof(*extents))
		return refuse(req, EINVAL, "the list ends in the middle of an extent");
	if (!object)
		return refuse(req, EUCLEAN, "the object has no segment here");
	if (names_frozen(object, extents, count))
		return refuse(req, EAGAIN, "a segment is being moved");
	err = check_epoch(req, object, batch->epoch);
	if (err)
		return err;

	while (done < count && apply(object, &extents[done], extent_free))
		done++;
	bad = done < count ? &extents[done] : NULL;
	while (bad && done--)
		apply(object, &extents[done], extent_claim);

	for (u32 i = 0; i < count; i++) {
		struct segment *segment = segment_find(object, le32_to_cpu(extents[i].nr));

		if (segment)
			segment_bitmap_changed(segment);
		if (!bad)
			segment_doubt_if_empty(segment);
	}
	if (!bad)
		return 0;
	reply_explain(req, "%u bytes at %u in segment %u of object %016llx are not allocated",
		      le32_to_cpu(bad->len), le32_to_cpu(bad->offset), le32_to_cpu(bad->nr),
		      object->id);
	log_limited("%s cannot free: %s", req->session->hello.host, (char *)req->reply);
	return -EUCLEAN;
}

int serve_bitmap(struct request *req)
{
	const struct yonder_wire_bitmap *page = req->body;
	struct segment *segment = segment_lookup(req->server, page->object, page->nr);
	size_t offset = le32_to_cpu(page->offset), len;

	if (!segment)
		return refuse(req, ENOENT, "there is no such segment");
	if (offset % sizeof(__le64))
		return refuse(req, EINVAL, "a bitmap is read in whole words");

	len = extent_map_bytes(segment->map.units);
	if (offset >= len)
		return 0;
	len = min(len - offset, YONDER_WIRE_BODY_MAX);
	memcpy(reply_add(req, len), (u8 *)segment->map.bits + offset, len);
	return 0;
}

/* Take the units that @word marks, of the 64 from @first. */
static bool claim_word(struct extent_map *map, u32 first, u64 word)
{
	while (word) {
		u32 start = __builtin_ctzll(word);
		u64 rest = word & (word + BIT_ULL(start));

		if (!extent_claim(map, first + start, hweight64(word ^ rest)))
			return false;
		word = rest;
	}
	return true;
}

int serve_segment_mark(struct request *req)
{
	const struct yonder_wire_chunk *chunk = req->body;
	u32 offset = le32_to_cpu(chunk->offset), len = req->len - sizeof(*chunk);
	const __le64 *words = (const void *)chunk->bytes;
	struct segment *segment;
	struct extent_map *map;
	bool sound = true;
	int err;

	segment = segment_find_exact(req->server, chunk->object, chunk->nr, chunk->serial);
	if (!segment || segment_state(segment) != YONDER_SEGMENT_NEW ||
	    segment->coordinator != req->session->id)
		return refuse(req, ESTALE, "the copy has been given up");
	if ((offset | len) % sizeof(*words) ||
	    (u64)offset + len > extent_map_bytes(segment->map.units))
		return refuse(req, EINVAL, "those are not whole words of the bitmap");
	err = check_epoch(req, segment->object, chunk->epoch);
	if (err)
		return err;

	map = change_bitmap(segment);
	for (u32 i = 0; sound && i < len / sizeof(*words); i++)
		sound = claim_word(map, offset * 8 + i * 64, le64_to_cpu(words[i]));
	segment_bitmap_changed(segment);
	return sound ? 0 : refuse(req, EINVAL, "a unit is marked twice, or lies past the end");
}
