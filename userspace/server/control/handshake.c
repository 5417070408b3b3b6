// SPDX-License-Identifier: GPL-2.0-only
/* Proving the key, and letting lanes in. */

#include <ctype.h>
#include <sodium.h>

#include "control/control.h"
#include "dax/dax.h"

int serve_hello(struct request *req)
{
	struct session *session = req->session;
	struct yonder_wire_challenge *challenge = &session->challenge;
	const struct yonder_wire_hello *hello = req->body;

	if (!hello->client || !hello->lanes || !wire_string_ok(hello->host))
		return refuse(req, EINVAL, "a hello needs a client id, a lane and a host name");

	session->hello = *hello;
	challenge->server = cpu_to_le64(req->server->id);
	challenge->flags = cpu_to_le32(req->server->config->nr_keys ? 0 : YONDER_WIRE_NO_AUTH);
	randombytes_buf(challenge->nonce, sizeof(challenge->nonce));
	memcpy(reply_add(req, sizeof(*challenge)), challenge, sizeof(*challenge));
	session->state = SESSION_CHALLENGED;
	return 0;
}

static void prove(const struct session *session, const u8 *key, const char *label, u8 *proof)
{
	crypto_auth_hmacsha256_state hmac;

	crypto_auth_hmacsha256_init(&hmac, key, YONDER_WIRE_KEY_SIZE);
	crypto_auth_hmacsha256_update(&hmac, (const u8 *)label, strlen(label));
	crypto_auth_hmacsha256_update(&hmac, (const u8 *)&session->hello, sizeof(session->hello));
	crypto_auth_hmacsha256_update(&hmac, (const u8 *)&session->challenge,
				      sizeof(session->challenge));
	crypto_auth_hmacsha256_final(&hmac, proof);
	sodium_memzero(&hmac, sizeof(hmac));
}

/* If the client has proved one of the keys, prove the same one in @answer. */
static bool check_proof(const struct session *session, const u8 *proof, u8 *answer)
{
	const struct server_config *config = session->server->config;
	u8 expected[YONDER_WIRE_PROOF_SIZE];

	for (u32 i = 0; i < config->nr_keys; i++) {
		prove(session, config->keys[i], YONDER_WIRE_CLIENT_LABEL, expected);
		if (!sodium_memcmp(proof, expected, sizeof(expected))) {
			prove(session, config->keys[i], YONDER_WIRE_SERVER_LABEL, answer);
			return true;
		}
	}
	return !config->nr_keys;
}

static int make_redo_slots(struct request *req, u32 lanes)
{
	struct session *session = req->session;
	struct server *server = req->server;
	size_t size = (size_t)lanes * YONDER_REDO_SLOT;
	struct yonder_store_redo *redo;
	int err;

	redo = redo_block_new(server->store, store_next_connection(server->store), lanes);
	if (!redo)
		return refuse(req, ENOMEM, "the server has no room for another connection");
	session->redo_addr = mr_new_address(server, redo->slots);
	err = server->ops->reg_mr(server, session->device, redo->slots, size, session->redo_addr,
				  &session->redo_key);
	if (err) {
		store_block_free(server->store, &redo->block);
		return refuse(req, ENOMEM, "the server cannot register memory: %s", strerror(-err));
	}

	session->id = le64_to_cpu(redo->connection);
	session->redo = redo;
	return 0;
}

static void fill_welcome(struct session *session, struct yonder_wire_welcome *welcome, u32 lanes)
{
	const struct server *server = session->server;

	randombytes_buf(session->tokens, lanes * sizeof(*session->tokens));
	session->unused_tokens = BIT(lanes) - 1;
	memcpy(welcome->tokens, session->tokens, sizeof(welcome->tokens));

	welcome->connection = cpu_to_le64(session->id);
	welcome->beat_ms = cpu_to_le32(server->beat / NSEC_PER_MSEC);
	welcome->term_ms = cpu_to_le32(server->term / NSEC_PER_MSEC);
	welcome->fence_ms = cpu_to_le32(server->timeout / NSEC_PER_MSEC);
	if (server->config->served_locks)
		welcome->flags = cpu_to_le32(YONDER_WIRE_SERVED_LOCKS);
	else if (server->config->device_locks)
		welcome->flags = cpu_to_le32(YONDER_WIRE_DEVICE_LOCKS);
	welcome->lanes = cpu_to_le32(lanes);
	welcome->threads = cpu_to_le32(server->config->threads);
	welcome->lock_rkey = cpu_to_le32(server->config->lock_rkey);
	welcome->lock_groups = cpu_to_le32(server->config->lock_groups);
	welcome->redo_rkey = cpu_to_le32(session->redo_key.rkey);
	welcome->redo_addr = cpu_to_le64(session->redo_addr);
}

int serve_auth(struct request *req)
{
	struct yonder_wire_welcome *welcome = reply_add(req, sizeof(*welcome));
	const struct yonder_wire_auth *auth = req->body;
	struct session *session = req->session;
	u32 lanes = min_t(u32, le32_to_cpu(session->hello.lanes), YONDER_WIRE_LANES_MAX);
	int err;

	if (!check_proof(session, auth->proof, welcome->proof)) {
		/* One guess for each challenge. The connection stays, to carry the refusal. */
		session->state = SESSION_NEW;
		log_limited("%s does not have the pool's key", session->peer);
		return refuse(req, EACCES, "the server has a different pool key");
	}

	if (!session_fence_client(session, le64_to_cpu(session->hello.client), "it reconnected"))
		return -EINPROGRESS;
	if (server_use_device(req->server, session->device)) {
		log_limited("cannot lock the store again for the device of %s; raise 'ulimit -l'",
			    session->peer);
		return refuse(req, ENOMEM,
			      "the server may not lock its memory for a further RDMA device; raise its 'ulimit -l'");
	}
	err = make_redo_slots(req, lanes);
	if (err)
		return err;

	/* The name goes into logs, and onto other hosts' terminals. */
	for (char *c = session->hello.host; *c; c++)
		if (!isprint((unsigned char)*c))
			*c = '?';
	session->client = le64_to_cpu(session->hello.client);
	session->state = SESSION_READY;
	session->last_beat = req->server->ops->clock(req->server);
	session->deadline = session->last_beat + req->server->timeout;
	fill_welcome(session, welcome, lanes);
	homes_connect(session);
	dax_clients_connect(session);
	log_line("connection %llu from %s (%s)", session->id, session->hello.host, session->peer);
	return 0;
}

struct session *session_admit_lane(struct server *server, const struct yonder_wire_connect *connect)
{
	u32 lane = le32_to_cpu(connect->lane);
	struct session *session;

	for_each_session(session, server) {
		if (session->id != le64_to_cpu(connect->connection) || session->failure)
			continue;
		if (lane >= YONDER_WIRE_LANES_MAX || !(session->unused_tokens & BIT(lane)) ||
		    sodium_memcmp(connect->token, session->tokens[lane], sizeof(connect->token)))
			return NULL;
		session->unused_tokens &= ~BIT(lane);
		/* Only from now on can it hold a lock. */
		session->lock_words = server->config->lock_groups * YONDER_LOCK_GROUP_WORDS;
		return session;
	}
	return NULL;
}
