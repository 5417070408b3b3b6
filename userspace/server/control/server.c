// SPDX-License-Identifier: GPL-2.0-only

#include "control/control.h"
#include "dax/dax.h"

int server_init(struct server *server, const struct server_ops *ops,
		const struct server_config *config, struct store *store)
{
	u64 beat = (u64)(config->fence_ms / 5) * NSEC_PER_MSEC;
	int err;

	*server = (struct server){
		.ops = ops,
		.config = config,
		.store = store,
		.id = store_server_id(store),
		.due = U64_MAX,
		.beat = beat,
		.term = 4 * beat,
		.timeout = 5 * beat,
		.homes_due = U64_MAX,
	};
	INIT_LIST_HEAD(&server->sessions);
	INIT_LIST_HEAD(&server->waiting);
	INIT_LIST_HEAD(&server->reservations);
	INIT_LIST_HEAD(&server->dirty_homes);
	INIT_LIST_HEAD(&server->doubts);
	INIT_LIST_HEAD(&server->deferred);
	mrs_init(&server->mrs);
	workqueues_init(server);
	snapshots_init(&server->snapshots);

	server->now = ops->clock(server);
	err = job_pool_init(&server->job_pool, config->task_dir);
	if (!err)
		err = members_restore(server);
	if (!err)
		err = server_restore(server);
	if (!err)
		err = snapshots_start(&server->snapshots, store, config->threads,
				      config->served_locks ? config->lock_groups : 0);
	if (err)
		server_exit(server);
	return err;
}

static void release_session(struct session *session)
{
	list_del(&session->node);
	session->server->ops->release(session);
}

void server_exit(struct server *server)
{
	struct session *session, *ahead;
	struct object *object;

	WRITE_ONCE(server->exiting, true);
	for_each_session(session, server)
		session_fence(session, "the server is stopping");
	workqueue_flush(&server->workqueues[WORKQUEUE_LOCKS]);
	list_for_each_entry_safe(session, ahead, &server->sessions, node)
		release_session(session);
	job_pool_exit(&server->job_pool);
	workqueue_flush(&server->workqueues[WORKQUEUE_MEMORY]);
	/* The threads have stopped, and a store that lasts should not keep their slots. */
	if (server->snapshots.redo)
		store_block_free(server->store, &server->snapshots.redo->block);
	if (store_lasts(server->store))
		store_end(server->store);
	idmap_for_each_reverse(object, &server->objects)
		object_destroy(object);
	migrations_exit(server);
	publish_exit(server);
	snapshots_exit(&server->snapshots);
	mrs_exit(server);
}

/* If this host stood still, so did its NIC: the silence was not the clients' doing. */
static void forgive_stall(struct server *server)
{
	struct session *session;

	if (server->now < server->due || server->now - server->due < server->beat)
		return;
	for_each_session(session, server)
		session->deadline = max(session->deadline, server->now + 2 * server->beat);
}

u64 server_poll(struct server *server)
{
	struct session *session, *ahead;

	server->now = server->ops->clock(server);
	forgive_stall(server);
	server->due = U64_MAX;

	for_each_session(session, server)
		session_poll(session);
	workqueues_poll(server);
	/* Before the leases move on, so that a request sees the grant that it waited for. */
	requests_retry(server, dispatch);
	reclaim_poll(server);
	migrations_poll(server);
	drain_poll(server);
	homes_poll(server);
	publish_poll(server);
	server_wake_at(server, job_pool_poll(&server->job_pool, server->now));
	if (workqueues_poll(server))
		server_wake_at(server, server->now);
	mrs_poll(server);

	list_for_each_entry_safe(session, ahead, &server->sessions, node)
		if (session->state == SESSION_DONE)
			release_session(session);
	return server->due;
}

bool server_has_room(const struct server *server)
{
	u32 sessions = 0, strangers = 0;
	struct session *session;

	for_each_session(session, server) {
		sessions++;
		strangers += session->state < SESSION_READY;
	}
	return sessions < SERVER_SESSIONS_MAX && strangers < SERVER_STRANGERS_MAX;
}

int server_use_device(struct server *server, u32 device)
{
	struct session *session;
	u32 busy = 0;

	for_each_session(session, server)
		if (session->state == SESSION_READY)
			busy |= BIT(session->device);
	return mrs_add_device(server, device, busy);
}

void server_leave_device(struct server *server, u32 device, const char *why)
{
	struct session *session;

	for_each_session(session, server) {
		if (session->device != device)
			continue;
		session_fail(session, why);
		WRITE_ONCE(session->left_device, true);
		if (session->state == SESSION_FENCED && !session->unlocking)
			session->deadline = server->now;
	}
	mrs_remove_device(server, device);
}

bool server_has_left_device(const struct server *server, u32 device)
{
	struct session *session;

	for_each_session(session, server)
		if (session->device == device)
			return false;
	return !(mrs_held_devices(server) & BIT(device));
}

int serve_status(struct request *req)
{
	struct yonder_wire_status *status = reply_add(req, sizeof(*status));
	struct server *server = req->server;
	u64 size = server->store->size;

	*status = (struct yonder_wire_status){
		.size = cpu_to_le64(size),
		.free = cpu_to_le64(size - min(server_used_bytes(server), size)),
		.replays = cpu_to_le64(server->replays),
		.locks_freed = cpu_to_le64(server->locks_freed),
		.held = cpu_to_le64(dax_clients_held_bytes(server)),
	};
	memcpy(status->host, server->config->host, sizeof(status->host));
	if (server_is_closed(server))
		status->flags |= cpu_to_le32(YONDER_WIRE_CLOSED);
	if (server->drain.mover)
		status->flags |= cpu_to_le32(YONDER_WIRE_DRAINING);
	return 0;
}
