// SPDX-License-Identifier: GPL-2.0-only
/*
 * Homes that are arriving at this server, and those that have left it.
 *
 * One that has left is remembered until its object is purged. Labels elsewhere
 * may still name this server, and their servers would take "no such object" as
 * the word to free all that they hold of it.
 */

#include <linux/sizes.h>

#include "migrate/migrate.h"

/* Well above the largest table. */
#define IMAGE_MAX	(16 * SZ_1M)
#define BACKOFF_NS	(10 * NSEC_PER_MSEC)
#define BACKOFF_STEPS	7

struct migration {
	const struct yonder_store_migration *record;
	const struct yonder_store_migration *older;	/* found beside it, on a restart */
	u64 mover;			/* arriving: ask if this connection ends */
	u64 ask_at;
	u32 failures;
	bool asking;
};

/* A home that is expected, and as much of its image as has come. */
struct arrival {
	__le64 object;
	__le64 serial;
	u32 total;
	u32 filled;
	u8 image[] __aligned(8);
};

static bool migration_is(const struct migration *migration, enum yonder_store_migration_state state)
{
	return migration && le32_to_cpu(migration->record->state) == state;
}

static const struct yonder_store_image *image_of(const struct yonder_store_migration *record)
{
	return (const void *)(record + 1);
}

static struct migration *find(struct server *server, __le64 object)
{
	return idmap_find(&server->migrations, le64_to_cpu(object));
}

static struct migration *find_exactly(struct server *server, __le64 object, __le64 serial)
{
	struct migration *migration = find(server, object);

	return migration && migration->record->serial == serial ? migration : NULL;
}

static struct migration *find_by_name(struct server *server, const char *name)
{
	struct migration *migration, *found = NULL;

	idmap_for_each(migration, &server->migrations)
		if (!strcmp(migration->record->name, name) &&
		    (!found || migration_is(migration, YONDER_MIGRATION_ARRIVING)))
			found = migration;
	return found;
}

/* A home that comes with an orphan needs its reserve here. */
static u64 image_reserve(const struct yonder_store_image *image)
{
	return home_record_reserve(image_record(image));
}

/* Call after any change to the set of migrations, or to the state of one. */
static void update_migrating(struct server *server)
{
	struct migration *migration;

	server->migrating = false;
	server->reserved -= server->reserved_for_arrivals;
	server->reserved_for_arrivals = 0;
	idmap_for_each(migration, &server->migrations) {
		server->migrating |= !migration_is(migration, YONDER_MIGRATION_PAST);
		if (migration_is(migration, YONDER_MIGRATION_ARRIVING))
			server->reserved_for_arrivals += image_reserve(image_of(migration->record));
	}
	server->reserved += server->reserved_for_arrivals;
}

static struct migration *add(struct server *server, const struct yonder_store_migration *record)
{
	struct migration *migration = calloc(1, sizeof(*migration));

	if (!migration || !idmap_add(&server->migrations, le64_to_cpu(record->object), migration)) {
		free(migration);
		return NULL;
	}
	migration->record = record;
	return migration;
}

static void forget(struct server *server, struct migration *migration)
{
	idmap_remove(&server->migrations, le64_to_cpu(migration->record->object));
	store_block_free(server->store, &migration->record->block);
	free(migration);
	update_migrating(server);
}

/* Store @head and @image, in the place of any earlier migration of the object. */
static struct migration *keep(struct server *server, const struct yonder_store_migration *head,
			      const void *image)
{
	struct migration *migration = find(server, head->object);
	struct yonder_store_migration *record;
	u32 len = le32_to_cpu(head->len);

	record = store_block_new(server->store, YONDER_STORE_MIGRATION, sizeof(*record),
				 sizeof(*record) + len);
	if (!record)
		return NULL;
	memcpy(&record->block + 1, &head->block + 1, sizeof(*head) - sizeof(head->block));
	if (len)
		memcpy(record + 1, image, len);
	record->image_sum = cpu_to_le64(xxh64(record + 1, len, 0));
	store_block_keep(server->store, &record->block);

	if (migration) {
		store_block_free(server->store, &migration->record->block);
		*migration = (struct migration){ .record = record };
	} else {
		migration = add(server, record);
	}
	if (!migration)
		store_block_free(server->store, &record->block);
	update_migrating(server);
	return migration;
}

static void relabel(struct object *object, const struct yonder_wire_server *home)
{
	struct segment *segment;

	idmap_for_each(segment, &object->segments)
		store_patch(object->server->store, segment->record, sizeof(*segment->record),
			    offsetof(struct yonder_store_segment, label.home), home, sizeof(*home));
}

