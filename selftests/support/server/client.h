/* SPDX-License-Identifier: GPL-2.0-only */
/* The client's side of the wire protocol, over any transport. */
#ifndef _SELFTESTS_SERVER_CLIENT_H
#define _SELFTESTS_SERVER_CLIENT_H

#include <errno.h>
#include <string.h>
#include <asm/byteorder.h>
#include <linux/compiler.h>
#include <linux/sizes.h>
#include <yonder/redo.h>
#include <yonder/wire/object.h>
#include <yonder/wire/segment.h>
#include <yonder/wire/session.h>

#include "support/must.h"

#define NODE_SIZE	4096

/* What a request returns while it has no reply. */
#define UNANSWERED	(-EINPROGRESS)

#define require(condition)	((condition) ? (void)0 : die("%s", #condition))

struct message {
	struct yonder_wire_header header;
	u8 body[YONDER_WIRE_BODY_MAX];
	u32 len;		/* of the body */
};

struct client {
	void (*send)(struct client *client, const void *message, u32 len);
	/* Let messages arrive. False if no more will for now. */
	bool (*pump)(struct client *client);

	u64 id;
	u64 last_tag;
	struct yonder_wire_server server;
	struct yonder_wire_welcome welcome;
	struct message inbox[YONDER_WIRE_SLOTS];
	u32 nr_inbox;
	u32 echoes;		/* that have come */
	struct message reply;	/* the latest that was taken */
};

#define reply_of(client, name)	((struct yonder_wire_##name *)(client)->reply.body)
#define reply_count(client, name)	((client)->reply.len / sizeof(struct yonder_wire_##name))
#define why(client)		((const char *)(client)->reply.body)

/* The body is a struct yonder_wire_@name with those fields. */
#define post(client, op, name, ...)							\
	client_post(client, YONDER_REQ_##op, &(struct yonder_wire_##name){ __VA_ARGS__ },	\
		    sizeof(struct yonder_wire_##name))
#define call(client, ...)	client_result(client, post(client, __VA_ARGS__))

/* For the transport. */
void client_deliver(struct client *client, const void *message, u32 len);

void client_send(struct client *client, struct yonder_wire_header header, const void *body,
		 u32 len);

/* The oldest message of @type, with @tag unless that is zero. */
bool client_take(struct client *client, u8 type, u64 tag, struct message *message);

/* Returns the tag. */
u64 client_post(struct client *client, u8 op, const void *body, u32 len);

/* Zero, the server's error or UNANSWERED. */
int client_result(struct client *client, u64 tag);
int client_call(struct client *client, u8 op, const void *body, u32 len);

/* With a NULL @key, sends zeros. Dies if the server's proof is wrong. */
int client_greet(struct client *client, u64 id, const u8 *key);

/* The rest die if they fail. */
struct yonder_wire_status client_status(struct client *client);

/* Reserve and create at @home, and do not commit. */
void begin_object(struct client *home, u64 id, const char *name, u32 kind, u32 policy);
void make_object(struct client *home, u64 id, const char *name, u32 kind, u32 policy);

/* How far add_segment() goes. */
enum step {
	BEGUN,
	CREATED,
	COMMITTED,
	SETTLED,
};

struct made {
	struct yonder_wire_segment segment;
	struct yonder_wire_key key;
};

/* @wanted needs its object and its space. */
struct made add_segment(struct client *home, struct client *holder,
			struct yonder_wire_segment wanted, enum step last);

/* What a RESIZE that shrinks region @object to @size quotes. */
__le64 serials_from(struct client *home, __le64 object, u64 size);

/* Fill @slot with a whole record. */
void write_redo(void *slot, u64 object, u32 nr, u32 offset, u32 len, u8 byte);

static inline __le32 key_generation(const struct yonder_wire_key *key)
{
	return cpu_to_le32(le64_to_cpu(key->addr) >> YONDER_WIRE_GENERATION_SHIFT);
}

#endif /* _SELFTESTS_SERVER_CLIENT_H */
