// SPDX-License-Identifier: GPL-2.0-only
/* HELLO and AUTH: each side proves that it has the pool key, which neither sends. */

#include <crypto/algapi.h>
#include <crypto/hash.h>
#include <keys/user-type.h>
#include <linux/key.h>
#include <linux/keyctl.h>
#include <linux/moduleparam.h>
#include <linux/random.h>
#include <linux/utsname.h>

#include "base/deadline.h"
#include "fabric/decode.h"
#include "fabric/private.h"

#define KEY_NAME	"yonder:pool"

/* The buffers of a lane's calls stay mapped, and bounce buffers are few. */
#define BOUNCING_LANES	2

static unsigned int lanes;

static int lanes_set(const char *value, const struct kernel_param *param)
{
	int err = param_set_uint_minmax(value, param, 0, YONDER_WIRE_LANES_MAX);

	if (err)
		pr_err("yonder: lanes must be from 1 to %d, or 0 for one to each CPU\n",
		       YONDER_WIRE_LANES_MAX);
	return err;
}

module_param_call(lanes, lanes_set, param_get_uint, &lanes, 0644);
MODULE_PARM_DESC(lanes, "Data queue pairs of a new connection (1 to 16; default 0: one to each CPU)");

struct handshake {
	struct yonder_conn *conn;
	struct crypto_shash *hmac;	/* NULL if this host has no key */
	u64 deadline;
	struct yonder_wire_hello hello;
	struct yonder_wire_challenge challenge;
};

/* The caller is a kernel thread, so the user keyring is root's. */
static struct key *find_key(void)
{
#ifdef CONFIG_KEYS
	key_ref_t keyring, key;

	keyring = lookup_user_key(KEY_SPEC_USER_KEYRING, 0, KEY_NEED_SEARCH);
	if (IS_ERR(keyring))
		return ERR_CAST(keyring);
	key = keyring_search(keyring, &key_type_logon, KEY_NAME, false);
	key_ref_put(keyring);
	if (!IS_ERR(key))
		return key_ref_to_ptr(key);
	if (PTR_ERR(key) != -EAGAIN && PTR_ERR(key) != -ENOKEY)
		return ERR_CAST(key);
#endif
	return NULL;
}

static int set_key(struct crypto_shash *hmac, struct key *key)
{
	const struct user_key_payload *payload;
	int err = -EKEYREJECTED;

	down_read(&key->sem);
	payload = user_key_payload_locked(key);
	if (payload && payload->datalen == YONDER_WIRE_KEY_SIZE)
		err = crypto_shash_setkey(hmac, payload->data, payload->datalen);
	up_read(&key->sem);
	return err;
}

static bool load_key(struct handshake *hs)
{
	struct key *key = find_key();
	struct crypto_shash *hmac;
	int err;

	if (!key)
		return true;
	if (IS_ERR(key))
		return yonder_conn_fail_to(hs->conn, "read the pool key", PTR_ERR(key));

	hmac = crypto_alloc_shash("hmac(sha256)", 0, 0);
	err = PTR_ERR_OR_ZERO(hmac);
	if (!err) {
		hs->hmac = hmac;
		err = set_key(hmac, key);
	}
	key_put(key);
	if (err == -EKEYREJECTED)
		return yonder_conn_fail(hs->conn,
					"the pool key is not of %u bytes; run 'yonder key load'",
					YONDER_WIRE_KEY_SIZE);
	return !err || yonder_conn_fail_to(hs->conn, "set up HMAC-SHA256", err);
}

static bool prove(struct handshake *hs, const char *label, u8 *proof)
{
	SHASH_DESC_ON_STACK(desc, hs->hmac);
	int err;

	desc->tfm = hs->hmac;
	err = crypto_shash_init(desc);
	if (!err)
		err = crypto_shash_update(desc, label, strlen(label));
	if (!err)
		err = crypto_shash_update(desc, (u8 *)&hs->hello, sizeof(hs->hello));
	if (!err)
		err = crypto_shash_finup(desc, (u8 *)&hs->challenge, sizeof(hs->challenge), proof);
	shash_desc_zero(desc);
	return !err || yonder_conn_fail_to(hs->conn, "compute HMAC-SHA256", err);
}

