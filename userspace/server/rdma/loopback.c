// SPDX-License-Identifier: GPL-2.0-only
/* The CPU is not atomic with the NIC, and cannot see device memory, so it asks the NIC. */

#include <poll.h>
#include <sodium.h>

#include "core/server.h"
#include "rdma/locks.h"

#define WORDS_BYTES	(LOCK_READ_WORDS * sizeof(u64))

/* Longer than the queue pair takes to give up, which a software device never does. */
#define TIMEOUT_MS	1500

#define PKEY_FULL_MEMBER	0x8000

/* Any word that is the same in both byte orders. */
#define TEST_HOLDER	0x5a0000c3c300005aULL

/* The preferred port if it is up, and else any that is. */
static int find_port(const struct loopback *loop, struct ibv_port_attr *port)
{
	const struct nic *nic = loop->nic;
	u32 ports = nic->attr.orig_attr.phys_port_cnt, first = loop->path.port ?: 1;

	for (u32 i = 0; i < ports; i++) {
		u8 nr = (first - 1 + i) % ports + 1;

		if (!ibv_query_port(nic->context, nr, port) && port->state == IBV_PORT_ACTIVE)
			return nr;
	}
	return -ENETDOWN;
}

/* Two limited members of a partition cannot talk, and so neither can one to itself. */
static u16 find_pkey_index(const struct loopback *loop, u8 nr, const struct ibv_port_attr *port)
{
	u16 wanted = be16_to_cpu(loop->path.pkey) | PKEY_FULL_MEMBER;
	int found = -1;
	__be16 pkey;

	for (u16 i = 0; i < port->pkey_tbl_len; i++) {
		if (ibv_query_pkey(loop->nic->context, nr, i, &pkey) ||
		    be16_to_cpu(pkey) <= PKEY_FULL_MEMBER)
			continue;
		if (be16_to_cpu(pkey) == wanted)
			return i;
		if (found < 0)
			found = i;
	}
	return max(found, 0);
}

static int gid_merit(const struct loopback *loop, const struct ibv_gid_entry *entry)
{
	bool link_local = entry->gid.raw[0] == 0xfe && entry->gid.raw[1] == 0x80;

	return 1 + 4 * !memcmp(&entry->gid, &loop->path.gid, sizeof(entry->gid)) +
	       2 * !link_local + (entry->gid_type == IBV_GID_TYPE_ROCE_V2);
}

/* The address of the port itself. */
static int find_path(const struct loopback *loop, struct ibv_qp_attr *attr)
{
	struct ibv_gid_entry entry;
	struct ibv_port_attr port;
	int best = 0, nr = find_port(loop, &port);

	if (nr < 0)
		return nr;
	attr->port_num = nr;
	attr->pkey_index = find_pkey_index(loop, nr, &port);
	attr->path_mtu = port.active_mtu;
	attr->ah_attr = (struct ibv_ah_attr){ .dlid = port.lid, .port_num = nr };
	if (port.link_layer != IBV_LINK_LAYER_ETHERNET && !(port.flags & IBV_QPF_GRH_REQUIRED))
		return 0;

	for (int i = 0; i < port.gid_tbl_len && i <= UINT8_MAX; i++) {
		if (ibv_query_gid_ex(loop->nic->context, nr, i, &entry, 0) ||
		    gid_merit(loop, &entry) <= best)
			continue;
		best = gid_merit(loop, &entry);
		attr->ah_attr.is_global = 1;
		attr->ah_attr.grh = (struct ibv_global_route){
			.dgid = entry.gid,
			.sgid_index = i,
			.hop_limit = 1,
		};
	}
	return best ? 0 : -EADDRNOTAVAIL;
}

static int connect_to_self(struct loopback *loop)
{
	static const struct {
		enum ibv_qp_state state;
		int mask;
	} steps[] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
		{ IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC },
	};
	u32 psn = randombytes_random() >> 8;
	struct ibv_qp_attr attr = {
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
		.dest_qp_num = loop->qp->qp_num,
		.rq_psn = psn,
		.sq_psn = psn,
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.min_rnr_timer = 12,
		.timeout = 15,
		.retry_cnt = 6,
	};
	int err = find_path(loop, &attr);

	for (size_t i = 0; i < ARRAY_SIZE(steps) && !err; i++) {
		attr.qp_state = steps[i].state;
		err = -ibv_modify_qp(loop->qp, &attr, IBV_QP_STATE | steps[i].mask);
	}
	return err;
}

