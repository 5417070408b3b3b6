// SPDX-License-Identifier: GPL-2.0-only
/*
 * Homes that are arriving at this server, and those that have left it.
 *
 * One that has left is remembered until its object is purged. Labels elsewhere
 * may still name this server, and their servers would take "no such object" as
 * the word to free all that they hold of it.
 */

#include <linux/sizes.h>
#include <linux/xxhash.h>
#include <yonder/wire/move.h>

#include "move.h"

/* Well above the largest table. */
#define IMAGE_MAX	(16 * SZ_1M)
#define BACKOFF_NS	(10 * NSEC_PER_MSEC)
#define BACKOFF_STEPS	7

struct handover {
	const struct yonder_store_migration *record;
	const struct yonder_store_migration *older;	/* found beside it, on a restart */
	u64 mover;			/* arriving: ask if this connection ends */
	u64 ask_at;
	u32 failures;
	bool asking;
};

/* An image that has come in part. */
struct arrival {
	__le64 object;
	__le64 serial;
	u32 total;
	u32 filled;
	u8 image[] __aligned(8);
};

static bool handover_is(const struct handover *handover, enum yonder_store_migration_state state)
{
	return handover && le32_to_cpu(handover->record->state) == state;
}

static const struct yonder_store_image *image_of(const struct yonder_store_migration *record)
{
	return (const void *)(record + 1);
}

static struct handover *find(struct server *server, __le64 object)
{
	return idmap_find(&server->handovers, le64_to_cpu(object));
}

static struct handover *find_exactly(struct server *server, __le64 object, __le64 serial)
{
	struct handover *handover = find(server, object);

	return handover && handover->record->serial == serial ? handover : NULL;
}

static struct handover *find_by_name(struct server *server, const char *name)
{
	struct handover *handover, *found = NULL;

	idmap_for_each(handover, &server->handovers)
		if (!strcmp(handover->record->name, name) &&
		    (!found || handover_is(handover, YONDER_MIGRATION_ARRIVING)))
			found = handover;
	return found;
}

static struct handover *add(struct server *server, const struct yonder_store_migration *record)
{
	struct handover *handover = calloc(1, sizeof(*handover));

	if (!handover || !idmap_add(&server->handovers, le64_to_cpu(record->object), handover)) {
		free(handover);
		return NULL;
	}
	handover->record = record;
	return handover;
}

static void forget(struct server *server, struct handover *handover)
{
	idmap_remove(&server->handovers, le64_to_cpu(handover->record->object));
	store_block_free(server->store, &handover->record->block);
	free(handover);
}