static void finish_departure(struct home *home, const struct yonder_wire_server *to)
{
	struct object *object = home->object;

	relabel(object, to);
	home_destroy(home);
	object_prune(object);
}

int migration_depart(struct home *home)
{
	struct yonder_store_migration head = {
		.object = descriptor(home)->id,
		.serial = home->move.serial,
		.peer = home->move.to,
		.state = cpu_to_le32(YONDER_MIGRATION_LEFT),
	};

	memcpy(head.name, descriptor(home)->name, sizeof(head.name));
	if (!keep(home->object->server, &head, NULL))
		return -ENOMEM;
	log_line("the home of '%s' has moved to %s", head.name, head.peer.addr);
	finish_departure(home, &head.peer);
	return 0;
}

static int adopt(struct server *server, struct migration *migration)
{
	const struct yonder_store_migration *record = migration->record;
	int err = image_unpack(server, image_of(record));

	if (err)
		return err;
	log_line("the home of '%s' has moved here from %s", record->name, record->peer.addr);
	forget(server, migration);
	/* Requests may be waiting for it. */
	server_wake_at(server, server->now);
	return 0;
}

static void set_past(struct server *server, struct migration *migration)
{
	store_set(server->store, migration->record, state, cpu_to_le32(YONDER_MIGRATION_PAST));
	update_migrating(server);
}

static int refuse_for(struct request *req, const struct migration *migration)
{
	const struct yonder_store_migration *record = migration->record;

	if (!migration_is(migration, YONDER_MIGRATION_ARRIVING))
		return refuse(req, EREMOTE, "the home of '%s' has moved", record->name);
	return refuse(req, migration->failures ? EHOSTDOWN : EAGAIN,
		      "the home of '%s' is on its way here from %s", record->name,
		      record->peer.addr);
}

int migration_refuse(struct request *req, u64 id)
{
	struct migration *migration = find(req->server, cpu_to_le64(id));

	if (migration)
		return refuse_for(req, migration);
	return refuse(req, ENOENT, "this server is not the home of such an object");
}

int migration_lookup(struct request *req, const struct yonder_wire_name *name, bool found)
{
	struct migration *migration = name->object ? find(req->server, name->object) :
						   find_by_name(req->server, name->name);

	if (!migration || (found && !migration_is(migration, YONDER_MIGRATION_ARRIVING)))
		return 0;
	return refuse_for(req, migration);
}

bool migration_awaits(struct server *server, const char *name)
{
	return migration_is(find_by_name(server, name), YONDER_MIGRATION_ARRIVING);
}

const char *migration_conflict(struct server *server, __le64 id, __le64 apart_from)
{
	const struct yonder_wire_object *object;
	struct migration *migration;

	idmap_for_each(migration, &server->migrations) {
		if (!migration_is(migration, YONDER_MIGRATION_ARRIVING))
			continue;
		object = &image_record(image_of(migration->record))->object;
		if (must_keep_apart(id, apart_from, object->id, object->apart_from))
			return object->name;
	}
	return NULL;
}

void migration_purge(struct server *server, u64 id)
{
	struct migration *migration = find(server, cpu_to_le64(id));

	if (migration)
		forget(server, migration);
}

static void drop_arrival(struct session *session)
{
	if (session->arrival)
		session->server->homes_expected--;
	free(session->arrival);
	session->arrival = NULL;
}

static int begin_arrival(struct request *req, const struct arrival *head)
{
	drop_arrival(req->session);
	req->session->arrival = calloc(1, sizeof(*head) + head->total);
	if (!req->session->arrival)
		return refuse_nomem(req);
	*req->session->arrival = *head;
	req->server->homes_expected++;
	return 0;
}

int serve_home_expect(struct request *req)
{
	return begin_arrival(req, &(struct arrival){});
}

static int take_chunk(struct request *req)
{
	const struct yonder_wire_chunk *chunk = req->body;
	u32 total = le32_to_cpu(chunk->total), offset = le32_to_cpu(chunk->offset);
	u32 len = req->len - sizeof(*chunk);
	struct arrival *arrival;

	if (!offset && total <= IMAGE_MAX &&
	    begin_arrival(req, &(struct arrival){ chunk->object, chunk->serial, total }))
		return -ENOMEM;
	arrival = req->session->arrival;
	if (!arrival || arrival->object != chunk->object || arrival->serial != chunk->serial ||
	    arrival->total != total || offset > arrival->filled || len > total - offset)
		return refuse(req, EINVAL, "the piece is no part of an image, or out of turn");
	memcpy(arrival->image + offset, chunk->bytes, len);
	arrival->filled = offset + len;
	return 0;
}

