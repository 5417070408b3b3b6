// SPDX-License-Identifier: GPL-2.0-only
/*
 * What clients send to servers, before the handshake and after it. Two hosts say
 * what the input tells them to, while a third keeps to the protocol. Stopping
 * the mock checks that the servers then give all their memory back.
 */
#include <linux/minmax.h>
#include <yonder/wire/move.h>
#include <yonder/wire/task.h>

#include "lib/fuzz.h"
#include "support/server/mock.h"

#define ROGUES		2
#define STEPS_MAX	48

enum { INDEX = 1, REGION, UNCOMMITTED, UNKNOWN };

static u32 body_sizes[256];
static u8 known_ops[256];
static u32 nr_known_ops;
static struct yonder_wire_key region_key;
static struct message last_reply;
static struct yonder_wire_header last_notice[ROGUES][SERVERS];

/* A refusal says how long the body should be, so new requests need no entry here. */
static void learn_sizes(void)
{
	mock_start();
	for (u32 op = YONDER_REQ_AUTH + 1; op < ARRAY_SIZE(body_sizes); op++) {
		struct client *client = hosts[0].home;
		int err = client_call(client, op, NULL, 0);
		const char *takes = err ? strstr(why(client), "takes ") : NULL;

		if (err != -EOPNOTSUPP)
			known_ops[nr_known_ops++] = op;
		body_sizes[op] = takes ? strtoul(takes + strlen("takes "), NULL, 10) : 0;
	}
	body_sizes[YONDER_REQ_HELLO] = sizeof(struct yonder_wire_hello);
	body_sizes[YONDER_REQ_AUTH] = sizeof(struct yonder_wire_auth);
	expect(body_sizes[YONDER_REQ_OPEN] == sizeof(struct yonder_wire_open));
	mock_stop_quickly();
}

static void make_region(struct client *home)
{
	struct yonder_wire_segment band = {
		.object = LE64(REGION),
		.size = LE32(SZ_256K),
		.space = LE32(YONDER_WIRE_BYTES),
		.width = cpu_to_le16(1),
	};

	make_object(home, REGION, "b", YONDER_KIND_REGION, 0);
	region_key = add_segment(home, home, band, CREATED).key;
	expect(!call(home, RESIZE, resize, band.object, 0, LE64(SZ_256K)));
}

static void set_scene(void)
{
	struct yonder_wire_segment wanted = { .object = LE64(INDEX), .size = LE32(SZ_64K) };
	struct host *host = &hosts[0];

	mock_start();
	make_object(host->home, INDEX, "a", YONDER_KIND_INDEX, YONDER_LEASES_AUTO);
	make_region(host->home);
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
	u32 choice = take(in, 1), pick = take(in, 1);
	u32 op = pick < 224 ? known_ops[pick % nr_known_ops] : take(in, 1), len = body_sizes[op];
	u8 body[YONDER_WIRE_BODY_MAX + sizeof(u64)] __aligned(8) = {};

	if (choice & 1)
		memcpy(body, last_reply.body, last_reply.len);
	else
		*(__le64 *)body = LE64(INDEX + choice / 2 % UNKNOWN);
	if (choice & 8)
		len = min_t(u32, len + take(in, 1), YONDER_WIRE_BODY_MAX);
	for (u32 edits = choice / 16 % 8; edits; edits--)
		edit_body(in, body, len);
	client_post(client, op, body, len);
}

static void send_task(struct input *in, struct client *client)
{
	u8 body[sizeof(struct yonder_wire_task) + sizeof(u64)] __aligned(8) = {};
	struct yonder_wire_task *task = (void *)body;

	*task = (struct yonder_wire_task){
		.object = LE64(REGION), .nr = region_key.nr,
		.generation = key_generation(&region_key),
		.name = "checksum", .count = LE32(take_below(in, 2)),
	};
	task->job = LE64(take_below(in, 4));
	task->pieces[0].len = LE32(take_edgy(in));
	task->pieces[0].within = LE32(take_edgy(in));
	for (u32 edits = take_below(in, 4); edits; edits--)
		edit_body(in, body, sizeof(*task));
	client_post(client, YONDER_REQ_TASK, task, sizeof(*task));
}

/* Move a home to the other server, changing its image on the way. */
static void carry_home(struct input *in, struct host *mover)
{
	u32 choice = take(in, 1);
	struct yonder_wire_verdict move = { LE64(choice & 1 ? INDEX : REGION) };
	u8 piece[YONDER_WIRE_BODY_MAX + sizeof(u64)] __aligned(8);
	u32 len;

	for (u32 i = 0; i <= ROGUES; i++)
		call(hosts[i].home, CLOSE, close, move.object);
	call(mover->home, DRAIN, drain, .step = LE32(YONDER_WIRE_DRAIN_BEGIN));
	if (call(mover->home, HOME_LEAVE, migration, move.object, 0, mover->other->server))
		return;
	move.serial = reply_of(mover->home, chunk)->serial;
	if (call(mover->home, HOME_READ, chunk, move.object, move.serial))
		return;

	len = mover->home->reply.len;
	memcpy(piece, mover->home->reply.body, len);
	for (u32 edits = choice / 2 % 4; edits; edits--)
		edit_body(in, piece, len);
	if (client_call(mover->other, YONDER_REQ_HOME_WRITE, piece, len) || choice & 8)
		return;
	client_call(mover->home, YONDER_REQ_MOVE_COMMIT, &move, sizeof(move));
	client_call(mover->other, YONDER_REQ_HOME_SETTLE, &move, sizeof(move));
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
	case 22:
		send_task(in, &link->client);
		break;
	case 23:
		carry_home(in, &hosts[rogue]);
		break;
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