static bool exchange(struct handshake *hs, u32 op, const void *request, u32 request_len,
		     void *reply, u32 reply_len)
{
	struct yonder_conn *conn = hs->conn;
	char why[YONDER_WHY_SIZE] = "";
	struct yonder_rpc rpc = {
		.conn = conn,
		.op = op,
		.request = request,
		.request_len = request_len,
		.reply = reply,
		.reply_min = reply_len,
		.reply_len = reply_len,
		.why = why,
	};

	if (!yonder_rpc_post(&rpc)) {
		wait_event_idle_timeout(conn->wq,
					READ_ONCE(rpc.answered) || yonder_conn_failed(conn),
					yonder_jiffies_until(hs->deadline));
		yonder_rpc_cancel(&rpc);
	}
	if (!rpc.answered)
		return yonder_conn_fail(conn, "the server does not answer the handshake");
	if (rpc.status == -EACCES)
		return yonder_conn_fail(conn, "wrong key: the server has another pool key");
	if (rpc.status)
		return yonder_conn_fail(conn, "the server refused the handshake: %s (%pe)", why,
					ERR_PTR(rpc.status));
	return true;
}

static u32 lanes_wanted(const struct yonder_conn *conn)
{
	u32 most = conn->bounces ? BOUNCING_LANES : YONDER_WIRE_LANES_MAX;
	u32 chosen = READ_ONCE(lanes);

	return chosen ? chosen : min(num_online_cpus(), most);
}

static bool say_hello(struct handshake *hs)
{
	struct yonder_wire_hello *hello = &hs->hello;
	struct yonder_conn *conn = hs->conn;
	bool open_to_all;

	hello->client = cpu_to_le64(yonder_client_id());
	hello->lanes = cpu_to_le32(lanes_wanted(conn));
	get_random_bytes(hello->nonce, sizeof(hello->nonce));
	strscpy(hello->host, init_utsname()->nodename, sizeof(hello->host));
	if (!exchange(hs, YONDER_REQ_HELLO, hello, sizeof(*hello), &hs->challenge,
		      sizeof(hs->challenge)))
		return false;

	open_to_all = le32_to_cpu(hs->challenge.flags) & YONDER_WIRE_NO_AUTH;
	if (open_to_all && hs->hmac)
		return yonder_conn_fail(conn,
					"this host has a pool key, and the server runs with --no-auth");
	if (!open_to_all && !hs->hmac)
		return yonder_conn_fail(conn, "the server wants a key; run 'yonder key load'");

	conn->info.server_id = le64_to_cpu(hs->challenge.server);
	if (!conn->info.server_id)
		return yonder_conn_fail_protocol(conn, "its id is zero");
	return !conn->params.ops->claim(conn->params.owner, conn, conn->info.server_id);
}

static bool authenticate(struct handshake *hs, struct yonder_wire_welcome *welcome)
{
	u8 expected[YONDER_WIRE_PROOF_SIZE];
	struct yonder_wire_auth auth = {};

	if (hs->hmac && !prove(hs, YONDER_WIRE_CLIENT_LABEL, auth.proof))
		return false;
	if (!exchange(hs, YONDER_REQ_AUTH, &auth, sizeof(auth), welcome, sizeof(*welcome)))
		return false;
	if (!hs->hmac)
		return true;
	if (!prove(hs, YONDER_WIRE_SERVER_LABEL, expected))
		return false;
	hs->conn->info.authenticated = !crypto_memneq(expected, welcome->proof, sizeof(expected));
	memzero_explicit(expected, sizeof(expected));
	return hs->conn->info.authenticated ||
	       yonder_conn_fail(hs->conn, "wrong key: the server cannot prove the pool key");
}

static bool take_welcome(struct handshake *hs, const struct yonder_wire_welcome *welcome)
{
	struct yonder_conn *conn = hs->conn;
	const char *fault = yonder_welcome_decode(&conn->info, &conn->link, welcome,
						  le32_to_cpu(hs->hello.lanes));

	return !fault || yonder_conn_fail_protocol(conn, fault);
}

bool yonder_handshake(struct yonder_conn *conn, struct yonder_wire_welcome *welcome)
{
	struct handshake hs = {
		.conn = conn,
		.deadline = yonder_deadline_ms(YONDER_WIRE_HANDSHAKE_MS),
	};
	bool ok = load_key(&hs) && say_hello(&hs);
	u64 sent_at = ktime_get_boottime_ns();

	ok = ok && authenticate(&hs, welcome) && take_welcome(&hs, welcome);
	if (ok)
		yonder_conn_renew(conn, sent_at);
	if (hs.hmac)
		crypto_free_shash(hs.hmac);
	return ok;
}