static void stop(struct loopback *loop)
{
	if (loop->qp)
		ibv_destroy_qp(loop->qp);
	if (loop->cq)
		ibv_destroy_cq(loop->cq);
	loop->qp = NULL;
	loop->cq = NULL;
}

static int start(struct loopback *loop)
{
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};

	loop->cq = ibv_create_cq(loop->nic->context, 2, NULL, loop->channel, 0);
	if (!loop->cq)
		return -ENOMEM;
	attr.send_cq = loop->cq;
	attr.recv_cq = loop->cq;
	loop->qp = ibv_create_qp(loop->nic->store_pd, &attr);
	return loop->qp ? connect_to_self(loop) : -ENOMEM;
}

/*
 * Poll after arming, and again after each event. Some of Broadcom's libraries arm a
 * queue only when it is next polled, and Intel's can raise an event with nothing to poll.
 */
static int complete(struct loopback *loop, struct ibv_send_wr *wr)
{
	struct pollfd event = { .fd = loop->channel->fd, .events = POLLIN };
	struct ibv_send_wr *bad;
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *context;

	if (ibv_post_send(loop->qp, wr, &bad))
		return -EIO;
	for (;;) {
		int count = ibv_req_notify_cq(loop->cq, 0) ? -1 : ibv_poll_cq(loop->cq, 1, &wc);

		if (count)
			return count == 1 && wc.status == IBV_WC_SUCCESS ? 0 : -EIO;
		if (poll(&event, 1, TIMEOUT_MS) != 1 ||
		    ibv_get_cq_event(loop->channel, &cq, &context))
			return -ETIMEDOUT;
		ibv_ack_cq_events(cq, 1);
	}
}

/* Run one verb, which puts @len bytes in loop->words. */
static int execute(struct loopback *loop, struct ibv_send_wr *wr, u32 len)
{
	struct ibv_sge sge = { (uintptr_t)loop->words, len, loop->mr->lkey };
	int err = loop->qp ? 0 : start(loop);

	wr->sg_list = &sge;
	wr->num_sge = 1;
	if (!err)
		err = complete(loop, wr);
	wr->sg_list = NULL;
	if (err)
		stop(loop);
	return err;
}

int loopback_read(struct loopback *loop, u32 first, u32 count, u64 *words)
{
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_RDMA_READ,
		.wr.rdma = { .remote_addr = first * sizeof(u64), .rkey = loop->rkey },
	};
	int err = execute(loop, &wr, count * sizeof(u64));

	if (!err)
		memcpy(words, loop->words, count * sizeof(u64));
	return err;
}

/* What the word held is left in loop->words. */
static int compare_and_swap(struct loopback *loop, u32 word, u64 compare, u64 swap)
{
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
		.wr.atomic = {
			.remote_addr = word * sizeof(u64),
			.rkey = loop->rkey,
			.compare_add = compare,
			.swap = swap,
		},
	};

	return execute(loop, &wr, sizeof(u64));
}

int loopback_free_lock(struct loopback *loop, u32 word, u64 holder)
{
	int err = compare_and_swap(loop, word, holder, 0);

	return err ? err : lock_word_names(loop->words[0], holder);
}

static bool swaps(struct loopback *loop, u64 from, u64 to)
{
	u64 word;

	return !compare_and_swap(loop, 0, from, to) && loop->words[0] == from &&
	       !loopback_read(loop, 0, 1, &word) && word == to;
}

/* Find out now, not when a client has died holding a lock. */
static int test(struct loopback *loop)
{
	u64 word;
	int err = loopback_read(loop, 0, 1, &word);

	if (err)
		return err;
	return swaps(loop, 0, TEST_HOLDER) && swaps(loop, TEST_HOLDER, 0) ? 0 : -EPROTO;
}

int loopback_open(struct loopback *loop, const struct nic *nic, const struct loopback_path *path,
		  u32 rkey)
{
	int err = -ENOMEM;

	*loop = (struct loopback){ .nic = nic, .path = *path, .rkey = rkey };
	loop->channel = nic_create_channel(nic);
	loop->words = aligned_alloc(sizeof(u64), WORDS_BYTES);
	if (!loop->channel || !loop->words)
		goto close;
	loop->mr = ibv_reg_mr(nic->store_pd, loop->words, WORDS_BYTES, IBV_ACCESS_LOCAL_WRITE);
	if (!loop->mr)
		goto close;
	err = test(loop);
	if (!err)
		return 0;
close:
	loopback_close(loop);
	return err;
}

void loopback_close(struct loopback *loop)
{
	stop(loop);
	if (loop->mr)
		ibv_dereg_mr(loop->mr);
	nic_destroy_channel(loop->channel);
	free(loop->words);
}
