// SPDX-License-Identifier: GPL-2.0-only

#include <linux/sizes.h>

#include "format/region_layout.h"
#include "home/table.h"

/* Small, so that a small index spreads over servers. Later ones add a quarter. */
#define FIRST_SEGMENT	SZ_256K
#define GROWTH		4

#define for_each_entry(pos, home) \
	for (pos = (home)->record->table; pos < (home)->record->table + table_size(home); pos++)

static u32 room_in(const struct yonder_store_object *record)
{
	size_t room = store_block_size(&record->block) - sizeof(*record);

	return min_t(size_t, room / sizeof(*record->table), YONDER_WIRE_SEGMENTS_MAX);
}

static u32 table_size(const struct home *home)
{
	return room_in(home->record);
}

static bool entry_is(const struct yonder_store_entry *entry, enum yonder_store_entry_state state)
{
	return le32_to_cpu(entry->state) == state;
}

static bool begun_by(const struct yonder_store_entry *entry, u64 connection)
{
	return entry_is(entry, YONDER_ENTRY_BEGUN) && le64_to_cpu(entry->connection) == connection;
}

static void set_state(struct home *home, const struct yonder_store_entry *entry,
		      enum yonder_store_entry_state state)
{
	u64 version = le64_to_cpu(home->record->table_version);

	if (entry_is(entry, YONDER_ENTRY_COMMITTED))
		home_set(home, table_version, cpu_to_le64(version + 1));
	store_set(home->object->server->store, entry, state, cpu_to_le32(state));
}

void table_add_up(const struct home *home, struct yonder_wire_object *out)
{
	const struct yonder_store_entry *entry;
	u32 segments = 0;
	u64 bytes = 0;

	for_each_entry(entry, home) {
		if (entry_is(entry, YONDER_ENTRY_COMMITTED)) {
			segments++;
			bytes += le32_to_cpu(entry->segment.size);
		}
	}
	out->segments = cpu_to_le32(segments);
	out->segment_bytes = cpu_to_le64(bytes);
}

static const struct yonder_store_entry *find_entry(struct home *home, __le32 nr, __le64 serial)
{
	const struct yonder_store_entry *entry;

	if (le32_to_cpu(nr) >= table_size(home))
		return NULL;
	entry = &home->record->table[le32_to_cpu(nr)];
	if (entry_is(entry, YONDER_ENTRY_FREE) || entry->segment.serial != serial)
		return NULL;
	return entry;
}

/* A block of @size or more, with the descriptor and the first @entries of @from; or NULL. */
const struct yonder_store_object *table_new(struct store *store,
					    const struct yonder_store_object *from, u32 entries,
					    size_t size)
{
	struct yonder_store_object *record;

	record = store_block_new(store, YONDER_STORE_OBJECT, sizeof(*record), size);
	if (!record)
		return NULL;
	memcpy(&record->block + 1, &from->block + 1,
	       sizeof(*from) - sizeof(from->block) + entries * sizeof(*from->table));
	for (u32 nr = 0; nr < room_in(record); nr++)
		store_seal(store, &record->table[nr], sizeof(*record->table));
	store_block_keep(store, &record->block);
	return record;
}

static bool grow_table(struct home *home)
{
	const struct yonder_store_object *old = home->record, *record;
	struct store *store = home->object->server->store;

	if (table_size(home) == YONDER_WIRE_SEGMENTS_MAX)
		return false;
	record = table_new(store, old, table_size(home), 2 * store_block_size(&old->block));
	if (!record)
		return false;
	home->record = record;
	store_block_free(store, &old->block);
	return true;
}

static const struct yonder_store_entry *free_entry(struct home *home)
{
	const struct yonder_store_entry *entry;
	u32 size = table_size(home);

	for_each_entry(entry, home)
		if (entry_is(entry, YONDER_ENTRY_FREE))
			return entry;
	return grow_table(home) ? &home->record->table[size] : NULL;
}

