// SPDX-License-Identifier: GPL-2.0-only
/*
 * impostor ADDR PORT
 *
 * Listens on one port for each way of not being a proper yonderd, from PORT up
 * in the order of enum act, and then prints "ready".
 */
#include <err.h>
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <yonder/wire/session.h>

enum act {
	STRANGER_ACCEPTS,
	STRANGER_REJECTS,
	LATER_VERSION,
	HALF_A_HEADER,
	UNKNOWN_TYPE,
	WRONG_TAG,
	SHORT_REPLY,
	ESCAPES_IN_ERROR,
	TOO_MANY_LANES,
	ENDLESS_TERM,
	FALSE_PROOF,
	ACTS
};

struct message {
	struct yonder_wire_header header;
	union {
		struct yonder_wire_challenge challenge;
		struct yonder_wire_welcome welcome;
		char text[YONDER_WIRE_BODY_MAX];
	};
};

struct stage {
	enum act act;
	struct rdma_cm_id *listener;
	struct message in[2];
	struct message out;
};

static size_t write_challenge(enum act act, struct message *out)
{
	out->challenge.server = htole64(act + 1);
	out->challenge.flags = htole32(act == FALSE_PROOF ? 0 : YONDER_WIRE_NO_AUTH);

	switch (act) {
	case HALF_A_HEADER:
		return sizeof(out->header) / 2;
	case SHORT_REPLY:
		return sizeof(out->header) + sizeof(out->challenge) - 1;
	case UNKNOWN_TYPE:
		out->header.type = 99;
		break;
	case WRONG_TAG:
		out->header.tag = ~out->header.tag;
		break;
	case ESCAPES_IN_ERROR:
		out->header.status = htole16(60000);
		memset(out->text, 'x', sizeof(out->text));
		out->text[0] = '\033';
		return sizeof(*out);
	default:
		break;
	}
	return sizeof(out->header) + sizeof(out->challenge);
}

static size_t write_welcome(enum act act, struct message *out)
{
	out->welcome = (struct yonder_wire_welcome){
		.connection = htole64(1),
		.beat_ms = htole32(1000),
		.term_ms = htole32(act == ENDLESS_TERM ? UINT32_MAX : 5000),
		.fence_ms = htole32(act == ENDLESS_TERM ? UINT32_MAX : 6000),
		.lanes = htole32(act == TOO_MANY_LANES ? YONDER_WIRE_LANES_MAX + 1 : 1),
		.lock_groups = htole32(1),
	};
	return sizeof(out->header) + sizeof(out->welcome);
}

static bool answer(struct stage *stage, struct rdma_cm_id *id, struct ibv_mr *mr, int turn)
{
	struct message *out = &stage->out;
	struct ibv_wc wc;
	size_t len;

	if (rdma_get_recv_comp(id, &wc) < 1 || wc.status)
		return false;
	*out = (struct message){ .header = stage->in[turn].header };
	out->header.type = YONDER_WIRE_REPLY;
	len = turn ? write_welcome(stage->act, out) : write_challenge(stage->act, out);
	return !rdma_post_send(id, NULL, out, len, mr, IBV_SEND_SIGNALED) &&
	       rdma_get_send_comp(id, &wc) > 0 && !wc.status;
}

/* Plays to the first client, and keeps its connection: it is the client that must end it. */
static void *perform(void *arg)
{
	struct stage *stage = arg;
	struct yonder_wire_accept accept = {
		.magic = htole32(YONDER_WIRE_MAGIC),
		.version_min = htole16(YONDER_WIRE_VERSION + 6),
		.version_max = htole16(YONDER_WIRE_VERSION + 8),
		.version = htole16(YONDER_WIRE_VERSION),
	};
	struct rdma_conn_param param = { .private_data = &accept };
	struct rdma_cm_id *id;
	struct ibv_mr *mr;

	if (rdma_get_request(stage->listener, &id))
		err(1, "rdma_get_request");
	if (stage->act != STRANGER_ACCEPTS && stage->act != STRANGER_REJECTS)
		param.private_data_len = sizeof(accept);
	if (stage->act == STRANGER_REJECTS || stage->act == LATER_VERSION) {
		accept.refusal = htole16(YONDER_WIRE_REFUSED_VERSION);
		rdma_reject(id, &accept, param.private_data_len);
		return NULL;
	}

	mr = rdma_reg_msgs(id, stage, sizeof(*stage));
	if (!mr || rdma_post_recv(id, NULL, &stage->in[0], sizeof(stage->in[0]), mr) ||
	    rdma_post_recv(id, NULL, &stage->in[1], sizeof(stage->in[1]), mr))
		err(1, "cannot post receives");
	if (!rdma_accept(id, &param) && answer(stage, id, mr, 0))
		answer(stage, id, mr, 1);
	return NULL;
}

static void open_stage(struct stage *stage, const char *host, unsigned long port)
{
	struct rdma_addrinfo hints = { .ai_flags = RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr attr = { .cap = { 2, 2, 1, 1 }, .qp_type = IBV_QPT_RC };
	struct rdma_addrinfo *info;
	pthread_t thread;
	char service[24];

	snprintf(service, sizeof(service), "%lu", port);
	if (rdma_getaddrinfo(host, service, &hints, &info) ||
	    rdma_create_ep(&stage->listener, info, NULL, &attr) || rdma_listen(stage->listener, 1))
		err(1, "cannot listen on %s:%s", host, service);
	rdma_freeaddrinfo(info);
	if (pthread_create(&thread, NULL, perform, stage))
		errx(1, "cannot start a thread");
}

int main(int argc, char **argv)
{
	static struct stage stages[ACTS];

	if (argc != 3)
		errx(2, "usage: impostor ADDR PORT");
	for (enum act act = 0; act < ACTS; act++) {
		stages[act].act = act;
		open_stage(&stages[act], argv[1], strtoul(argv[2], NULL, 10) + act);
	}
	puts("ready");
	fflush(stdout);
	return pause();
}
