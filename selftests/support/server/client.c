// SPDX-License-Identifier: GPL-2.0-only

#include <sodium.h>
#include <stdio.h>
#include <linux/xxhash.h>

#include "client.h"

void client_deliver(struct client *client, const void *message, u32 len)
{
	struct message *slot = &client->inbox[client->nr_inbox];

	require(len >= sizeof(slot->header) && len <= YONDER_WIRE_MSG_MAX);
	require(client->nr_inbox < YONDER_WIRE_SLOTS);
	memcpy(slot, message, len);
	slot->len = len - sizeof(slot->header);
	client->echoes += slot->header.type == YONDER_WIRE_ECHO;
	client->nr_inbox += slot->header.type != YONDER_WIRE_ECHO;
}

void client_send(struct client *client, struct yonder_wire_header header, const void *body,
		 u32 len)
{
	struct message message;

	message.header = header;
	if (len)
		memcpy(message.body, body, len);
	client->send(client, &message, sizeof(header) + len);
}

bool client_take(struct client *client, u8 type, u64 tag, struct message *message)
{
	for (u32 i = 0; i < client->nr_inbox; i++) {
		struct message *at = &client->inbox[i];

		if (at->header.type != type || (tag && le64_to_cpu(at->header.tag) != tag))
			continue;
		*message = *at;
		memmove(at, at + 1, (--client->nr_inbox - i) * sizeof(*at));
		return true;
	}
	return false;
}

u64 client_post(struct client *client, u8 op, const void *body, u32 len)
{
	struct yonder_wire_header header = {
		.type = YONDER_WIRE_REQUEST,
		.op = op,
		.tag = cpu_to_le64(++client->last_tag),
	};

	client_send(client, header, body, len);
	return le64_to_cpu(header.tag);
}

int client_result(struct client *client, u64 tag)
{
	for (bool more = true; !client_take(client, YONDER_WIRE_REPLY, tag, &client->reply);) {
		if (!more)
			return UNANSWERED;
		more = client->pump(client);
	}
	/* Every refusal names its cause. */
	if (client->reply.header.status)
		require(client->reply.len > 1 && client->reply.len == strlen(why(client)) + 1);
	return -le16_to_cpu(client->reply.header.status);
}

int client_call(struct client *client, u8 op, const void *body, u32 len)
{
	return client_result(client, client_post(client, op, body, len));
}

int client_greet(struct client *client, u64 id, const u8 *key)
{
	struct {
		char label[sizeof(YONDER_WIRE_CLIENT_LABEL) - 1];
		struct yonder_wire_hello hello;
		struct yonder_wire_challenge challenge;
	} __packed text;
	struct yonder_wire_hello hello = { .client = cpu_to_le64(id), .lanes = cpu_to_le32(2) };
	struct yonder_wire_auth auth = {};
	int err;

	client->id = id;
	snprintf(hello.host, sizeof(hello.host), "host%llu", id);
	randombytes_buf(hello.nonce, sizeof(hello.nonce));
	err = client_call(client, YONDER_REQ_HELLO, &hello, sizeof(hello));
	if (err)
		return err;
	text.hello = hello;
	text.challenge = *reply_of(client, challenge);
	client->server.id = text.challenge.server;

	memcpy(text.label, YONDER_WIRE_CLIENT_LABEL, sizeof(text.label));
	if (key)
		crypto_auth_hmacsha256(auth.proof, (u8 *)&text, sizeof(text), key);
	err = client_call(client, YONDER_REQ_AUTH, &auth, sizeof(auth));
	if (err)
		return err;
	client->welcome = *reply_of(client, welcome);

	memcpy(text.label, YONDER_WIRE_SERVER_LABEL, sizeof(text.label));
	if (key && crypto_auth_hmacsha256_verify(client->welcome.proof, (u8 *)&text, sizeof(text),
						 key))
		die("the server's proof is wrong");
	return 0;
}

