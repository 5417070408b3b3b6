// SPDX-License-Identifier: GPL-2.0-only
/* The life of a connection: its messages, its heartbeats and its end. */

#include "control/control.h"
#include "dax/dax.h"
#include "offload/serve_lock.h"

/* How often to look whether a worker has finished a call. */
#define CALL_WAIT_NS	NSEC_PER_MSEC

static void echo(struct session *session, struct yonder_wire_header header)
{
	session->last_beat = session->server->now;
	session->deadline = session->last_beat + session->server->timeout;
	header.type = YONDER_WIRE_ECHO;
	header.flags = cpu_to_le32(session->last_beat / NSEC_PER_MSEC);
	session_send(session, header, NULL, 0);
}

void session_receive(struct session *session, const void *message, u32 len)
{
	const struct yonder_wire_header *header = message;
	bool bare = len == sizeof(*header) && session->state == SESSION_READY;

	if (session->failure)
		return;
	session->server->now = session->server->ops->clock(session->server);

	if (len < sizeof(*header) || len > YONDER_WIRE_MSG_MAX)
		session_fail(session, "it sent a message of the wrong size");
	else if (header->type == YONDER_WIRE_REQUEST)
		request_receive(session, header, len - sizeof(*header), dispatch);
	else if (header->type == YONDER_WIRE_BEAT && bare)
		echo(session, *header);
	else if (header->type == YONDER_WIRE_ACK && bare)
		notice_acked(session, header);
	else
		session_fail(session, "it sent a message of the wrong type");
}

static int read_locks(struct server *server, u32 first, u32 count, u64 *words)
{
	if (!server->snapshots.locks)
		return server->ops->read_locks(server, first, count, words);
	yonder_lock_table_read(server->snapshots.locks, first, count, words);
	return 0;
}

static int free_lock(struct server *server, u32 word, u64 connection)
{
	if (!server->snapshots.locks)
		return server->ops->free_lock(server, word, connection);
	return yonder_lock_table_free(server->snapshots.locks, word, connection);
}

/* After an error some may still be held: call it until it succeeds. */
static int free_locks(struct session *session)
{
	u64 words[LOCK_READ_WORDS];

	for (u32 first = 0; first < session->lock_words; first += LOCK_READ_WORDS) {
		u32 count = min_t(u32, session->lock_words - first, LOCK_READ_WORDS);
		int ret = read_locks(session->server, first, count, words);

		if (ret)
			return ret;
		for (u32 i = 0; i < count; i++) {
			if (!lock_word_names(words[i], session->id))
				continue;
			ret = free_lock(session->server, first + i, session->id);
			if (ret < 0)
				return ret;
			session->locks_freed += ret;
		}
	}
	return 0;
}

static void note_unlock(struct session *session, int err)
{
	struct server *server = session->server;

	if (err) {
		log_limited("cannot free the locks of connection %llu yet: %s", session->id,
			    strerror(-err));
		session->deadline = server->now + server->beat;
		server_wake_at(server, session->deadline);
		return;
	}
	if (session->replays || session->locks_freed)
		log_line("connection %llu: finished %u writes and freed %u locks", session->id,
			 session->replays, session->locks_freed);
	server->locks_freed += session->locks_freed;
	session->state = SESSION_DONE;
}

static void unlock_work(struct server *server, struct work *work)
{
	struct session *session = container_of(work, struct session, unlock);

	session->unlock_result = READ_ONCE(session->left_device) || READ_ONCE(server->exiting) ?
				 0 : free_locks(session);
}

static void unlock_done(struct server *server, struct work *work)
{
	struct session *session = container_of(work, struct session, unlock);

	session->unlocking = false;
	note_unlock(session, session->unlock_result);
}

/* A lock table that belongs to the NIC is reached by verbs, which a dead port holds up. */
static void unlock(struct session *session)
{
	struct server *server = session->server;

	if (server->config->served_locks || !session->lock_words) {
		note_unlock(session, free_locks(session));
		return;
	}
	session->unlocking = true;
	session->deadline = U64_MAX;
	work_queue(&server->workqueues[WORKQUEUE_LOCKS], &session->unlock, WORK_ORDINARY);
}

void session_start(struct server *server, struct session *session, u32 device, const char *peer)
{
	*session = (struct session){
		.server = server,
		.deadline = server->ops->clock(server) + YONDER_WIRE_HANDSHAKE_MS * NSEC_PER_MSEC,
		.device = device,
	};
	snprintf(session->peer, sizeof(session->peer), "%s", peer);
	work_init(&session->unlock, unlock_work, unlock_done);
	INIT_LIST_HEAD(&session->openers);
	INIT_LIST_HEAD(&session->notices);
	INIT_LIST_HEAD(&session->unacked);
	list_add_tail(&session->node, &server->sessions);
}

void session_fence(struct session *session, const char *why)
{
	struct server *server = session->server;
	bool was_ready = session->state == SESSION_READY;

	if (session->state >= SESSION_FENCED)
		return;
	session->failure = session->failure ?: why;
	if (!server->ops->end_calls(session)) {
		session->deadline = server->now + CALL_WAIT_NS;
		return;
	}
	session->state = SESSION_FENCED;
	job_pool_cancel(&server->job_pool, session->id);

	if (was_ready)
		log_line("connection %llu from %s (%s) ended: %s", session->id,
			 session->hello.host, session->peer, session->failure);
	else
		log_limited("turned away %s: %s", session->peer, session->failure);

	/* Stop it, finish what it left half written, and only then free its locks. */
	server->ops->disconnect(session);
	if (was_ready)
		session->replays = redo_replay(server, session->redo);
	unlock(session);
	requests_cancel(session);
	if (!was_ready)
		return;
	server->fences++;
	server->replays += session->replays;
	/* If this fails the device is going, and the key's only holder has gone already. */
	server->ops->dereg_mr(server, session->device, &session->redo_key);
	store_block_free(server->store, &session->redo->block);

	homes_disconnect(session);
	notices_cancel(session);
	reservations_cancel(session);
	segments_disconnect(session);
	migrations_disconnect(session);
	drain_disconnect(session);
	dax_clients_disconnect(session);
}

static bool is_unlocking(const struct server *server, u64 client)
{
	struct session *session;

	for_each_session(session, server)
		if (session->client == client && session->unlocking)
			return true;
	return false;
}

int serve_fence(struct request *req)
{
	u64 client = le64_to_cpu(((const struct yonder_wire_id *)req->body)->id);

	if (!session_fence_client(req->session, client,
				  "the home of one of its objects has given it up"))
		return refuse(req, EAGAIN, "that client's last calls have not ended");
	/* It is harmless by now, but the asker is likely to want its locks. */
	return is_unlocking(req->server, client) && !req->late ? -EINPROGRESS : 0;
}

static const char *overdue(const struct session *session)
{
	u64 now = session->server->now;

	if (now >= notices_deadline(session))
		return "it did not answer a recall";
	if (now < session->deadline)
		return NULL;
	return session->state == SESSION_READY ? "its heartbeats stopped" :
						 "it did not finish the handshake";
}

void session_poll(struct session *session)
{
	struct server *server = session->server;

	if (session->state == SESSION_FENCED && server->now >= session->deadline)
		unlock(session);

	if (session->state < SESSION_FENCED) {
		/* It may be this process that is late. */
		if (overdue(session))
			server->ops->drain(session);
		if (session->failure || overdue(session))
			session_fence(session, overdue(session));
	}
	if (session->state != SESSION_DONE)
		server_wake_at(server, session->deadline);
	if (!session->failure)
		server_wake_at(server, notices_deadline(session));
}
