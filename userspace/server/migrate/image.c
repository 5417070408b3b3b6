// SPDX-License-Identifier: GPL-2.0-only
/* Packing a home for another server, and unpacking it there. */

#include "migrate/migrate.h"

static size_t record_size(u32 entries)
{
	return sizeof(struct yonder_store_object) + entries * sizeof(struct yonder_store_entry);
}

static struct yonder_store_lost_holder *image_lost_holders(const struct yonder_store_image *image)
{
	return (void *)(image + 1) + record_size(le32_to_cpu(image->entries));
}

static u64 image_size(u32 entries, u32 lost_holders)
{
	return sizeof(struct yonder_store_image) + record_size(entries) +
	       (u64)lost_holders * sizeof(struct yonder_store_lost_holder);
}

/* One mode that conflicts with all that @holder's modes do. */
static u32 widest_mode(const struct lease_table *table, const struct lease_holder *holder)
{
	u32 modes = 0;

	for (u32 i = 0; i < table->spans; i++)
		modes |= BIT(holder->cells[i].held) | BIT(holder->cells[i].next);
	modes &= ~BIT(YONDER_LEASE_NONE);
	if (!modes)
		return YONDER_LEASE_NONE;
	return is_power_of_2(modes) ? ilog2(modes) : YONDER_LEASE_EXCLUSIVE;
}

/* Have the table of a home that moves whole name the copies of this server's segments. */
static void name_copies(const struct home *home, struct yonder_store_entry *table, u32 entries)
{
	for (u32 nr = 0; nr < entries; nr++) {
		struct yonder_wire_segment *segment = &table[nr].segment;

		if (le32_to_cpu(table[nr].state) != YONDER_ENTRY_COMMITTED ||
		    segment->server.id != descriptor(home)->home.id)
			continue;
		segment->serial = cpu_to_le64(move_copy_serial(&home->move, nr));
		segment->server = home->move.to;
	}
}

struct yonder_store_image *image_pack(const struct home *home, const struct yonder_wire_server *to,
				      u32 *len)
{
	u32 entries = table_length(home), lost_holders = list_count_nodes(&home->leases.holders);
	u64 now = home->object->server->now;
	struct yonder_store_object *record;
	struct yonder_store_lost_holder *lost;
	struct yonder_store_image *image;
	struct lease_holder *holder;

	*len = image_size(entries, lost_holders);
	image = calloc(1, *len);
	if (!image)
		return NULL;

	image->version = cpu_to_le32(YONDER_STORE_IMAGE_VERSION);
	image->entries = cpu_to_le32(entries);
	image->lost_holders = cpu_to_le32(lost_holders);
	image->from = descriptor(home)->home;
	record = memcpy(image + 1, home->record, record_size(entries));
	record->object.home = *to;
	if (home->move.whole)
		name_copies(home, record->table, entries);

	lost = image_lost_holders(image);
	list_for_each_entry(holder, &home->leases.holders, node) {
		lost->client = cpu_to_le64(holder->client);
		lost->mode = cpu_to_le16(widest_mode(&home->leases, holder));
		lost->flags = cpu_to_le16(holder->flushed ? YONDER_LOST_HOLDER_FLUSHED : 0);
		lost->left_ms = cpu_to_le32(DIV_ROUND_UP(max(holder->expires, now) - now,
							 NSEC_PER_MSEC));
		memcpy(lost++->host, holder->host, sizeof(holder->host));
	}
	return image;
}

bool image_is_sound(const struct server *server, const struct yonder_store_image *image, u32 len)
{
	const struct yonder_store_object *record = image_record(image);
	const struct yonder_store_lost_holder *lost;

	if (len < sizeof(*image) || le32_to_cpu(image->version) != YONDER_STORE_IMAGE_VERSION ||
	    le32_to_cpu(image->entries) > YONDER_WIRE_SEGMENTS_MAX ||
	    len != image_size(le32_to_cpu(image->entries), le32_to_cpu(image->lost_holders)))
		return false;
	if (!image->from.id || !wire_string_ok(image->from.addr) || !record->object.id ||
	    !record->committed || !name_is_valid(record->object.name) ||
	    descriptor_fault(&record->object, server->id))
		return false;

	for (u32 nr = 0; nr < le32_to_cpu(image->entries); nr++) {
		u32 state = le32_to_cpu(record->table[nr].state);

		if (!entry_is_sound(record, nr) ||
		    (state != YONDER_ENTRY_FREE && state != YONDER_ENTRY_COMMITTED))
			return false;
	}
	lost = image_lost_holders(image);
	for (u32 i = 0; i < le32_to_cpu(image->lost_holders); i++)
		if (!lost[i].client || le16_to_cpu(lost[i].mode) > YONDER_LEASE_EXCLUSIVE ||
		    !wire_string_ok(lost[i].host))
			return false;
	return true;
}

int image_unpack(struct server *server, const struct yonder_store_image *image)
{
	struct object *object = object_get(server, le64_to_cpu(image_record(image)->object.id));
	const struct yonder_store_lost_holder *lost = image_lost_holders(image);
	int err = 0;

	if (!object)
		return -ENOMEM;
	if (!object->home)
		err = home_create(object, image_record(image), le32_to_cpu(image->entries));
	for (u32 i = 0; !err && i < le32_to_cpu(image->lost_holders); i++, lost++) {
		if (!holder_record_inherit(object->home, lost)) {
			home_destroy(object->home);
			err = -ENOMEM;
		}
	}
	object_prune(object);
	return err;
}
