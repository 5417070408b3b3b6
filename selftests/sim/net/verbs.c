// SPDX-License-Identifier: GPL-2.0-only
/* A host's end of its queue pairs: the RDMA core and the connection manager. */
#include <yonder/redo.h>

#include "net.h"

#define CM_EVENTS_MAX	4

struct cq {
	struct ib_cq ib;
	void (*handler)(struct ib_cq *cq, void *context);	/* NULL if the core polls it */
	struct event interrupt;
	bool armed;
	u32 size;
	u32 head;
	u32 tail;
	struct ib_wc wcs[];
};

struct receive {
	u64 id;
	void *buf;
	u32 len;
};

struct ib_qp {
	struct cm *cm;
	struct qp *qp;			/* NULL until it connects */
	struct ib_qp_init_attr attr;
	struct event error;
	u32 receives_posted;
	u32 receives_used;
	struct receive receives[];
};

struct cm {
	struct rdma_cm_id id;
	rdma_cm_event_handler handler;
	u32 server;
	struct sa_path_rec path;
	struct yonder_wire_accept answer;
	struct event upcall;
	u32 nr_posted;
	u32 nr_handled;
	struct rdma_cm_event events[CM_EVENTS_MAX];
};

static struct ib_device device = {
	.dev = "sim0",
	.num_comp_vectors = 1,
	.attrs = { 256, 1024, 16, 16, 16, 16, IB_ATOMIC_HCA },
};

static struct cq *cq_of(struct ib_cq *cq)
{
	return container_of(cq, struct cq, ib);
}

static struct cm *cm_of(struct rdma_cm_id *id)
{
	return container_of(id, struct cm, id);
}

struct ib_pd *ib_alloc_pd(struct ib_device *device, unsigned int flags)
{
	return kmemdup(&(struct ib_pd){ device }, sizeof(struct ib_pd), GFP_KERNEL);
}

int ib_poll_cq(struct ib_cq *ib, int count, struct ib_wc *wcs)
{
	struct cq *cq = cq_of(ib);
	int found = 0;

	while (found < count && cq->head != cq->tail)
		wcs[found++] = cq->wcs[cq->head++ % cq->size];
	return found;
}

static void interrupt(struct event *event)
{
	struct cq *cq = container_of(event, struct cq, interrupt);
	struct ib_wc wc;

	if (cq->handler) {
		cq->handler(&cq->ib, cq->ib.cq_context);
		return;
	}
	while (ib_poll_cq(&cq->ib, 1, &wc))
		wc.wr_cqe->done(&cq->ib, &wc);
}

struct ib_cq *ib_create_cq(struct ib_device *device, void (*handler)(struct ib_cq *, void *),
			   void (*event)(struct ib_event *, void *), void *context,
			   const struct ib_cq_init_attr *attr)
{
	struct cq *cq = kmalloc(struct_size(cq, wcs, attr->cqe), GFP_KERNEL);

	*cq = (struct cq){
		.ib.cq_context = context,
		.handler = handler,
		.interrupt = { .run = interrupt, .machine = here },
		.size = attr->cqe,
	};
	return &cq->ib;
}

void ib_destroy_cq(struct ib_cq *cq)
{
	might_sleep();
	event_cancel(&cq_of(cq)->interrupt);
	kfree(cq_of(cq));
}

int ib_req_notify_cq(struct ib_cq *ib, int flags)
{
	struct cq *cq = cq_of(ib);

	cq->armed = true;
	return flags & IB_CQ_REPORT_MISSED_EVENTS && cq->head != cq->tail;
}

static void cq_add(struct ib_cq *ib, const struct ib_wc *wc)
{
	struct cq *cq = cq_of(ib);

	if (cq->tail - cq->head == cq->size)
		fail("a completion queue has overflowed");
	cq->wcs[cq->tail++ % cq->size] = *wc;
	if (cq->armed || !cq->handler)
		event_arm(&cq->interrupt, now + any_delay());
	cq->armed = false;
}

void verbs_complete(struct ib_qp *local, const struct wr *wr, enum wr_status status)
{
	static const enum ib_wc_status statuses[] = {
		[WR_DONE] = IB_WC_SUCCESS,
		[WR_UNANSWERED] = IB_WC_RETRY_EXC_ERR,
		[WR_REFUSED] = IB_WC_REM_ACCESS_ERR,
	};

	cq_add(local->attr.send_cq, &(struct ib_wc){ .wr_id = wr->id, .status = statuses[status] });
}

/* The module's buffers are contiguous here, however many pages they have. */
static u32 gather(const struct ib_sge *sges, int count, void **buf)
{
	u32 len = 0;

	for (int i = 0; i < count; len += sges[i++].length)
		if (sges[i].addr != sges->addr + len)
			fail("a work request's buffers are scattered");
	*buf = count ? (void *)(uintptr_t)sges->addr : "";
	return len;
}

static void post_one(struct ib_qp *local, const struct ib_send_wr *ib)
{
	const struct ib_atomic_wr *atomic = (const void *)ib;
	const struct ib_rdma_wr *rdma = (const void *)ib;
	struct wr wr = {
		.op = (enum wr_op)ib->opcode,
		.id = ib->wr_id,
		.signaled = ib->send_flags & IB_SEND_SIGNALED,
	};

	wr.len = gather(ib->sg_list, ib->num_sge, &wr.buf);
	if (wr.op == WR_READ || wr.op == WR_WRITE) {
		wr.addr = rdma->remote_addr;
		wr.rkey = rdma->rkey;
	} else if (wr.op != WR_SEND) {
		wr.addr = atomic->remote_addr;
		wr.rkey = atomic->rkey;
		wr.compare = atomic->compare_add;
		wr.swap = wr.op == WR_ADD ? atomic->compare_add : atomic->swap;
		if (wr.len != sizeof(u64) || (wr.addr | (uintptr_t)wr.buf) % sizeof(u64))
			fail("an atomic is not on 8 aligned bytes");
	}
	if (ib->send_flags & IB_SEND_INLINE && wr.len > local->attr.cap.max_inline_data)
		fail("a WRITE is too long to go inline");
	qp_post(local->qp, &wr, ib->send_flags & IB_SEND_INLINE);
}