const struct yonder_wire_server *table_next_server(const struct home *home, u64 after, u64 skip)
{
	const struct yonder_wire_server *next = NULL;
	const struct yonder_store_entry *entry;

	for_each_entry(entry, home) {
		u64 id = le64_to_cpu(entry->segment.server.id);

		if (entry_is(entry, YONDER_ENTRY_COMMITTED) && id > after && id != skip &&
		    (!next || id < le64_to_cpu(next->id)))
			next = &entry->segment.server;
	}
	return next;
}

const struct yonder_wire_segment *table_committed(const struct home *home, __le32 nr)
{
	const struct yonder_store_entry *entry;

	if (le32_to_cpu(nr) >= table_size(home))
		return NULL;
	entry = &home->record->table[le32_to_cpu(nr)];
	return entry_is(entry, YONDER_ENTRY_COMMITTED) ? &entry->segment : NULL;
}

void table_commit_move(struct home *home, __le32 nr, __le64 serial,
		       const struct yonder_wire_server *to)
{
	const struct yonder_store_entry *entry = &home->record->table[le32_to_cpu(nr)];
	struct yonder_store_entry moved = *entry;

	moved.segment.serial = serial;
	moved.segment.server = *to;
	store_write(home->object->server->store, entry, &moved);
}

u32 table_length(const struct home *home)
{
	u32 length = table_size(home);

	while (length && entry_is(&home->record->table[length - 1], YONDER_ENTRY_FREE))
		length--;
	return length;
}

bool table_is_settled(const struct home *home)
{
	const struct yonder_store_entry *entry;

	for_each_entry(entry, home)
		if (entry_is(entry, YONDER_ENTRY_BEGUN) || entry_is(entry, YONDER_ENTRY_RETIRING))
			return false;
	return true;
}

int serve_table(struct request *req)
{
	struct yonder_wire_table *table = reply_add(req, sizeof(*table));
	const struct yonder_wire_page *page = req->body;
	struct home *home = req->home;
	struct yonder_wire_segment *out;

	table->version = home->record->table_version;
	if (home->move.paused)
		table->paused = cpu_to_le32(le32_to_cpu(home->move.nr) + 1);
	for (u32 nr = le32_to_cpu(page->first); nr < table_size(home); nr++) {
		if (!entry_is(&home->record->table[nr], YONDER_ENTRY_COMMITTED))
			continue;
		out = reply_add(req, sizeof(*out));
		if (!out)
			break;
		*out = home->record->table[nr].segment;
	}
	return 0;
}

static u32 largest_segment(const struct yonder_wire_object *object, __le32 space)
{
	u64 nodes = (u64)YONDER_WIRE_SEGMENT_NODES * le32_to_cpu(object->node_size);

	if (le32_to_cpu(space) != YONDER_WIRE_NODES)
		return YONDER_WIRE_SEGMENT_MAX;
	return min_t(u64, nodes, YONDER_WIRE_SEGMENT_MAX);
}

/* A share of what that one server has, so that many servers stay level with each other. */
static u32 suitable_size(const struct home *home, const struct yonder_wire_segment *wanted)
{
	const struct yonder_store_entry *entry;
	u64 bytes = 0;

	for_each_entry(entry, home)
		if (entry_is(entry, YONDER_ENTRY_COMMITTED) &&
		    entry->segment.space == wanted->space &&
		    entry->segment.server.id == wanted->server.id)
			bytes += le32_to_cpu(entry->segment.size);

	bytes = max_t(u64, bytes / GROWTH, max_t(u32, le32_to_cpu(wanted->size), FIRST_SEGMENT));
	return min_t(u64, ALIGN(bytes, YONDER_WIRE_SEGMENT_ALIGN),
		     largest_segment(descriptor(home), wanted->space));
}