/* Serials above the move's own are those of the copies that a whole move has made here. */
static bool copies_have_come(struct server *server, const struct arrival *arrival)
{
	const struct yonder_store_image *image = (const void *)arrival->image;

	for (u32 nr = 0; nr < le32_to_cpu(image->entries); nr++) {
		const struct yonder_store_entry *entry = &image_record(image)->table[nr];
		__le64 serial = entry->segment.serial;

		if (le32_to_cpu(entry->state) == YONDER_ENTRY_COMMITTED &&
		    le64_to_cpu(serial) > le64_to_cpu(arrival->serial) &&
		    !segment_find_exact(server, arrival->object, entry->segment.nr, serial))
			return false;
	}
	return true;
}

static int take_image(struct request *req, const struct arrival *arrival)
{
	const struct yonder_store_image *image = (const void *)arrival->image;
	const struct yonder_wire_object *object = &image_record(image)->object;
	struct migration *migration = find(req->server, arrival->object);
	struct yonder_store_migration head = {
		.object = arrival->object,
		.serial = arrival->serial,
		.state = cpu_to_le32(YONDER_MIGRATION_ARRIVING),
		.len = cpu_to_le32(arrival->total),
	};
	int err;

	if (!image_is_sound(req->server, image, arrival->total) || object->id != arrival->object)
		return refuse(req, EINVAL, "the image of the home is wrong, or of another version");
	/* Serials go wherever the home does, so the higher is the later. */
	if (home_find(req->server, le64_to_cpu(object->id)) ||
	    (migration && le64_to_cpu(migration->record->serial) >= le64_to_cpu(arrival->serial)))
		return refuse(req, ESTALE, "the home of '%s' has moved since", object->name);
	/* Its creator has yet to ask the old home, and must find the name taken there. */
	if (name_is_reserved(req->server, object->name))
		return refuse(req, EAGAIN, "a host is trying to create '%s'", object->name);
	if (!copies_have_come(req->server, arrival))
		return refuse(req, ESTALE, "not all of '%s' has arrived", object->name);
	if (image_reserve(image) > server_room(req->server, 0))
		return refuse(req, ENOSPC,
			      "the write log of '%s' needs %s kept free until it is applied, which any get from that index does at once",
			      object->name, text_size(image_reserve(image)).text);
	err = check_anti_affinity(req, object->id, object->apart_from, object->name);
	if (err)
		return err;

	head.peer = image->from;
	memcpy(head.name, object->name, sizeof(head.name));
	migration = keep(req->server, &head, image);
	if (!migration)
		return refuse(req, ENOSPC, "the server has no room for another object");
	migration->mover = req->session->id;
	return 0;
}

int serve_home_write(struct request *req)
{
	int err = server_is_closed(req->server) ? refuse_closed(req) : take_chunk(req);
	struct arrival *arrival = req->session->arrival;

	if (err || arrival->filled < arrival->total)
		return err;
	err = take_image(req, arrival);
	if (err != -EAGAIN)
		drop_arrival(req->session);
	return err;
}

int serve_home_retire(struct request *req)
{
	const struct yonder_wire_verdict *verdict = req->body;
	struct migration *migration = find_exactly(req->server, verdict->object, verdict->serial);
	struct home *home = home_find(req->server, le64_to_cpu(verdict->object));

	if (migration && !migration_is(migration, YONDER_MIGRATION_ARRIVING))
		return refuse(req, EBUSY, "the home of '%s' has moved", migration->record->name);
	if (home && home_is_leaving(home) && home->move.serial == verdict->serial)
		home_end_move(home);
	return 0;
}

int serve_home_settle(struct request *req)
{
	const struct yonder_wire_verdict *verdict = req->body;
	struct migration *migration = find_exactly(req->server, verdict->object, verdict->serial);
	u32 fate = le32_to_cpu(verdict->fate);

	if (fate != YONDER_WIRE_KEEP && fate != YONDER_WIRE_ASK)
		return refuse(req, EINVAL, "a home can have no fate %u", fate);
	drop_arrival(req->session);
	if (!migration_is(migration, YONDER_MIGRATION_ARRIVING))
		return 0;
	migration->mover = 0;
	if (fate == YONDER_WIRE_KEEP && adopt(req->server, migration))
		return refuse(req, ENOMEM, "the server has no room for another object");
	return 0;
}

int serve_migration(struct request *req)
{
	struct yonder_wire_migration *reply;
	struct migration *migration;

	idmap_for_each(migration, &req->server->migrations) {
		if (!migration_is(migration, YONDER_MIGRATION_LEFT))
			continue;
		reply = reply_add(req, sizeof(*reply));
		reply->object = migration->record->object;
		reply->serial = migration->record->serial;
		reply->home = migration->record->peer;
		return 0;
	}
	return refuse(req, ENOENT, "no move of a home is unfinished");
}

