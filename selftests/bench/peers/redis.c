// SPDX-License-Identifier: GPL-2.0-only
/*
 * A batch is one pipeline: one command for all of its writes, and then one for
 * all of its gets. That is Redis's best case, though it does not keep their order.
 * Only a sorted set can be scanned: for workload E each record is a member of
 * one, key and value joined, and all have the same score.
 */
#include <errno.h>
#include <hiredis/hiredis.h>
#include <stdlib.h>
#include <sys/param.h>

#include "peers.h"

#define SET_NAME	"ycsb"
#define WORDS_MAX	(2 * YONDER_BATCH_MAX + 2)

struct client {
	redisContext *context;
	int nr_words;
	const char *word[WORDS_MAX];
	size_t len[WORDS_MAX];
	char *members;
	struct yonder_op *ops[YONDER_BATCH_MAX];	/* in the order sent */
};

static struct plan plan;
static const char *host;
static int port;
static uint32_t batch;
static bool sorted;

static const char *redis_connect(void **connection)
{
	struct client *client = allocate(1, sizeof(*client));

	*connection = client;
	if (sorted)
		client->members = allocate(YONDER_BATCH_MAX,
					   plan.workload.key_size + plan.workload.value_size);
	client->context = need(redisConnect(host, port));
	return client->context->err ? client->context->errstr : NULL;
}

static void add(struct client *client, const void *word, size_t len)
{
	client->word[client->nr_words] = word;
	client->len[client->nr_words++] = len;
}

static void add_text(struct client *client, const char *text)
{
	add(client, text, strlen(text));
}

/* How many of @ops go into one command. */
static size_t run_length(struct yonder_op *const *ops, size_t nr)
{
	size_t len = 1;

	while (len < nr && ops[0]->opcode != YONDER_OP_SCAN && ops[len]->opcode == ops[0]->opcode)
		len++;
	return len;
}

static void add_members(struct client *client, struct yonder_op *const *ops, size_t nr)
{
	char *member = client->members, *end;

	add_text(client, "ZADD");
	add_text(client, SET_NAME);
	for (size_t i = 0; i < nr; i++, member = end) {
		end = mempcpy(member, pointer(ops[i]->key), ops[i]->key_len);
		end = mempcpy(end, pointer(ops[i]->value), ops[i]->value_len);
		add_text(client, "0");
		add(client, member, end - member);
	}
}

static void add_strings(struct client *client, struct yonder_op *const *ops, size_t nr)
{
	bool put = ops[0]->opcode == YONDER_OP_PUT;

	if (ops[0]->opcode == YONDER_OP_DELETE)
		add_text(client, "DEL");
	else if (nr == 1)
		add_text(client, put ? "SET" : "GET");
	else
		add_text(client, put ? "MSET" : "MGET");
	for (size_t i = 0; i < nr; i++) {
		add(client, pointer(ops[i]->key), ops[i]->key_len);
		if (put)
			add(client, pointer(ops[i]->value), ops[i]->value_len);
	}
}

/* A resumed scan starts at the member that it has seen, so it skips one. */
static int send_scan(struct client *client, const struct yonder_op *op)
{
	return redisAppendCommand(client->context, "ZRANGEBYLEX " SET_NAME " [%b + LIMIT %d %d",
				  pointer(op->key), (size_t)op->key_len,
				  !!(op->flags & YONDER_OP_AFTER), (int)op->limit);
}

static int send_run(struct client *client, struct yonder_op *const *ops, size_t nr)
{
	if (ops[0]->opcode == YONDER_OP_SCAN)
		return send_scan(client, ops[0]);
	client->nr_words = 0;
	if (sorted)
		add_members(client, ops, nr);
	else
		add_strings(client, ops, nr);
	return redisAppendCommandArgv(client->context, client->nr_words, client->word, client->len);
}

static void take_members(struct yonder_op *op, const redisReply *reply)
{
	for (size_t i = 0; i < reply->elements; i++) {
		const redisReply *member = reply->element[i];
		struct yonder_item item = { member->str, member->str + op->key_len, op->key_len,
					    member->len - op->key_len };

		if (member->len < op->key_len || !peer_scanned(op, &item))
			break;
	}
}

/* Leaves any error in the context. */
static void receive_run(struct client *client, struct yonder_op *const *ops, size_t nr)
{
	char *error = client->context->errstr;
	struct yonder_op *first = ops[0];
	redisReply *reply;

	if (redisGetReply(client->context, (void **)&reply) != REDIS_OK)
		return;
	if (reply->type == REDIS_REPLY_ERROR)
		snprintf(error, sizeof(client->context->errstr), "%s", reply->str);
	else if (first->opcode == YONDER_OP_SCAN)
		take_members(first, reply);
	else if (first->opcode == YONDER_OP_DELETE)
		first->status = reply->integer == (long long)nr ? 0 : -ENOENT;
	else if (first->opcode == YONDER_OP_GET && nr == 1)
		peer_found(first, reply->str, reply->len);
	else if (first->opcode == YONDER_OP_GET)
		for (size_t i = 0; i < nr && i < reply->elements; i++)
			peer_found(ops[i], reply->element[i]->str, reply->element[i]->len);
	freeReplyObject(reply);
}

static void send_batch(struct client *client, struct yonder_op *ops, size_t nr,
		       struct yonder_op **order)
{
	size_t writes = 0, reads = nr;
	int sent = 0;

	for (struct yonder_op *op = ops; op < ops + nr; op++)
		order[op->opcode == YONDER_OP_PUT ? writes++ : --reads] = op;
	for (size_t at = 0, len; at < nr; at += len) {
		len = run_length(order + at, nr - at);
		if (send_run(client, order + at, len) != REDIS_OK)
			return;
	}
	while (!sent && redisBufferWrite(client->context, &sent) == REDIS_OK)
		;
}

static void receive_batch(struct client *client, struct yonder_op *const *order, size_t nr)
{
	for (size_t at = 0, len; at < nr && !*client->context->errstr; at += len) {
		len = run_length(order + at, nr - at);
		receive_run(client, order + at, len);
	}
}

/* The driver's loads and warm-ups come in batches of their own size. */
static const char *redis_submit(void *connection, struct yonder_op *ops, size_t nr)
{
	size_t part = nr > plan.batch ? nr : batch;
	struct client *client = connection;
	const char *error = client->context->errstr;

	for (size_t at = 0; at < nr; at += part)
		send_batch(client, ops + at, MIN(part, nr - at), client->ops + at);
	for (size_t at = 0; at < nr; at += part)
		receive_batch(client, client->ops + at, MIN(part, nr - at));
	return *error ? error : NULL;
}

static void redis_disconnect(void *connection)
{
	struct client *client = connection;

	redisFree(client->context);
	free(client->members);
	free(client);
}

int redis_main(const struct args *args)
{
	static const struct ycsb_store store = {
		redis_connect, redis_submit, NULL, redis_disconnect
	};

	plan_parse(args, &plan);
	host = args->operand[0];
	port = (int)strtol(args->operand[1], NULL, 10);
	sorted = plan.workload.mix == MIX_E;
	batch = peer_deepen(args, &plan);
	return peer_run(args, &plan, &store);
}