static const char *segment_fault(const struct yonder_wire_object *object,
				 const struct yonder_wire_segment *wanted)
{
	u32 space = le32_to_cpu(wanted->space), size = le32_to_cpu(wanted->size);
	bool region = le32_to_cpu(object->kind) == YONDER_KIND_REGION;

	if (!wanted->server.id || !wire_string_ok(wanted->server.addr))
		return "it names no server";
	if (region ? space != YONDER_WIRE_BYTES : space >= YONDER_WIRE_BYTES)
		return "its space does not suit the object";
	if (size > largest_segment(object, wanted->space))
		return "it is too large";
	if (!region)
		return NULL;
	if (!segment_size_ok(size))
		return "its size is not aligned";
	if (le16_to_cpu(wanted->width) > YONDER_SERVERS_MAX ||
	    le16_to_cpu(wanted->column) >= le16_to_cpu(wanted->width))
		return "its column is not in its stripe set";
	return NULL;
}

bool entry_is_sound(const struct yonder_store_object *record, u32 nr)
{
	const struct yonder_store_entry *entry = &record->table[nr];

	return entry_is(entry, YONDER_ENTRY_FREE) ||
	       (le32_to_cpu(entry->state) <= YONDER_ENTRY_RETIRING && entry->segment.serial &&
		le32_to_cpu(entry->segment.nr) == nr &&
		segment_size_ok(le32_to_cpu(entry->segment.size)) &&
		!segment_fault(&record->object, &entry->segment));
}

bool table_is_sound(const struct store *store, const struct yonder_store_object *record)
{
	for (u32 nr = 0; nr < room_in(record); nr++) {
		const struct yonder_store_entry *entry = &record->table[nr];

		if (!store_record_ok(store, entry, sizeof(*entry)) || !entry_is_sound(record, nr))
			return false;
	}
	return true;
}

static bool starts_from(const struct yonder_store_entry *entry, u64 offset)
{
	return entry_is(entry, YONDER_ENTRY_COMMITTED) &&
	       le64_to_cpu(entry->segment.start) >= offset;
}

static void drop_outer_stripe_sets(struct home *home)
{
	const struct yonder_store_entry *entry;

	for_each_entry(entry, home)
		if (starts_from(entry, le64_to_cpu(home->record->stripe_sets_below)))
			set_state(home, entry, YONDER_ENTRY_FREE);
}

void table_resume(struct home *home)
{
	const struct yonder_store_entry *entry;

	for_each_entry(entry, home)
		if (!entry_is(entry, YONDER_ENTRY_COMMITTED))
			set_state(home, entry, YONDER_ENTRY_FREE);
	if (is_region(home))
		drop_outer_stripe_sets(home);
}

int serve_segment_begin(struct request *req)
{
	const struct yonder_wire_segment *wanted = req->body;
	const char *fault = segment_fault(descriptor(req->home), wanted);
	const struct yonder_store_entry *entry;
	struct home *home = req->home;
	struct yonder_store_entry begun = {
		.segment = *wanted,
		.connection = cpu_to_le64(req->session->id),
		.state = cpu_to_le32(YONDER_ENTRY_BEGUN),
	};

	if (fault)
		return refuse(req, EINVAL, "cannot add the segment: %s", fault);
	if (home->move.whole)
		return refuse(req, EAGAIN, "'%s' is being moved", descriptor(home)->name);
	entry = free_entry(home);
	if (!entry)
		return refuse(req, ENOSPC, "'%s' has no room for more than %u segments",
			      descriptor(home)->name, table_size(home));

	begun.segment.nr = cpu_to_le32(entry - home->record->table);
	begun.segment.serial = cpu_to_le64(le64_to_cpu(home->record->last_serial) + 1);
	if (!is_region(home))
		begun.segment.size = cpu_to_le32(suitable_size(home, wanted));
	home_set(home, last_serial, begun.segment.serial);
	store_write(req->server->store, entry, &begun);
	memcpy(reply_add(req, sizeof(entry->segment)), &entry->segment, sizeof(entry->segment));
	return 0;
}

