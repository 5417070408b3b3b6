/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The network. A queue pair joins a host to a server, and takes every liberty that the rules
 * of reliable connections give it. Each end can give it up, and the other learns of that later
 * or never. The host's end is verbs.c, and the server's is pool/transport.c.
 */
#ifndef _SIM_NET_H
#define _SIM_NET_H

#include <asm/byteorder.h>
#include <linux/minmax.h>
#include <linux/sizes.h>
#include <yonder/wire/session.h>

#include "../core/sim.h"

#define NET_SERVERS_MAX	8

enum direction { TO_SERVER, TO_HOST, DIRECTIONS };

/* A host, as the network sees it. */
struct host {
	struct machine machine;
	u32 nr;
	u64 blocked_until[NET_SERVERS_MAX][DIRECTIONS];
	u32 unfenced;		/* queue pairs that it has given up, and whose server has not */
};

static inline void host_init(struct host *host, u32 nr)
{
	*host = (struct host){ .nr = nr };
	machine_init(&host->machine, 'h', nr);
}

static inline struct host *this_host(void)
{
	return here && here->globals ? container_of(here, struct host, machine) : NULL;
}

enum mr_kind { MR_LOCKS, MR_REDO, MR_SEGMENT };

/* Memory that a server has registered. */
struct net_mr {
	u8 *bytes;		/* NULL while the key is free */
	u64 addr;
	u64 size;
	u32 server;
	enum mr_kind kind;
	u32 next_free;
};

/* As in enum ib_wr_opcode. */
enum wr_op { WR_READ, WR_WRITE, WR_CAS, WR_ADD, WR_SEND };

#define READ_PIECES_MAX	4

/**
 * struct wr - a work request
 * @op: what it does
 * @buf: the local bytes, which are touched only as it moves
 * @len: how many
 * @addr: the remote address
 * @rkey: and its key
 * @compare: for a CAS
 * @swap: for a CAS; or what an ADD adds
 * @id: for its completion
 * @signaled: it has one
 * @follows_redo: the one before it was a WRITE of as many bytes to a redo slot
 * @orphan: the host has given it up, but it is still in the network
 * @sent: how much of a WRITE has arrived
 */
struct wr {
	enum wr_op op;
	void *buf;
	u32 len;
	u64 addr;
	u32 rkey;
	u64 compare;
	u64 swap;
	u64 id;
	bool signaled;
	bool follows_redo;
	bool orphan;
	u32 sent;
	/* private: */
	struct list_head node;
	bool owns_buf;
	bool ended;
	u32 pieces_left;		/* of a READ: a bit for each */
	u32 cuts[READ_PIECES_MAX + 1];
};

enum packet_type {
	PACKET_CONNECT,
	PACKET_ACCEPT,
	PACKET_REJECT,
	PACKET_SEND,
	PACKET_DISCONNECT,
};

/* What one end tells the other. Its receiver calls packet_free(). */
struct packet {
	struct list_head node;
	struct qp *qp;
	u64 queued_at;		/* if it is a call */
	enum packet_type type;
	u32 len;
	u8 bytes[] __aligned(8);
};

enum wr_status { WR_DONE, WR_UNANSWERED, WR_REFUSED };

/**
 * struct qp - both ends of a queue pair; it lasts as long as the run
 * @host: one end
 * @server: the other
 * @nr: for traces
 * @is_lane: it is not a control queue pair
 * @local: what the host has of it, or NULL once that is destroyed
 * @remote: what the server has of it, or NULL
 * @accepted: the server has had it
 * @severed: and has destroyed it since, or died
 * @fenced: and has finished or undone all that came through it
 * @broken: the host's NIC has reported an error
 * @stalled_until: no verb moves before then
 */
struct qp {
	struct host *host;
	u32 server;
	u32 nr;
	bool is_lane;
	struct ib_qp *local;
	void *remote;
	bool accepted;
	bool severed;
	bool fenced;
	bool broken;
	u64 stalled_until;
	/* private: */
	struct list_head node;
	bool awaits_fence;
	u32 slowness;
	u32 last_redo_len;
	struct list_head wrs;		/* that have not completed, oldest first */
	struct list_head hidden;	/* bytes written that nobody can see yet */
	struct list_head to_host;	/* packets */
	struct packet *to_server;	/* of the connection manager */
	struct event step, land, complete, deliver, signal, give_up;
};

extern struct list_head qps;

#define for_each_qp(qp)	list_for_each_entry(qp, &qps, node)

/* For the host's end. */
struct qp *qp_connect(struct ib_qp *local, u32 server, const void *request, u32 len);
/* With @copy, the bytes are taken at once. */
void qp_post(struct qp *qp, const struct wr *posted, bool copy);
/* Packets that have been sent may yet arrive, until the server severs it. */
void qp_abandon(struct qp *qp, bool say_so);

/* For the server's end. */
void qp_send(struct qp *qp, enum packet_type type, const void *bytes, u32 len);
/* What the server's NIC has acknowledged is in memory afterwards. */
void qp_sever(struct qp *qp, bool say_so);
void qp_fenced(struct qp *qp);
void packet_free(struct packet *packet);

/* Look again whether it can move. */
void qp_kick(struct qp *qp);
/* Let no packet through between @host and @server, one way, until then. */
void path_block(struct host *host, u32 server, enum direction direction, u64 until);
/* Its queue pairs go with it. With @say_so, its servers may hear of that. */
void host_kill(struct host *host, bool say_so);
void net_destroy(void);

/* Returns a key: as on a ConnectX, the last that its server revoked. */
u32 net_mr_register(u32 server, void *bytes, u64 addr, u64 size, enum mr_kind kind);
void net_mr_revoke(u32 rkey);
void net_mr_revoke_all(u32 server);
void net_mrs_destroy(void);
/* What the NIC of @server lets @wr reach, or NULL. */
u8 *net_mr_reach(u32 server, const struct wr *wr);
/* @rkey has been given out at some time. */
const struct net_mr *net_mr_of(u32 rkey);
/* Have all hidden WRITEs to @rkey land. */
void qps_flush_key(u32 rkey);

/* What the ends do for the network. */
void verbs_complete(struct ib_qp *local, const struct wr *wr, enum wr_status status);
void verbs_receive(struct ib_qp *local, const struct packet *packet);
/* The host's NIC finds fault with the queue pair. */
void verbs_break(struct ib_qp *local);
void transport_receive(struct packet *packet);

#endif /* _SIM_NET_H */