/* Store @head and @image, in the place of any earlier handover of the object. */
static struct handover *keep(struct server *server, const struct yonder_store_migration *head,
			     const void *image)
{
	struct handover *handover = find(server, head->object);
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

	if (handover) {
		store_block_free(server->store, &handover->record->block);
		*handover = (struct handover){ .record = record };
		return handover;
	}
	handover = add(server, record);
	if (!handover)
		store_block_free(server->store, &record->block);
	return handover;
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

/* The commit point of the move. */
int handover_depart(struct home *home)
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

static int adopt(struct server *server, struct handover *handover)
{
	const struct yonder_store_migration *record = handover->record;
	int err = image_unpack(server, image_of(record));

	if (err)
		return err;
	log_line("the home of '%s' has moved here from %s", record->name, record->peer.addr);
	forget(server, handover);
	/* Requests may be waiting for it. */
	server_wake_at(server, server->now);
	return 0;
}

static void set_past(struct server *server, struct handover *handover)
{
	store_set(server->store, handover->record, state, cpu_to_le32(YONDER_MIGRATION_PAST));
}

static int refuse_for(struct request *req, const struct handover *handover)
{
	const struct yonder_store_migration *record = handover->record;

	if (!handover_is(handover, YONDER_MIGRATION_ARRIVING))
		return refuse(req, EREMOTE, "the home of '%s' has moved", record->name);
	return refuse(req, handover->failures ? EHOSTDOWN : EAGAIN,
		      "the home of '%s' is on its way here from %s", record->name,
		      record->peer.addr);
}

int handover_refuse(struct request *req, u64 id)
{
	struct handover *handover = find(req->server, cpu_to_le64(id));

	if (handover)
		return refuse_for(req, handover);
	return refuse(req, ENOENT, "this server is not the home of such an object");
}

int handover_lookup(struct request *req, const struct yonder_wire_name *name, bool found)
{
	struct handover *handover = name->object ? find(req->server, name->object) :
						   find_by_name(req->server, name->name);

	if (!handover || (found && !handover_is(handover, YONDER_MIGRATION_ARRIVING)))
		return 0;
	return refuse_for(req, handover);
}

bool handover_awaits(struct server *server, const char *name)
{
	return handover_is(find_by_name(server, name), YONDER_MIGRATION_ARRIVING);
}

const char *handover_rival(struct server *server, __le64 id, __le64 apart_from)
{
	const struct yonder_wire_object *object;
	struct handover *handover;

	idmap_for_each(handover, &server->handovers) {
		if (!handover_is(handover, YONDER_MIGRATION_ARRIVING))
			continue;
		object = &image_record(image_of(handover->record))->object;
		if (must_keep_apart(id, apart_from, object->id, object->apart_from))
			return object->name;
	}
	return NULL;
}

bool handovers_pending(struct server *server)
{
	struct handover *handover;

	idmap_for_each(handover, &server->handovers)
		if (!handover_is(handover, YONDER_MIGRATION_PAST))
			return true;
	return false;
}

void handover_purge(struct server *server, u64 id)
{
	struct handover *handover = find(server, cpu_to_le64(id));

	if (handover)
		forget(server, handover);
}

static void drop_arrival(struct session *session)
{
	free(session->arrival);
	session->arrival = NULL;
}

static int take_piece(struct request *req)
{
	const struct yonder_wire_chunk *piece = req->body;
	u32 total = le32_to_cpu(piece->total), offset = le32_to_cpu(piece->offset);
	struct arrival *arrival = req->session->arrival;
	u32 len = req->len - sizeof(*piece);

	if (!offset && total <= IMAGE_MAX) {
		drop_arrival(req->session);
		arrival = calloc(1, sizeof(*arrival) + total);
		if (!arrival)
			return refuse(req, ENOMEM, "the server is out of memory");
		*arrival = (struct arrival){ piece->object, piece->serial, total };
		req->session->arrival = arrival;
	}
	if (!arrival || arrival->object != piece->object || arrival->serial != piece->serial ||
	    arrival->total != total || offset > arrival->filled || len > total - offset)
		return refuse(req, EINVAL, "the piece is no part of an image, or out of turn");
	memcpy(arrival->image + offset, piece->bytes, len);
	arrival->filled = offset + len;
	return 0;
}

/* Serials above the move's own are those of the copies that a whole move has made here. */
static bool copies_have_come(struct server *server, const struct arrival *arrival)
{
	const struct yonder_store_image *image = (const void *)arrival->image;

	for (u32 nr = 0; nr < le32_to_cpu(image->entries); nr++) {
		const struct yonder_store_entry *entry = &image_record(image)->table[nr];
		struct yonder_wire_verdict copy = {
			arrival->object, entry->segment.serial, entry->segment.nr
		};

		if (le32_to_cpu(entry->state) == YONDER_ENTRY_COMMITTED &&
		    le64_to_cpu(copy.serial) > le64_to_cpu(arrival->serial) &&
		    !segment_judged(server, &copy))
			return false;
	}
	return true;
}

static int take_image(struct request *req, const struct arrival *arrival)
{
	const struct yonder_store_image *image = (const void *)arrival->image;
	const struct yonder_wire_object *object = &image_record(image)->object;
	struct handover *handover = find(req->server, arrival->object);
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
	    (handover && le64_to_cpu(handover->record->serial) >= le64_to_cpu(arrival->serial)))
		return refuse(req, ESTALE, "the home of '%s' has moved since", object->name);
	/* Its creator has yet to ask the old home, and must find the name taken there. */
	if (name_is_reserved(req->server, object->name))
		return refuse(req, EAGAIN, "a host is trying to create '%s'", object->name);
	if (!copies_have_come(req->server, arrival))
		return refuse(req, ESTALE, "not all of '%s' has arrived", object->name);
	err = check_apart(req, object->id, object->apart_from, object->name);
	if (err)
		return err;

	head.peer = image->from;
	memcpy(head.name, object->name, sizeof(head.name));
	handover = keep(req->server, &head, image);
	if (!handover)
		return refuse(req, ENOSPC, "the server has no room for another object");
	handover->mover = req->session->id;
	return 0;
}

int serve_home_write(struct request *req)
{
	int err = server_is_closed(req->server) ? refuse_closed(req) : take_piece(req);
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
	struct handover *handover = find_exactly(req->server, verdict->object, verdict->serial);
	struct home *home = home_find(req->server, le64_to_cpu(verdict->object));

	if (handover && !handover_is(handover, YONDER_MIGRATION_ARRIVING))
		return refuse(req, EBUSY, "the home of '%s' has moved", handover->record->name);
	if (home && home_is_leaving(home) && home->move.serial == verdict->serial)
		move_end(home);
	return 0;
}