int serve_segment_commit(struct request *req)
{
	const struct yonder_wire_segment *made = req->body;
	const struct yonder_store_entry *entry = find_entry(req->home, made->nr, made->serial);
	u32 size = le32_to_cpu(made->size);

	if (!entry || !begun_by(entry, req->session->id))
		return refuse(req, ESTALE, "the segment has been given up");
	if (is_region(req->home) || !segment_size_ok(size) ||
	    size > le32_to_cpu(entry->segment.size))
		return refuse(req, EINVAL, "that is not the index segment that was begun");

	store_set(req->server->store, entry, segment.size, made->size);
	set_state(req->home, entry, YONDER_ENTRY_COMMITTED);
	return 0;
}

void table_abandon(struct home *home, u64 connection)
{
	const struct yonder_store_entry *entry;

	for_each_entry(entry, home)
		if (begun_by(entry, connection))
			set_state(home, entry, YONDER_ENTRY_FREE);
}

void table_forgotten(struct home *home, u32 notices)
{
	const struct yonder_store_entry *entry;

	home->forgetting -= notices;
	if (home->forgetting)
		return;
	for_each_entry(entry, home)
		if (entry_is(entry, YONDER_ENTRY_RETIRING))
			set_state(home, entry, YONDER_ENTRY_FREE);
}

/* What a move has to say to a SEGMENT_RETIRE: one if nothing. */
static int move_judge(struct home *home, const struct yonder_wire_verdict *verdict)
{
	const struct move *move = &home->move;

	if (!move->mover)
		return 1;
	if (move->of_home)
		return -EAGAIN;
	if (move->whole)
		return le64_to_cpu(verdict->serial) > le64_to_cpu(move->serial) ? -EAGAIN : 1;
	if (move->nr != verdict->nr)
		return 1;
	if (move->serial != verdict->serial)
		return -EAGAIN;
	/* The server of the copy has lost the mover. */
	home_end_move(home);
	return 0;
}

int table_retire(struct home *home, const struct yonder_wire_verdict *verdict)
{
	const struct yonder_store_entry *entry = find_entry(home, verdict->nr, verdict->serial);
	bool destroy = le32_to_cpu(verdict->fate) == YONDER_WIRE_DESTROY;
	int err = move_judge(home, verdict);

	if (err <= 0)
		return err;
	if (!entry)
		return 0;
	if (entry_is(entry, YONDER_ENTRY_BEGUN)) {
		set_state(home, entry, YONDER_ENTRY_FREE);
		return 0;
	}
	/* An exclusive locker cannot drain. An object half made or half dropped may yet go. */
	if (entry_is(entry, YONDER_ENTRY_RETIRING) || (home->leases.locker && destroy) ||
	    home->creator || home->dropping)
		return -EAGAIN;
	if (!destroy || is_region(home))
		return -EBUSY;

	set_state(home, entry, YONDER_ENTRY_RETIRING);
	home_notify_all(home, YONDER_NOTICE_FORGET, le32_to_cpu(verdict->nr));
	table_forgotten(home, 0);
	return home->forgetting ? -EAGAIN : 0;
}

int serve_segment_retire(struct request *req)
{
	const struct yonder_wire_verdict *verdict = req->body;
	struct home *home = req->home;
	int err = table_retire(home, verdict);

	/* The creator would be waiting for itself. But it may yet give up, so this is no EBUSY. */
	if (err == -EAGAIN && home->creator == req->session &&
	    le32_to_cpu(verdict->fate) == YONDER_WIRE_DOUBT)
		err = -EALREADY;
	return err ? refuse(req, -err, "'%s' has the segment", descriptor(home)->name) : 0;
}

/* A segment of the stripe set that @connection has begun at @start, if the set is whole. */
static const struct yonder_wire_segment *whole_set_at(struct home *home, u64 connection, u64 start)
{
	const struct yonder_wire_segment *first = NULL;
	const struct yonder_store_entry *entry;
	u64 columns = 0;

	for_each_entry(entry, home) {
		const struct yonder_wire_segment *segment = &entry->segment;

		if (!begun_by(entry, connection) || le64_to_cpu(segment->start) != start)
			continue;
		first = first ?: segment;
		if (segment->width != first->width || segment->size != first->size)
			return NULL;
		columns |= 1ULL << le16_to_cpu(segment->column);
	}
	return first && hweight64(columns) == le16_to_cpu(first->width) ? first : NULL;
}

