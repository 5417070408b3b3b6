// SPDX-License-Identifier: GPL-2.0-only

#include <stdlib.h>
#include <rdma/rdma_verbs.h>

#include "link.h"

static void post_slot(struct queue *queue, u8 *slot)
{
	require(!rdma_post_recv(queue->id, slot, slot, YONDER_WIRE_MSG_MAX, queue->mr));
}

int queue_connect(struct queue *queue, const char *port, const struct yonder_wire_connect *hello)
{
	struct rdma_addrinfo *info, hints = { .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr attr = {
		.cap = { 1, YONDER_WIRE_SLOTS, 1, 1 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};
	struct rdma_conn_param param = {
		.private_data = hello,
		.private_data_len = sizeof(*hello),
		.initiator_depth = 1,
		.retry_count = 3,
	};

	require(!rdma_getaddrinfo(getenv("GUEST_ADDR"), port, &hints, &info));
	require(!rdma_create_ep(&queue->id, info, NULL, &attr));
	rdma_freeaddrinfo(info);
	queue->mr = rdma_reg_msgs(queue->id, &queue->buffers, sizeof(queue->buffers));
	require(queue->mr);
	for (u32 slot = 0; slot < YONDER_WIRE_SLOTS; slot++)
		post_slot(queue, queue->buffers.slots[slot]);

	queue->answer = (struct yonder_wire_accept){};
	rdma_connect(queue->id, &param);
	require(queue->id->event);
	if (queue->id->event->param.conn.private_data_len >= sizeof(queue->answer))
		memcpy(&queue->answer, queue->id->event->param.conn.private_data,
		       sizeof(queue->answer));
	if (le32_to_cpu(queue->answer.magic) == YONDER_WIRE_MAGIC)
		return le16_to_cpu(queue->answer.refusal);

	rdma_dereg_mr(queue->mr);
	rdma_destroy_ep(queue->id);
	return -ECONNREFUSED;
}

static int complete(struct queue *queue, struct ibv_send_wr wr, u32 len)
{
	struct ibv_sge sge = { (uintptr_t)queue->buffers.data, len, queue->mr->lkey };
	struct ibv_send_wr *bad;
	struct ibv_wc wc;

	wr.sg_list = &sge;
	wr.num_sge = 1;
	if (ibv_post_send(queue->id->qp, &wr, &bad))
		return IBV_WC_WR_FLUSH_ERR;
	require(rdma_get_send_comp(queue->id, &wc) == 1);
	return wc.status;
}

int queue_run(struct queue *queue, enum ibv_wr_opcode op, __le32 rkey, u64 addr, u32 len)
{
	struct ibv_send_wr wr = { .opcode = op, .wr.rdma = { addr, le32_to_cpu(rkey) } };

	return complete(queue, wr, len);
}

u64 queue_cas(struct queue *queue, __le32 rkey, u32 word, u64 old, u64 new)
{
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
		.wr.atomic = { word * sizeof(u64), old, new, le32_to_cpu(rkey) },
	};

	require(complete(queue, wr, sizeof(u64)) == IBV_WC_SUCCESS);
	return *(u64 *)queue->buffers.data;
}

static void link_send(struct client *client, const void *message, u32 len)
{
	struct queue *control = &container_of(client, struct link, client)->control;

	memcpy(control->buffers.data, message, len);
	require(queue_run(control, IBV_WR_SEND, 0, 0, len) == IBV_WC_SUCCESS);
}

static bool link_pump(struct client *client)
{
	struct queue *control = &container_of(client, struct link, client)->control;
	struct ibv_wc wc;

	if (rdma_get_recv_comp(control->id, &wc) != 1 || wc.status)
		return false;
	client_deliver(client, (void *)(uintptr_t)wc.wr_id, wc.byte_len);
	post_slot(control, (void *)(uintptr_t)wc.wr_id);
	return true;
}

struct yonder_wire_connect control_hello(void)
{
	return (struct yonder_wire_connect){
		.magic = cpu_to_le32(YONDER_WIRE_MAGIC),
		.version_min = cpu_to_le16(YONDER_WIRE_VERSION),
		.version_max = cpu_to_le16(YONDER_WIRE_VERSION + 1),
	};
}

struct yonder_wire_connect lane_hello(const struct link *link, u32 lane)
{
	struct yonder_wire_connect hello = control_hello();

	hello.connection = link->client.welcome.connection;
	hello.lane = cpu_to_le32(lane);
	memcpy(hello.token, link->client.welcome.tokens[lane], sizeof(hello.token));
	return hello;
}

struct link *link_dial(const char *port)
{
	struct yonder_wire_connect hello = control_hello();
	struct link *link = must_alloc(sizeof(*link));
	double start = now();
	int refusal;

	link->client.send = link_send;
	link->client.pump = link_pump;
	link->port = port;
	do {
		refusal = queue_connect(&link->control, port, &hello);
	} while (refusal == -ECONNREFUSED && keep_polling(start));
	require(!refusal);
	return link;
}

struct link *link_open(const char *port, u64 id, const u8 *key)
{
	struct link *link = link_dial(port);
	struct yonder_wire_connect hello;

	require(!client_greet(&link->client, id, key));
	hello = lane_hello(link, 0);
	require(!queue_connect(&link->lane, port, &hello));
	return link;
}