int serve_home_settle(struct request *req)
{
	const struct yonder_wire_verdict *verdict = req->body;
	struct handover *handover = find_exactly(req->server, verdict->object, verdict->serial);
	u32 fate = le32_to_cpu(verdict->fate);

	if (fate != YONDER_WIRE_KEEP && fate != YONDER_WIRE_ASK)
		return refuse(req, EINVAL, "a home can have no fate %u", fate);
	drop_arrival(req->session);
	if (!handover_is(handover, YONDER_MIGRATION_ARRIVING))
		return 0;
	handover->mover = 0;
	if (fate == YONDER_WIRE_KEEP && adopt(req->server, handover))
		return refuse(req, ENOMEM, "the server has no room for another object");
	return 0;
}

int serve_handover(struct request *req)
{
	struct yonder_wire_migration *reply;
	struct handover *handover;

	idmap_for_each(handover, &req->server->handovers) {
		if (!handover_is(handover, YONDER_MIGRATION_LEFT))
			continue;
		reply = reply_add(req, sizeof(*reply));
		reply->object = handover->record->object;
		reply->serial = handover->record->serial;
		reply->home = handover->record->peer;
		return 0;
	}
	return refuse(req, ENOENT, "no move of a home is unfinished");
}

int serve_relabel(struct request *req)
{
	const struct yonder_wire_migration *news = req->body;
	struct object *object = idmap_find(&req->server->objects, le64_to_cpu(news->object));
	struct handover *handover = find_exactly(req->server, news->object, news->serial);

	if (!news->home.id || !wire_string_ok(news->home.addr))
		return refuse(req, EINVAL, "the label names no home");
	if (object)
		relabel(object, &news->home);
	if (handover_is(handover, YONDER_MIGRATION_LEFT))
		set_past(req->server, handover);
	return 0;
}

static void answered(struct session *session, const struct relay *relay, int status)
{
	struct server *server = session->server;
	struct handover *handover = find_exactly(server, relay->verdict.object,
						 relay->verdict.serial);

	if (!handover_is(handover, YONDER_MIGRATION_ARRIVING) ||
	    (status == -EBUSY && !adopt(server, handover)))
		return;
	handover->asking = false;
	/* An old home that has lost its memory may have gone on after this image was made. */
	if (!status || status == -ENXIO) {
		set_past(server, handover);
		return;
	}
	handover->failures++;
	handover->ask_at = server->now +
			   (BACKOFF_NS << min_t(u32, handover->failures, BACKOFF_STEPS));
}

static void ask(struct server *server, struct handover *handover)
{
	struct session *messenger = sweep_messenger(server);
	struct relay relay = {
		.to = handover->record->peer,
		.op = YONDER_REQ_HOME_RETIRE,
		.verdict.object = handover->record->object,
		.verdict.serial = handover->record->serial,
		.done = answered,
	};

	/* A new connection will wake the server. */
	handover->asking = messenger && notice_relay(messenger, &relay);
}

void handovers_run(struct server *server)
{
	struct handover *handover;

	idmap_for_each(handover, &server->handovers) {
		if (!handover_is(handover, YONDER_MIGRATION_ARRIVING) || handover->mover ||
		    handover->asking)
			continue;
		if (handover->ask_at > server->now)
			server_wake_at(server, handover->ask_at);
		else
			ask(server, handover);
	}
}

void handovers_lose(struct session *session)
{
	struct handover *handover;

	drop_arrival(session);
	idmap_for_each(handover, &session->server->handovers)
		if (handover->mover == session->id)
			handover->mover = 0;
}

static bool record_is_sound(const struct server *server, const struct yonder_store_migration *record)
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

int handover_restore(struct server *server, const struct yonder_store_migration *record)
{
	struct handover *handover = find(server, record->object);

	if (!record_is_sound(server, record) || (handover && handover->older))
		return -EUCLEAN;
	if (!handover)
		return add(server, record) ? 0 : -ENOMEM;
	handover->older = record;
	if (le64_to_cpu(record->serial) > le64_to_cpu(handover->record->serial))
		swap(handover->record, handover->older);
	return 0;
}

/* Finish what the last server was killed in: a home and a handover never stay side by side. */
int handovers_resume(struct server *server)
{
	struct handover *handover;

	idmap_for_each_reverse(handover, &server->handovers) {
		struct home *home = home_find(server, le64_to_cpu(handover->record->object));

		if (handover->older)
			store_block_free(server->store, &handover->older->block);
		handover->older = NULL;
		if (home && !handover_is(handover, YONDER_MIGRATION_ARRIVING))
			finish_departure(home, &handover->record->peer);
		else if (home && adopt(server, handover))
			return log_error(ENOMEM, "no memory for the home of '%s'",
					 handover->record->name);
	}
	return 0;
}

void handovers_exit(struct server *server)
{
	struct handover *handover;

	idmap_for_each_reverse(handover, &server->handovers)
		forget(server, handover);
}
