// SPDX-License-Identifier: GPL-2.0-only
/*
 * A batch is one pipeline, in which each run of like operations is one command.
 * Only a sorted set can be scanned: for workload E each record is a member of
 * one, key and value joined, and all have the same score.
 */
#include <errno.h>
#include <hiredis/hiredis.h>
#include <stdlib.h>

#include "peers.h"

#define SET_NAME	"ycsb"
#define WORDS_MAX	(2 * YONDER_BATCH_MAX + 2)

struct client {
	redisContext *context;
	int nr_words;
	const char *word[WORDS_MAX];
	size_t len[WORDS_MAX];
	char *members;
};

static struct plan plan;
static const char *host;
static int port;
static bool sorted, merging;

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
static size_t run_length(const struct yonder_op *ops, size_t nr)
{
	size_t len = 1;

	while (merging && len < nr && ops->opcode != YONDER_OP_SCAN &&
	       ops[len].opcode == ops->opcode)
		len++;
	return len;
}

static void add_members(struct client *client, const struct yonder_op *ops, size_t nr)
{
	char *member = client->members, *end;

	add_text(client, "ZADD");
	add_text(client, SET_NAME);
	for (const struct yonder_op *op = ops; op < ops + nr; op++, member = end) {
		end = mempcpy(member, pointer(op->key), op->key_len);
		end = mempcpy(end, pointer(op->value), op->value_len);
		add_text(client, "0");
		add(client, member, end - member);
	}
}

static void add_strings(struct client *client, const struct yonder_op *ops, size_t nr)
{
	bool get = ops->opcode == YONDER_OP_GET;

	if (ops->opcode == YONDER_OP_DELETE)
		add_text(client, "DEL");
	else if (nr == 1)
		add_text(client, get ? "GET" : "SET");
	else
		add_text(client, get ? "MGET" : "MSET");
	for (const struct yonder_op *op = ops; op < ops + nr; op++) {
		add(client, pointer(op->key), op->key_len);
		if (op->opcode == YONDER_OP_PUT)
			add(client, pointer(op->value), op->value_len);
	}
}

/* A resumed scan starts at the member that it has seen, so it skips one. */
static int send_scan(struct client *client, const struct yonder_op *op)
{
	return redisAppendCommand(client->context, "ZRANGEBYLEX " SET_NAME " [%b + LIMIT %d %d",
				  pointer(op->key), (size_t)op->key_len,
				  !!(op->flags & YONDER_OP_AFTER), (int)op->limit);
}

static int send_run(struct client *client, const struct yonder_op *ops, size_t nr)
{
	if (ops->opcode == YONDER_OP_SCAN)
		return send_scan(client, ops);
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
static void receive_run(struct client *client, struct yonder_op *ops, size_t nr)
{
	char *error = client->context->errstr;
	redisReply *reply;

	if (redisGetReply(client->context, (void **)&reply) != REDIS_OK)
		return;
	if (reply->type == REDIS_REPLY_ERROR)
		snprintf(error, sizeof(client->context->errstr), "%s", reply->str);
	else if (ops->opcode == YONDER_OP_SCAN)
		take_members(ops, reply);
	else if (ops->opcode == YONDER_OP_DELETE)
		ops->status = reply->integer == (long long)nr ? 0 : -ENOENT;
	else if (ops->opcode == YONDER_OP_GET && nr == 1)
		peer_found(ops, reply->str, reply->len);
	else if (ops->opcode == YONDER_OP_GET)
		for (size_t i = 0; i < nr && i < reply->elements; i++)
			peer_found(&ops[i], reply->element[i]->str, reply->element[i]->len);
	freeReplyObject(reply);
}

static const char *redis_submit(void *connection, struct yonder_op *ops, size_t nr)
{
	struct client *client = connection;
	const char *error = client->context->errstr;

	for (size_t at = 0, len; at < nr; at += len) {
		len = run_length(ops + at, nr - at);
		if (send_run(client, ops + at, len) != REDIS_OK)
			return error;
	}
	for (size_t at = 0, len; at < nr && !*error; at += len) {
		len = run_length(ops + at, nr - at);
		receive_run(client, ops + at, len);
	}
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
	merging = !arg_flag(args, "pipeline");
	return peer_run(args, &plan, &store);
}