int ib_post_send(struct ib_qp *local, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	for (; wr; wr = wr->next)
		post_one(local, wr);
	return 0;
}

int ib_post_recv(struct ib_qp *local, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	u32 size = local->attr.cap.max_recv_wr;
	struct receive *receive;

	if (local->receives_posted - local->receives_used == size)
		fail("a receive queue has overflowed");
	receive = &local->receives[local->receives_posted++ % size];
	receive->id = wr->wr_id;
	receive->len = gather(wr->sg_list, wr->num_sge, &receive->buf);
	return 0;
}

static void upcall(struct event *event)
{
	struct cm *cm = container_of(event, struct cm, upcall);

	while (cm->nr_handled < cm->nr_posted)
		cm->handler(&cm->id, &cm->events[cm->nr_handled++]);
}

static struct rdma_cm_event *cm_post(struct cm *cm, enum rdma_cm_event_type type)
{
	cm->events[cm->nr_posted].event = type;
	event_arm(&cm->upcall, now + any_delay());
	return &cm->events[cm->nr_posted++];
}

static void take_send(struct ib_qp *local, const struct packet *packet)
{
	u32 size = local->attr.cap.max_recv_wr;
	struct receive *receive = &local->receives[local->receives_used % size];
	struct ib_wc wc = { .wr_id = receive->id, .opcode = IB_WC_RECV, .byte_len = packet->len };

	if (local->receives_used++ == local->receives_posted || packet->len > receive->len)
		fail("a message finds no receive posted that can hold it");
	memcpy(receive->buf, packet->bytes, packet->len);
	cq_add(local->attr.recv_cq, &wc);
}

void verbs_receive(struct ib_qp *local, const struct packet *packet)
{
	struct rdma_cm_event *event;
	struct cm *cm = local->cm;

	if (packet->type == PACKET_SEND) {
		take_send(local, packet);
		return;
	}
	event = cm_post(cm, packet->type == PACKET_ACCEPT ? RDMA_CM_EVENT_ESTABLISHED :
			    packet->type == PACKET_REJECT ? RDMA_CM_EVENT_REJECTED :
							    RDMA_CM_EVENT_DISCONNECTED);
	if (!packet->len) {
		event->status = IB_CM_REJ_INVALID_SERVICE_ID;
		return;
	}
	event->param.conn.private_data = memcpy(&cm->answer, packet->bytes, sizeof(cm->answer));
	event->param.conn.private_data_len = sizeof(cm->answer);
}

static void report_break(struct event *event)
{
	struct ib_qp *local = container_of(event, struct ib_qp, error);

	local->attr.event_handler(&(struct ib_event){ IB_EVENT_QP_FATAL }, local->attr.qp_context);
}

void verbs_break(struct ib_qp *local)
{
	local->qp->broken = true;
	observe(breaks, local->qp);
	event_arm(&local->error, now + any_delay());
}

struct rdma_cm_id *rdma_cm_create(rdma_cm_event_handler handler, void *context)
{
	struct cm *cm = kzalloc(sizeof(*cm), GFP_KERNEL);

	cm->id.context = context;
	cm->handler = handler;
	cm->upcall = (struct event){ .run = upcall, .machine = here };
	return &cm->id;
}

void rdma_destroy_id(struct rdma_cm_id *id)
{
	might_sleep();
	event_cancel(&cm_of(id)->upcall);
	kfree(cm_of(id));
}

/* The last byte of a server's address is its number, plus one. */
int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *from, struct sockaddr *to, int ms)
{
	cm_of(id)->server = (u8)be32_to_cpu(((struct sockaddr_in *)to)->sin_addr.s_addr) - 1;
	id->device = &device;
	id->route.addr.src_addr.ss_family = AF_INET;
	cm_post(cm_of(id), RDMA_CM_EVENT_ADDR_RESOLVED);
	return 0;
}

int rdma_resolve_route(struct rdma_cm_id *id, int ms)
{
	cm_of(id)->path.mtu = YONDER_PACKET_MIN;
	id->route.path_rec = &cm_of(id)->path;
	cm_post(cm_of(id), RDMA_CM_EVENT_ROUTE_RESOLVED);
	return 0;
}

int rdma_create_qp(struct rdma_cm_id *id, struct ib_pd *pd, struct ib_qp_init_attr *attr)
{
	if (attr->cap.max_inline_data > liberties.max_inline)
		return -EINVAL;
	id->qp = kzalloc(struct_size(id->qp, receives, attr->cap.max_recv_wr), GFP_KERNEL);
	id->qp->cm = cm_of(id);
	id->qp->attr = *attr;
	id->qp->error = (struct event){ .run = report_break, .machine = here };
	return 0;
}

void rdma_destroy_qp(struct rdma_cm_id *id)
{
	might_sleep();
	if (id->qp->qp)
		qp_abandon(id->qp->qp, true);
	event_cancel(&id->qp->error);
	kfree(id->qp);
	id->qp = NULL;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	id->qp->qp = qp_connect(id->qp, cm_of(id)->server, param->private_data,
				param->private_data_len);
	return 0;
}