struct yonder_wire_status client_status(struct client *client)
{
	require(!client_call(client, YONDER_REQ_STATUS, NULL, 0));
	return *reply_of(client, status);
}

void begin_object(struct client *home, u64 id, const char *name, u32 kind, u32 policy)
{
	struct yonder_wire_name reservation = { .object = cpu_to_le64(id) };
	struct yonder_wire_object object = {
		.id = reservation.object,
		.home = home->server,
		.kind = cpu_to_le32(kind),
		.policy = cpu_to_le32(policy),
		.node_size = cpu_to_le32(NODE_SIZE),
	};

	snprintf(reservation.name, sizeof(reservation.name), "%s", name);
	memcpy(object.name, reservation.name, sizeof(object.name));
	require(!client_call(home, YONDER_REQ_RESERVE, &reservation, sizeof(reservation)));
	require(!client_call(home, YONDER_REQ_CREATE, &object, sizeof(object)));
}

void make_object(struct client *home, u64 id, const char *name, u32 kind, u32 policy)
{
	struct yonder_wire_name reservation = { .object = cpu_to_le64(id) };

	begin_object(home, id, name, kind, policy);
	snprintf(reservation.name, sizeof(reservation.name), "%s", name);
	require(!call(home, COMMIT, commit, .object = reservation.object));
	require(!client_call(home, YONDER_REQ_UNRESERVE, &reservation, sizeof(reservation)));
}

struct made add_segment(struct client *home, struct client *holder,
			struct yonder_wire_segment wanted, enum step last)
{
	struct yonder_wire_label label = { .object = wanted.object, .home = home->server };
	struct made made = {};

	require(!call(home, LOOKUP, name, .object = wanted.object));
	memcpy(label.name, reply_of(home, object)->name, sizeof(label.name));
	wanted.server = holder->server;
	require(!client_call(home, YONDER_REQ_SEGMENT_BEGIN, &wanted, sizeof(wanted)));
	made.segment = *reply_of(home, segment);
	if (last == BEGUN)
		return made;

	label.serial = made.segment.serial;
	label.nr = made.segment.nr;
	label.size = made.segment.size;
	label.min_size = wanted.size;
	label.space = wanted.space;
	label.node_size = cpu_to_le32(NODE_SIZE);
	require(!client_call(holder, YONDER_REQ_SEGMENT_CREATE, &label, sizeof(label)));
	made.key = *reply_of(holder, key);
	made.segment.size = made.key.size;

	if (last >= COMMITTED)
		require(!client_call(home, YONDER_REQ_SEGMENT_COMMIT, &made.segment,
				     sizeof(made.segment)));
	if (last >= SETTLED)
		require(!call(holder, SEGMENT_SETTLE, verdict, label.object, label.serial,
			      label.nr));
	return made;
}

__le64 serials_from(struct client *home, __le64 object, u64 size)
{
	const struct yonder_wire_segment *segment = reply_of(home, table)->segments;
	u64 sum = 0;

	require(!call(home, TABLE, page, object));
	for (; (const u8 *)segment < home->reply.body + home->reply.len; segment++)
		if (le64_to_cpu(segment->start) >= size)
			sum += le64_to_cpu(segment->serial);
	return cpu_to_le64(sum);
}

void write_redo(void *slot, u64 object, u32 nr, u32 offset, u32 len, u8 byte)
{
	struct yonder_redo *redo = slot;
	u64 seed;

	*redo = (struct yonder_redo){
		.object = cpu_to_le64(object),
		.segment = cpu_to_le32(nr),
		.offset = cpu_to_le32(offset),
		.len = cpu_to_le32(len),
	};
	memset(slot + YONDER_REDO_IMAGE, byte, len);
	seed = xxh64(&redo->object, sizeof(*redo) - sizeof(redo->sum), 0);
	redo->sum = cpu_to_le64(xxh64(slot + YONDER_REDO_IMAGE, len, seed) | 1);
}
