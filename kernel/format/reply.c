// SPDX-License-Identifier: GPL-2.0-only

#include <asm/byteorder.h>
#include <linux/align.h>
#include <linux/ctype.h>
#include <linux/err.h>
#include <linux/log2.h>
#include <linux/string.h>

#include "format/node.h"
#include "format/reply.h"

const char *yonder_name_fault(const char *name)
{
	if (!*name || *name == '.' || *name == '-')
		return "a name cannot be empty, or start with '.' or '-'";
	for (; *name; name++)
		if (!(isascii(*name) && isalnum(*name)) && !strchr("._-", *name))
			return "a name has only the characters A-Z a-z 0-9 . _ -";
	return NULL;
}

static void decode_attributes(struct yonder_descriptor *desc, const struct yonder_wire_object *wire)
{
	struct yonder_object_info *info = &desc->info;

	info->health = YONDER_HEALTH_OK;
	info->flags = le32_to_cpu(wire->placement) & YONDER_WIRE_PINNED ? YONDER_OBJECT_PINNED : 0;
	if (le32_to_cpu(wire->placement) & YONDER_WIRE_SWAP)
		info->flags |= YONDER_OBJECT_SWAP;
	info->lease_policy = le32_to_cpu(wire->policy);
	info->uid = le32_to_cpu(wire->uid);
	info->gid = le32_to_cpu(wire->gid);
	info->mode = le32_to_cpu(wire->mode) & 0777;
	info->size = le64_to_cpu(wire->size);
	desc->node_size = le32_to_cpu(wire->node_size);
	desc->stripe = le32_to_cpu(wire->stripe);
	desc->apart_from = le64_to_cpu(wire->apart_from);
	memcpy(desc->super, wire->super, sizeof(desc->super));
}

bool yonder_object_decode(struct yonder_descriptor *desc, const struct yonder_wire_object *wire,
			  u64 sender)
{
	size_t len = strnlen(wire->name, sizeof(wire->name));
	struct yonder_object_info *info = &desc->info;

	memset(desc, 0, sizeof(*desc));
	if (!wire->id || !wire->home.id || len > YONDER_NAME_MAX || yonder_name_fault(wire->name))
		return false;
	memcpy(info->name, wire->name, len);
	info->id = le64_to_cpu(wire->id);
	info->kind = le32_to_cpu(wire->kind);
	info->health = YONDER_HEALTH_LOST;
	info->flags = YONDER_OBJECT_NO_ATTRS;
	desc->home = wire->home;
	if (le64_to_cpu(wire->home.id) != sender)
		return true;

	decode_attributes(desc, wire);
	if (info->kind == YONDER_KIND_REGION)
		return is_power_of_2(desc->stripe);
	return info->kind != YONDER_KIND_INDEX ||
	       (is_power_of_2(desc->node_size) && desc->node_size <= YONDER_WIRE_SEGMENT_ALIGN &&
		info->lease_policy <= YONDER_LEASES_OFF);
}

int yonder_range_decode(const struct yonder_wire_range *wire, size_t len,
			struct yonder_fences *range, u32 *mode)
{
	size_t used;

	if (len < sizeof(*wire))
		return -EPROTO;
	range->low.len = le16_to_cpu(wire->from_len);
	range->high.len = le16_to_cpu(wire->to_len);
	*mode = le32_to_cpu(wire->mode);
	used = sizeof(*wire) + range->low.len + range->high.len;
	if (range->low.len > YONDER_KEY_MAX || range->high.len > YONDER_KEY_MAX || used > len ||
	    *mode > YONDER_LEASE_EXCLUSIVE)
		return -EPROTO;
	range->low.data = (const u8 *)wire + sizeof(*wire);
	range->high.data = range->low.data + range->low.len;
	return used;
}

int yonder_holder_decode(struct yonder_holder *holder, const struct yonder_wire_holding *wire,
			 size_t len, u64 self)
{
	size_t i, head = offsetof(struct yonder_wire_holding, range);
	struct yonder_fences range;
	int used;

	memset(holder, 0, sizeof(*holder));
	used = len < head ? -EPROTO : yonder_range_decode((const void *)wire + head, len - head,
							  &range, &holder->mode);
	if (used < 0)
		return used;

	for (i = 0; i < sizeof(holder->host) - 1 && wire->host[i]; i++)
		holder->host[i] = isascii(wire->host[i]) && isgraph(wire->host[i]) ?
				  wire->host[i] : '?';
	holder->connection = le64_to_cpu(wire->client);
	if (holder->connection == self)
		holder->flags |= YONDER_HOLDER_SELF;
	if (le32_to_cpu(wire->flags) & YONDER_WIRE_STICKY)
		holder->flags |= YONDER_HOLDER_EXPLICIT;
	holder->from_len = range.low.len;
	holder->to_len = range.high.len;
	memcpy(holder->from, range.low.data, range.low.len);
	memcpy(holder->to, range.high.data, range.high.len);
	return ALIGN(head + used, 8);
}

static bool entry_valid(const struct yonder_wire_segment *entry, u32 first)
{
	u32 nr = le32_to_cpu(entry->nr), size = le32_to_cpu(entry->size);

	return nr >= first && nr < YONDER_WIRE_SEGMENTS_MAX && size &&
	       size <= YONDER_WIRE_SEGMENT_MAX && IS_ALIGNED(size, YONDER_WIRE_SEGMENT_ALIGN) &&
	       entry->server.id && le32_to_cpu(entry->space) <= YONDER_WIRE_BYTES;
}

int yonder_table_decode(const struct yonder_wire_table *table, size_t len, u32 first)
{
	int count, i;

	if (len < sizeof(*table))
		return -EUCLEAN;
	count = (len - sizeof(*table)) / sizeof(*table->segments);
	for (i = 0; i < count; i++) {
		if (!entry_valid(&table->segments[i], first))
			return -EUCLEAN;
		first = le32_to_cpu(table->segments[i].nr) + 1;
	}
	return count;
}
