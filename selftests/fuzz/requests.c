// SPDX-License-Identifier: GPL-2.0-only
/*
 * What clients send to servers, before the handshake and after it. Two hosts say
 * what the input tells them to, while a third keeps to the protocol. Stopping
 * the mock checks that the servers then give all their memory back.
 */
#include "lib/fuzz.h"
#include "server/mock.h"

#define ROGUES		2
#define STEPS_MAX	48

enum { INDEX = 1, UNCOMMITTED, UNKNOWN };

static u32 body_sizes[256];
static struct message last_reply;
static struct yonder_wire_header last_notice[ROGUES][SERVERS];

/* A refusal says how long the body should be, so new requests need no entry here. */
static void learn_sizes(void)
{
	mock_start();
	for (u32 op = YONDER_REQ_AUTH + 1; op < ARRAY_SIZE(body_sizes); op++) {
		struct client *client = hosts[0].home;
		const char *takes;

		takes = client_call(client, op, NULL, 0) ? strstr(why(client), "takes ") : NULL;
		body_sizes[op] = takes ? strtoul(takes + strlen("takes "), NULL, 10) : 0;
	}
	body_sizes[YONDER_REQ_HELLO] = sizeof(struct yonder_wire_hello);
	body_sizes[YONDER_REQ_AUTH] = sizeof(struct yonder_wire_auth);
	expect(body_sizes[YONDER_REQ_OPEN] == sizeof(struct yonder_wire_open));
	mock_stop_quickly();
}

static void set_scene(void)
{
	struct yonder_wire_segment wanted = { .object = LE64(INDEX), .size = LE32(SZ_64K) };
	struct host *host = &hosts[0];

	mock_start();
	make_object(host->home, INDEX, "a", YONDER_KIND_INDEX, YONDER_LEASES_AUTO);
	begin_object(host->home, UNCOMMITTED, "c", YONDER_KIND_INDEX, YONDER_LEASES_MANUAL);
	for (u32 i = 0; i <= ROGUES; i++)
		host_open(&hosts[i], INDEX, 0);
	add_segment(host->home, host->other, wanted, SETTLED);
	wanted.space = LE32(YONDER_WIRE_VALUES);
	add_segment(host->home, host->home, wanted, COMMITTED);
	for (u32 i = 0; i < ROGUES; i++)
		hosts[i].frozen = true;
	memset(&last_reply, 0, sizeof(last_reply));
	memset(last_notice, 0, sizeof(last_notice));
}

static void edit_body(struct input *in, u8 *body, u32 len)
{
	u32 choice = take(in, 1), at = take_below(in, len / 4 + 1) * 4;
	__le64 word = LE64(take_edgy(in));

	if (choice % 8 == 0)
		word = hosts[ROGUES].links[choice / 8 % SERVERS].client.server.id;
	else if (choice % 8 == 1)
		word = LE64('a' + choice / 8 % 4);
	memcpy(body + at, &word, choice % 8 < 3 ? sizeof(word) : sizeof(u32));
}

/* The body is zeros or the last reply, about some object, with a few words changed. */
static void send_request(struct input *in, struct client *client)
{
	u32 choice = take(in, 1), op = take_below(in, 96), len = body_sizes[op];
	u8 body[YONDER_WIRE_BODY_MAX] __aligned(8) = {};

	if (choice & 1)
		memcpy(body, last_reply.body, last_reply.len);
	else
		*(__le64 *)body = LE64(INDEX + choice / 2 % UNKNOWN);
	if (choice & 8)
		len += take_below(in, 64);
	for (u32 edits = choice / 16 % 8; edits; edits--)
		edit_body(in, body, len);
	client_post(client, op, body, len);
}

static void send_ack(struct input *in, struct client *client, struct yonder_wire_header notice)
{
	u32 choice = take(in, 1);

	notice.type = YONDER_WIRE_ACK;
	notice.flags = LE32(choice % 2);
	notice.status = cpu_to_le16(choice < 192 ? 0 : take_edgy(in));
	client_send(client, notice, NULL, 0);
}

static void send_noise(struct input *in, struct client *client)
{
	u32 len = take_edgy(in) % (YONDER_WIRE_MSG_MAX + 1);
	void *message = take_exactly(in, len);

	client->send(client, message, len);
	free(message);
}

static void offer_lane(struct input *in, struct client *client, u32 server)
{
	struct yonder_wire_connect connect = {
		.connection = client->welcome.connection,
		.lane = LE32(take_edgy(in)),
	};
	u32 token = take_below(in, YONDER_WIRE_LANES_MAX);

	memcpy(connect.token, client->welcome.tokens[token], sizeof(connect.token));
	if (session_admit_lane(&servers[server].server, &connect)) {
		expect(le32_to_cpu(connect.lane) == token && connect.connection);
		expect(!session_admit_lane(&servers[server].server, &connect));
	}
}

static void read_inboxes(void)
{
	struct message message;

	for (u32 i = 0; i < ROGUES * SERVERS; i++) {
		struct client *client = &hosts[i / SERVERS].links[i % SERVERS].client;

		while (client_take(client, YONDER_WIRE_NOTICE, 0, &message))
			last_notice[i / SERVERS][i % SERVERS] = message.header;
		while (client_take(client, YONDER_WIRE_REPLY, 0, &message)) {
			if (message.header.status)
				expect(message.len && !message.body[message.len - 1]);
			else if (message.len)
				last_reply = message;
		}
	}
}

static void step(struct input *in)
{
	u32 choice = take(in, 1), rogue = choice % 2, server = choice / 2 % 4 == 3;
	struct mock_link *link = &hosts[rogue].links[server];

	switch (choice / 8) {
	case 24:
	case 25:
		send_ack(in, &link->client, last_notice[rogue][server]);
		break;
	case 26:
		send_noise(in, &link->client);
		break;
	case 27:
		offer_lane(in, &link->client, server);
		break;
	case 28:
		host_hang_up(&hosts[rogue], server);
		mock_dial(link, server);
		break;
	case 29:
		host_hang_up(&hosts[rogue], server);
		client_greet(mock_dial(link, server), rogue + 1, NULL);
		break;
	case 30:
		mock_wait(take_below(in, 4) * 1100);
		break;
	case 31:
		client_send(&link->client, (struct yonder_wire_header){ .type = YONDER_WIRE_BEAT },
			    NULL, 0);
		break;
	default:
		send_request(in, &link->client);
	}
	mock_wait(0);
	read_inboxes();
}

void fuzz(struct input *in)
{
	if (!body_sizes[YONDER_REQ_HELLO])
		learn_sizes();
	set_scene();
	for (u32 steps = 0; in->size && steps < STEPS_MAX; steps++)
		step(in);
	mock_stop_quickly();
}

const unsigned int fuzz_rounds = 1000;