int serve_relabel(struct request *req)
{
	const struct yonder_wire_migration *news = req->body;
	struct object *object = object_find(req->server, news->object);
	struct migration *migration = find_exactly(req->server, news->object, news->serial);

	if (!news->home.id || !wire_string_ok(news->home.addr))
		return refuse(req, EINVAL, "the label names no home");
	if (object)
		relabel(object, &news->home);
	if (migration_is(migration, YONDER_MIGRATION_LEFT))
		set_past(req->server, migration);
	return 0;
}

static void answered(struct session *session, const struct relay *relay, int status)
{
	struct server *server = session->server;
	struct migration *migration = find_exactly(server, relay->verdict.object,
						 relay->verdict.serial);

	if (!migration_is(migration, YONDER_MIGRATION_ARRIVING) ||
	    (status == -EBUSY && !adopt(server, migration)))
		return;
	migration->asking = false;
	/* An old home that has lost its memory may have gone on after this image was made. */
	if (status == -ENXIO)
		log_line("giving up the home of '%s': %s is lost, and may not have handed it over",
			 migration->record->name, migration->record->peer.addr);
	if (!status || status == -ENXIO) {
		set_past(server, migration);
		return;
	}
	migration->failures++;
	migration->ask_at = server->now +
			   (BACKOFF_NS << min_t(u32, migration->failures, BACKOFF_STEPS));
}

static void ask(struct server *server, struct migration *migration)
{
	struct session *via = session_pick_relay(server);
	struct relay relay = {
		.to = migration->record->peer,
		.op = YONDER_REQ_HOME_RETIRE,
		.verdict.object = migration->record->object,
		.verdict.serial = migration->record->serial,
		.done = answered,
	};

	/* A new connection will wake the server. */
	migration->asking = via && notice_relay(via, &relay);
}

void migrations_poll(struct server *server)
{
	struct migration *migration;

	idmap_for_each(migration, &server->migrations) {
		if (!migration_is(migration, YONDER_MIGRATION_ARRIVING) || migration->mover ||
		    migration->asking)
			continue;
		if (migration->ask_at > server->now)
			server_wake_at(server, migration->ask_at);
		else
			ask(server, migration);
	}
}

void migrations_disconnect(struct session *session)
{
	struct migration *migration;

	drop_arrival(session);
	idmap_for_each(migration, &session->server->migrations)
		if (migration->mover == session->id)
			migration->mover = 0;
}

static bool record_is_sound(const struct server *server,
			    const struct yonder_store_migration *record)
{
	u32 len = le32_to_cpu(record->len), state = le32_to_cpu(record->state);

	if (!record->object || !name_is_valid(record->name) || !wire_string_ok(record->peer.addr) ||
	    state > YONDER_MIGRATION_PAST ||
	    sizeof(*record) + len > store_block_size(&record->block))
		return false;
	return state != YONDER_MIGRATION_ARRIVING ||
	       (le64_to_cpu(record->image_sum) == xxh64(image_of(record), len, 0) &&
		image_is_sound(server, image_of(record), len));
}

int migration_restore(struct server *server, const void *block)
{
	const struct yonder_store_migration *record = block;
	struct migration *migration = find(server, record->object);

	if (!record_is_sound(server, record) || (migration && migration->older))
		return -EUCLEAN;
	if (!migration)
		return add(server, record) ? 0 : -ENOMEM;
	migration->older = record;
	if (le64_to_cpu(record->serial) > le64_to_cpu(migration->record->serial))
		swap(migration->record, migration->older);
	return 0;
}

/* Finish what the last server was killed in: a home and a migration never stay side by side. */
int migrations_resume(struct server *server)
{
	struct migration *migration;

	idmap_for_each_reverse(migration, &server->migrations) {
		struct home *home = home_find(server, le64_to_cpu(migration->record->object));

		if (migration->older)
			store_block_free(server->store, &migration->older->block);
		migration->older = NULL;
		if (home && !migration_is(migration, YONDER_MIGRATION_ARRIVING))
			finish_departure(home, &migration->record->peer);
		else if (home && adopt(server, migration))
			return log_error(ENOMEM, "no memory for the home of '%s'",
					 migration->record->name);
	}
	update_migrating(server);
	return 0;
}

void migrations_exit(struct server *server)
{
	struct migration *migration;

	idmap_for_each_reverse(migration, &server->migrations)
		forget(server, migration);
}
