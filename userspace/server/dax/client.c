// SPDX-License-Identifier: GPL-2.0-only
/* The records of dax clients, and their marks. */

#include <sodium.h>
#include <yonder/wire/dax.h>
#include <yonder/wire/lease.h>

#include "dax/dax.h"

static int next_slot(const struct server *server, int slot)
{
	while (++slot < YONDER_STORE_DAX_CLIENTS)
		if (server->dax_clients[slot])
			return slot;
	return -1;
}

#define for_each_slot(slot, server) \
	for (int slot = next_slot(server, -1); slot >= 0; slot = next_slot(server, slot))

static const struct yonder_store_segment *next_marked(const struct store *store, u64 marks,
						      const struct yonder_store_segment *record)
{
	do
		record = store_block_next(store, record, YONDER_STORE_SEGMENT);
	while (record && !(segment_marks(record) & marks));
	return record;
}

#define for_each_marked(record, store, marks)					\
	for (const struct yonder_store_segment *record = next_marked(store, marks, NULL); record; \
	     record = next_marked(store, marks, record))

static bool is_held(const struct yonder_store_segment *record)
{
	return le32_to_cpu(record->state) == YONDER_SEGMENT_FILLING;
}

static u64 marks_in_use(const struct server *server)
{
	u64 marks = 0;

	for_each_slot(slot, server)
		marks |= 1ULL << slot;
	return marks;
}

u64 dax_clients_held_bytes(const struct server *server)
{
	u64 bytes = 0, marks = marks_in_use(server);

	if (!marks)
		return 0;
	for_each_marked(record, server->store, marks)
		bytes += is_held(record) ? le32_to_cpu(record->label.size) : 0;
	return bytes;
}

static void unmark(struct server *server, const struct yonder_store_segment *record, u64 mark)
{
	struct yonder_store_segment copy = *record;

	copy.readers &= ~cpu_to_le64(mark);
	copy.writers &= ~cpu_to_le64(mark);
	store_write(server->store, record, &copy);
	/* One that is deferred is erased when the workers have left it. */
	if (is_held(record) && !record_is_deferred(server, record))
		segment_erase(server, record);
}

static void dax_client_free(struct server *server, u32 slot)
{
	for_each_marked(record, server->store, 1ULL << slot)
		unmark(server, record, 1ULL << slot);
	store_block_free(server->store, &server->dax_clients[slot]->block);
	server->dax_clients[slot] = NULL;
}

bool dax_client_is_connected(const struct server *server, u32 slot)
{
	const struct session *session;

	for_each_session(session, server)
		if (session->state == SESSION_READY &&
		    session->client == le64_to_cpu(server->dax_clients[slot]->client))
			return true;
	return false;
}

/* A session has at most one, from its first PROBE on. */
static int own_slot(const struct session *session)
{
	for_each_slot(slot, session->server)
		if (le64_to_cpu(session->server->dax_clients[slot]->connection) == session->id)
			return slot;
	return -1;
}

static int dax_client_new(struct request *req)
{
	struct session *session = req->session;
	struct server *server = req->server;
	struct yonder_store_dax_client *record;
	u64 unused = ~marks_in_use(server);
	int slot;

	if (!unused)
		return refuse(req, EUSERS, "%d hosts have the store attached, which is the limit",
			      YONDER_STORE_DAX_CLIENTS);
	record = store_block_new(server->store, YONDER_STORE_DAX_CLIENT, sizeof(*record),
				 sizeof(*record));
	if (!record)
		return refuse(req, ENOMEM, "the server has no memory for another label");
	slot = __ffs(unused);
	record->client = cpu_to_le64(session->client);
	record->connection = cpu_to_le64(session->id);
	record->slot = cpu_to_le32(slot);
	memcpy(record->addr, session->peer, address_len(session->peer));
	memcpy(record->host, session->hello.host, sizeof(record->host));
	store_block_keep(server->store, &record->block);
	server->dax_clients[slot] = record;
	return slot;
}

static u8 *probe_spot(const struct server *server, u32 slot)
{
	return server->store->base + YONDER_STORE_PROBES + (size_t)slot * YONDER_WIRE_PROBE_SIZE;
}

int serve_probe(struct request *req)
{
	struct store *store = req->server->store;
	int slot = own_slot(req->session);
	struct yonder_wire_probe *probe;

	if (!store->kind->shared)
		return refuse(req, EOPNOTSUPP,
			      "it lends a %s store; only shm and dax can be attached",
			      store->kind->name);
	if (slot < 0)
		slot = dax_client_new(req);
	if (slot < 0)
		return slot;
	probe = reply_add(req, sizeof(*probe));
	probe->offset = cpu_to_le64(probe_spot(req->server, slot) - (u8 *)store->base);
	randombytes_buf(probe->nonce, sizeof(probe->nonce));
	memcpy(probe_spot(req->server, slot), probe->nonce, sizeof(probe->nonce));
	return 0;
}

int serve_attach(struct request *req)
{
	const struct yonder_wire_probe *probe = req->body;
	int slot = own_slot(req->session);

	if (slot < 0)
		return refuse(req, EINVAL, "there has been no probe");
	if (memcmp(probe_spot(req->server, slot), probe->nonce, sizeof(probe->nonce)) != 0)
		return refuse(req, EXDEV, "what that host writes does not show in the store");
	req->session->attached = true;
	return 0;
}