/* The one step that a restart goes by. */
static void commit_size(struct home *home, u64 size, u64 stripe_sets_below)
{
	struct yonder_store_object record = *home->record;

	if (size < le64_to_cpu(record.object.size) && !record.object.cut_end)
		record.object.cut_end = record.object.size;
	record.object.size = cpu_to_le64(size);
	record.stripe_sets_below = cpu_to_le64(stripe_sets_below);
	home_write(home, &record);
}

static int grow_region(struct request *req, u64 size)
{
	const struct yonder_wire_segment *stripe_set;
	u64 connection = req->session->id, end = 0;
	const struct yonder_store_entry *entry;
	struct home *home = req->home;
	u32 begun = 0;

	if (descriptor(home)->cut_end)
		return refuse(req, ESTALE, "a shrink of '%s' has not been finished",
			      descriptor(home)->name);
	for_each_entry(entry, home) {
		begun += begun_by(entry, connection);
		if (entry_is(entry, YONDER_ENTRY_COMMITTED))
			end = max(end, yonder_stripe_set_end(&entry->segment));
	}
	while ((stripe_set = whole_set_at(home, connection, end))) {
		begun -= le16_to_cpu(stripe_set->width);
		end = yonder_stripe_set_end(stripe_set);
	}
	if (begun || end < size)
		return refuse(req, EINVAL, "no whole stripe sets reach byte %llu", size);

	for_each_entry(entry, home)
		if (begun_by(entry, connection))
			set_state(home, entry, YONDER_ENTRY_COMMITTED);
	commit_size(home, size, end);
	return 0;
}

/* A move raises a segment's serial, so this sum changes with any move of those segments. */
static u64 serials_from(const struct home *home, u64 offset)
{
	const struct yonder_store_entry *entry;
	u64 sum = 0;

	for_each_entry(entry, home)
		if (starts_from(entry, offset))
			sum += le64_to_cpu(entry->segment.serial);
	return sum;
}

static int shrink_region(struct request *req, u64 size)
{
	const struct yonder_wire_resize *resize = req->body;
	struct home *home = req->home;
	struct opener *opener;

	/* Not EAGAIN: the client has to look again at where the segments are. */
	if (home->move.mover)
		return refuse(req, ESTALE, "'%s' is being moved", descriptor(home)->name);
	list_for_each_entry(opener, &home->openers, home_node)
		if (opener != req->opener)
			return refuse(req, EBUSY, "'%s' is in use on %s", descriptor(home)->name,
				      opener->session->hello.host);
	if (le64_to_cpu(resize->serials) != serials_from(home, size))
		return refuse(req, ESTALE, "a segment of '%s' has moved", descriptor(home)->name);

	commit_size(home, size, size);
	drop_outer_stripe_sets(home);
	return 0;
}

static int note_wiped(struct request *req)
{
	struct yonder_store_object record = *req->home->record;

	if (!req->opener)
		return refuse(req, EBADF, "'%s' is not open", record.object.name);
	record.object.cut_end = 0;
	home_write(req->home, &record);
	return 0;
}

int serve_resize(struct request *req)
{
	const struct yonder_wire_object *object = descriptor(req->home);
	const struct yonder_wire_resize *resize = req->body;
	u64 size = le64_to_cpu(resize->size);
	int err;

	if (!is_region(req->home))
		return refuse(req, EINVAL, "'%s' is not a region", object->name);
	if (resize->old_size != object->size)
		return refuse(req, ESTALE, "another host has resized '%s'", object->name);
	if (resize->size == object->size)
		return note_wiped(req);

	err = size < le64_to_cpu(object->size) ? shrink_region(req, size) : grow_region(req, size);
	if (err)
		return err;
	home_notify_all(req->home, YONDER_NOTICE_CHANGED, 0);
	return 0;
}