static struct segment *mapped_segment(struct request *req)
{
	const struct yonder_wire_map *map = req->body;
	struct segment *segment = segment_find_exact(req->server, map->object, map->nr,
						     map->serial);

	if (!segment || segment->unit || is_held(segment->record) || segment_is_frozen(segment))
		return NULL;
	return segment;
}

int serve_map(struct request *req)
{
	const struct yonder_wire_map *map = req->body;
	struct segment *segment = mapped_segment(req);
	struct yonder_store_segment copy;
	struct yonder_wire_id *offset;
	u64 owner_epoch = le64_to_cpu(map->owner_epoch);
	__le64 mark;

	if (!req->session->attached)
		return refuse(req, EPERM, "the store is not attached on this connection");
	if (le32_to_cpu(map->flags) & ~YONDER_WIRE_WRITING)
		return refuse(req, EINVAL, "a flag is unknown");
	if (!segment)
		return refuse(req, ENOENT, "no region has such a segment here");

	copy = *segment->record;
	if (owner_epoch < le64_to_cpu(copy.owner_epoch) ||
	    (owner_epoch > le64_to_cpu(copy.owner_epoch) && copy.writers))
		return refuse(req, ESTALE, "'%s' is in another owner epoch", copy.label.name);
	mark = cpu_to_le64(1ULL << own_slot(req->session));
	copy.owner_epoch = map->owner_epoch;
	*(map->flags ? &copy.writers : &copy.readers) |= mark;
	store_write(req->server->store, segment->record, &copy);

	offset = reply_add(req, sizeof(*offset));
	offset->id = cpu_to_le64(segment->memory - req->server->store->base);
	return 0;
}

int serve_unmap(struct request *req)
{
	const struct yonder_wire_map *map = req->body;
	struct segment *segment = mapped_segment(req);
	int slot = own_slot(req->session);

	if (slot >= 0 && segment && segment_marks(segment->record) & 1ULL << slot) {
		unmark(req->server, segment->record, 1ULL << slot);
		return 0;
	}
	for_each_marked(record, req->server->store, slot < 0 ? 0 : 1ULL << slot)
		if (record->label.object == map->object && record->label.serial == map->serial)
			unmark(req->server, record, 1ULL << slot);
	return refuse(req, ENOENT, "the segment is not where it was mapped");
}

int serve_unmap_old(struct request *req)
{
	struct server *server = req->server;

	for_each_slot(slot, server)
		if (le64_to_cpu(server->dax_clients[slot]->client) == req->session->client &&
		    le64_to_cpu(server->dax_clients[slot]->connection) != req->session->id)
			dax_client_free(server, slot);
	return 0;
}

int serve_write_off(struct request *req)
{
	const struct yonder_wire_host *gone = req->body;
	struct server *server = req->server;
	u64 found = 0;

	if (!wire_string_ok(gone->host))
		return refuse(req, EINVAL, "the name of the host is too long");
	for_each_slot(slot, server) {
		if (strcmp(server->dax_clients[slot]->host, gone->host) != 0)
			continue;
		if (dax_client_is_connected(server, slot))
			return refuse(req, EBUSY, "%s is connected", gone->host);
		found |= 1ULL << slot;
	}
	if (!found)
		return refuse(req, ENOENT, "it keeps nothing for a host named '%s'", gone->host);
	log_line("%s says that %s is gone for good", req->session->hello.host, gone->host);
	for_each_slot(slot, server)
		if (found & 1ULL << slot)
			dax_client_free(server, slot);
	return 0;
}

/* A host has one module, so one that is back under a new id has unloaded the old or rebooted. */
void dax_clients_connect(struct session *session)
{
	struct server *server = session->server;
	struct bytes addr = { session->peer, address_len(session->peer) };

	for_each_slot(slot, server)
		if (!dax_client_is_connected(server, slot) &&
		    bytes_are(addr, server->dax_clients[slot]->addr) &&
		    !strcmp(server->dax_clients[slot]->host, session->hello.host))
			dax_client_free(server, slot);
}

void dax_clients_disconnect(struct session *session)
{
	int slot = own_slot(session);

	if (slot < 0)
		return;
	if (next_marked(session->server->store, 1ULL << slot, NULL))
		log_line("%s may still reach the store by load and store", session->hello.host);
	else
		dax_client_free(session->server, slot);
}

int dax_client_restore(struct server *server, const void *block)
{
	const struct yonder_store_dax_client *record = block;
	u32 slot = le32_to_cpu(record->slot);

	if (slot >= YONDER_STORE_DAX_CLIENTS || server->dax_clients[slot] ||
	    !wire_string_ok(record->addr) || !wire_string_ok(record->host))
		return -EUCLEAN;
	server->dax_clients[slot] = record;
	return 0;
}

bool dax_clients_known(const struct server *server, const struct yonder_store_segment *record)
{
	bool region = le32_to_cpu(record->label.space) == YONDER_WIRE_BYTES;

	return !(segment_marks(record) & ~(region ? marks_in_use(server) : 0));
}

void dax_clients_resume(struct server *server)
{
	for_each_marked(record, server->store, U64_MAX)
		if (!is_held(record) && segment_was_relocated(server->store, record))
			store_set(server->store, record, state,
				  cpu_to_le32(YONDER_SEGMENT_FILLING));
	for_each_slot(slot, server)
		if (!next_marked(server->store, 1ULL << slot, NULL))
			dax_client_free(server, slot);
}
