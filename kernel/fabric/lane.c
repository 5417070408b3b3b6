// SPDX-License-Identifier: GPL-2.0-only

#include <linux/slab.h>

#include "base/latency.h"
#include "base/trace.h"
#include "fabric/lane.h"

/* One stall must not keep the average up for long. */
#define ROUND_TRIP_NS_MAX	(10 * NSEC_PER_MSEC)

/*
 * One hold of a lane's lock, with the chains to hand back after it. It lies within an
 * RCU read section, which teardown waits for before it lets go of the device.
 */
struct lane_pass {
	struct yonder_lane *lane;
	struct list_head ended;
	u64 now;
};

static void begin_pass(struct lane_pass *pass, struct yonder_lane *lane)
	__acquires(RCU_BH)
{
	pass->lane = lane;
	pass->now = 0;
	INIT_LIST_HEAD(&pass->ended);
	rcu_read_lock_bh();
}

static void end_pass(struct lane_pass *pass)
	__releases(RCU_BH)
{
	struct yonder_chain *chain, *next;

	list_for_each_entry_safe(chain, next, &pass->ended, lane_node) {
		if (chain->flags & YONDER_CHAIN_MAPPED)
			yonder_chain_unmap(pass->lane->qp.conn, chain, NULL);
		if (chain->waiter)
			yonder_waiter_deliver(chain);
		else
			chain->end(chain);
	}
	rcu_read_unlock_bh();
}

static void lock_lane(struct lane_pass *pass, struct yonder_lane *lane)
	__acquires(RCU_BH) __acquires(&pass->lane->lock)
{
	begin_pass(pass, lane);
	spin_lock(&pass->lane->lock);
}

static void unlock_lane(struct lane_pass *pass)
	__releases(&pass->lane->lock) __releases(RCU_BH)
{
	spin_unlock(&pass->lane->lock);
	end_pass(pass);
}

/* Most polls find nothing, and need no clock. */
static u64 now(struct lane_pass *pass)
{
	if (!pass->now)
		pass->now = ktime_get_boottime_ns();
	return pass->now;
}

static void note_round_trip(struct yonder_lane *lane, u64 ns)
{
	u32 sample = min_t(u64, ns, ROUND_TRIP_NS_MAX);

	WRITE_ONCE(lane->round_trip_ns, lane->round_trip_ns - lane->round_trip_ns / 8 + sample / 8);
}

static void end_chain(struct lane_pass *pass, struct yonder_chain *chain, int status)
{
	struct yonder_lane *lane = pass->lane;

	lockdep_assert_held(&lane->lock);

	if (chain->flags & YONDER_CHAIN_LISTENING)
		lane->listeners--;
	chain->flags |= YONDER_CHAIN_ENDED;
	chain->status = status;
	trace_yonder_chain_end(chain->link->id, chain->lane, status, now(pass) - chain->posted_at);
	if (likely(!status))
		yonder_latency_add(lane->qp.conn->params.latency, now(pass) - chain->posted_at, 1);
	if (chain->flags & YONDER_CHAIN_SENT)
		note_round_trip(lane, now(pass) - chain->posted_at);
	list_move_tail(&chain->lane_node, &pass->ended);
}

/* A chain awaits its turn in the backlog, each of its bursts, and each answer. */
static void put_awaited(struct lane_pass *pass, struct yonder_chain *chain)
{
	if (!--chain->awaited)
		end_chain(pass, chain, 0);
}

static bool is_idle(const struct yonder_lane *lane)
{
	return list_empty(&lane->backlog) && list_empty(&lane->in_flight);
}

static void resend_stale(struct lane_pass *pass)
{
	struct yonder_lane *lane = pass->lane;

	while (lane->room && yonder_conn_check(lane->qp.conn, now(pass)))
		if (!yonder_burst_resend(lane, now(pass)))
			break;
}

static void drain_backlog(struct lane_pass *pass)
{
	struct yonder_lane *lane = pass->lane;

	if (unlikely(lane->nr_stale))
		resend_stale(pass);
	while (lane->room && !list_empty(&lane->backlog) &&
	       yonder_conn_check(lane->qp.conn, now(pass))) {
		struct yonder_chain *chain;
		int err;

		chain = list_first_entry(&lane->backlog, struct yonder_chain, lane_node);
		err = yonder_burst_post(lane, chain, now(pass));
		if (err == -EBUSY)
			break;
		if (!err) {
			list_move_tail(&chain->lane_node, &lane->in_flight);
			put_awaited(pass, chain);
		} else if (unlikely(err != -EAGAIN)) {
			end_chain(pass, chain, err);
		}
	}
}

static struct yonder_chain *burst_done(struct yonder_lane *lane)
{
	struct yonder_burst *burst = &lane->space->bursts[lane->bursts_done++ % YONDER_LANE_DEPTH];

	lane->room += burst->count;
	if (unlikely(lane->bounced_bytes))
		yonder_bounces_unmap(lane, burst->bounces);
	lane->writes_done = burst->writes;
	yonder_lane_flushed(lane, burst->flushes);
	return burst->chain;
}

/* After an error no completion is believed: closing ends what is left. */
static void complete_one(struct lane_pass *pass, const struct ib_wc *wc)
{
	struct yonder_lane *lane = pass->lane;
	struct yonder_chain *chain = NULL;

	if (unlikely(wc->status != IB_WC_SUCCESS))
		yonder_conn_fail_wc(lane->qp.conn, wc);
	else if (wc->opcode & IB_WC_RECV)
		chain = yonder_call_answered(lane, wc);
	else
		chain = burst_done(lane);

	if (likely(chain))
		put_awaited(pass, chain);
	else
		lane->open = false;
}

static void poll_cq(struct lane_pass *pass)
{
	struct yonder_lane *lane = pass->lane;
	int i, count = YONDER_POLL_BATCH;

	lockdep_assert_held(&lane->lock);

	while (lane->open && count == YONDER_POLL_BATCH) {
		count = ib_poll_cq(lane->cq, YONDER_POLL_BATCH, lane->space->wcs);
		if (unlikely(count < 0))
			yonder_conn_fail_to(lane->qp.conn, "poll a completion queue", count);
		if (count <= 0)
			break;
		lane->progress_at = now(pass);
		for (i = 0; i < count && lane->open; i++)
			complete_one(pass, &lane->space->wcs[i]);
	}
	drain_backlog(pass);
}

/* Ask for an interrupt. What came before the asking gives none, and is fetched. */
static void arm(struct yonder_lane *lane)
{
	if (lane->open &&
	    ib_req_notify_cq(lane->cq, IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS) > 0)
		irq_poll_sched(&lane->irq_poll);
}

static void listen(struct yonder_lane *lane, struct yonder_chain *chain)
{
	lockdep_assert_held(&lane->lock);

	if (chain->flags & (YONDER_CHAIN_ENDED | YONDER_CHAIN_LISTENING))
		return;
	chain->flags |= YONDER_CHAIN_LISTENING;
	if (!lane->listeners++)
		arm(lane);
}

static void cq_interrupt(struct ib_cq *cq, void *context)
{
	struct yonder_lane *lane = context;

	irq_poll_sched(&lane->irq_poll);
}

static void cq_event(struct ib_event *event, void *context)
{
	struct yonder_lane *lane = context;

	yonder_conn_fail(lane->qp.conn, "a completion queue failed: %s",
			 ib_event_msg(event->event));
}

/* The depth of the send queue bounds the work, so there is no need of the budget. */
static int cq_softirq(struct irq_poll *irq_poll, int budget)
{
	struct yonder_lane *lane = container_of(irq_poll, struct yonder_lane, irq_poll);
	struct lane_pass pass;

	lock_lane(&pass, lane);
	poll_cq(&pass);
	irq_poll_complete(irq_poll);
	if (lane->listeners)
		arm(lane);
	unlock_lane(&pass);
	return 0;
}

static int queue_chain(struct lane_pass *pass, struct yonder_chain *chain)
{
	struct yonder_lane *lane = pass->lane;

	/* Again, since the lane may have been closed while the chain was mapped. */
	if (!yonder_conn_check(lane->qp.conn, now(pass)))
		return -ENOTCONN;
	if (is_idle(lane))
		lane->progress_at = now(pass);
	list_add_tail(&chain->lane_node, &lane->backlog);
	if (!chain->waiter)
		listen(lane, chain);
	drain_backlog(pass);
	return 0;
}

void yonder_chain_post(struct yonder_chain *chain)
{
	struct yonder_lane *lane = yonder_chain_lane(chain);
	struct lane_pass pass;
	int err = -ENOTCONN;

	begin_pass(&pass, lane);
	INIT_LIST_HEAD(&chain->lane_node);
	chain->posted_at = now(&pass);
	chain->awaited = 1;
	chain->flags = 0;
	if (likely(yonder_conn_check(lane->qp.conn, now(&pass))))
		err = yonder_chain_map(lane->qp.conn, chain);

	spin_lock(&pass.lane->lock);
	if (chain->waiter)
		yonder_waiter_add(chain);
	if (likely(!err))
		err = queue_chain(&pass, chain);
	if (unlikely(err))
		end_chain(&pass, chain, err);
	unlock_lane(&pass);
}

/* Pollers that queued for the lock would only hold up those who have verbs to post. */
bool yonder_lane_poll(struct yonder_lane *lane)
{
	struct lane_pass pass;
	bool idle;

	begin_pass(&pass, lane);
	if (!spin_trylock(&pass.lane->lock)) {
		end_pass(&pass);
		return false;
	}
	poll_cq(&pass);
	idle = is_idle(lane);
	unlock_lane(&pass);
	return idle;
}

void yonder_lane_listen(struct yonder_lane *lane, struct yonder_chain *chain)
{
	spin_lock_bh(&lane->lock);
	listen(lane, chain);
	spin_unlock_bh(&lane->lock);
}

/* This also tries again with a backlog that waits for others to free bounce buffers. */
void yonder_lane_watch(struct yonder_lane *lane, u32 ms)
{
	struct yonder_conn *conn = lane->qp.conn;
	struct lane_pass pass;
	u64 long_ago;

	lock_lane(&pass, lane);
	poll_cq(&pass);
	long_ago = now(&pass) - min((u64)ms * NSEC_PER_MSEC, now(&pass));
	if (lane->bursts_done != lane->bursts_posted && lane->progress_at < long_ago)
		yonder_conn_fail_stuck(conn, ms);
	else if (lane->open && yonder_calls_older(lane, long_ago))
		yonder_conn_fail(conn, "a call went unanswered for %u ms", ms);
	else if (conn->bounces && !list_empty(&lane->backlog) && lane->progress_at < long_ago)
		yonder_conn_fail(conn, "this host is out of bounce buffers; raise swiotlb=");
	unlock_lane(&pass);
}

u32 yonder_link_lane(const struct yonder_link *link)
{
	return raw_smp_processor_id() % link->nr_lanes;
}

bool yonder_lane_unflushed(struct yonder_link *link, u32 lane)
{
	return READ_ONCE(yonder_link_conn(link)->lanes[lane].unflushed);
}

void yonder_lane_init(struct yonder_lane *lane)
{
	spin_lock_init(&lane->lock);
	INIT_LIST_HEAD(&lane->backlog);
	INIT_LIST_HEAD(&lane->in_flight);
	irq_poll_init(&lane->irq_poll, YONDER_LANE_DEPTH, cq_softirq);
}

/* Each server's lanes take the next run of vectors, so that a large host uses all it has. */
static u32 pick_vector(const struct yonder_conn *conn, unsigned int nr)
{
	u32 vectors = clamp_t(int, conn->pd->device->num_comp_vectors, 1, num_online_cpus());

	return (conn->params.nr * conn->link.nr_lanes + nr) % vectors;
}

static bool create_queues(struct yonder_lane *lane, unsigned int nr)
{
	struct yonder_conn *conn = lane->qp.conn;
	struct ib_device *device = conn->pd->device;
	const struct ib_device_attr *limits = &device->attrs;
	struct ib_cq_init_attr cq_attr = { .comp_vector = pick_vector(conn, nr) };
	struct ib_qp_init_attr attr = {};
	struct ib_cq *cq;

	/* A provider may keep part of a send queue for itself, hence the half. */
	lane->room = min3(YONDER_LANE_DEPTH, limits->max_qp_wr / 2,
			  limits->max_cqe - YONDER_WIRE_CALLS);
	lane->max_sge = min3(YONDER_SGE_MAX, limits->max_send_sge, limits->max_sge_rd);
	lane->lkey = conn->pd->local_dma_lkey;
	if (min_t(u32, lane->max_sge, limits->max_recv_sge) < YONDER_CALL_PAGES)
		return yonder_conn_fail(conn, "RDMA device %s cannot gather %lu pages in a verb",
					conn->info.device, YONDER_CALL_PAGES);

	/* ib_alloc_cq() would keep the queue either always armed or never. */
	cq_attr.cqe = lane->room + YONDER_WIRE_CALLS;
	cq = ib_create_cq(device, cq_interrupt, cq_event, lane, &cq_attr);
	if (IS_ERR(cq))
		return yonder_conn_fail_to(conn, "create a completion queue", PTR_ERR(cq));
	lane->cq = cq;

	attr.send_cq = cq;
	attr.recv_cq = cq;
	attr.cap.max_send_wr = lane->room;
	attr.cap.max_send_sge = lane->max_sge;
	attr.cap.max_inline_data = conn->max_inline;
	attr.cap.max_recv_wr = YONDER_WIRE_CALLS;
	attr.cap.max_recv_sge = YONDER_CALL_PAGES;
	if (!yonder_qp_create(&lane->qp, &attr))
		return false;
	/* The next lane starts from there, since a driver may log each size that it refuses. */
	conn->max_inline = attr.cap.max_inline_data;
	return true;
}

/* From the control queue pair's address, so as to get its device. */
static bool resolve(struct yonder_lane *lane, struct yonder_conn *conn)
{
	struct sockaddr_storage source = conn->control.qp.cm->route.addr.src_addr;

	if (source.ss_family == AF_INET)
		((struct sockaddr_in *)&source)->sin_port = 0;
	else
		((struct sockaddr_in6 *)&source)->sin6_port = 0;
	if (!yonder_qp_resolve(&lane->qp, conn, (struct sockaddr *)&source))
		return false;
	return lane->qp.cm->device == conn->pd->device ||
	       yonder_conn_fail(conn, "the route has moved to another RDMA device");
}

bool yonder_lane_open(struct yonder_conn *conn, unsigned int nr, const u8 *token)
{
	u8 reads = min_t(int, conn->pd->device->attrs.max_qp_init_rd_atom, U8_MAX - 1);
	struct yonder_lane *lane = &conn->lanes[nr];
	struct yonder_wire_connect request = {
		.connection = cpu_to_le64(conn->link.id),
		.lane = cpu_to_le32(nr),
	};

	lane->space = kvmalloc(sizeof(*lane->space), GFP_KERNEL);
	if (!lane->space)
		return yonder_conn_fail_to(conn, "allocate a lane", -ENOMEM);
	if (!resolve(lane, conn) || !create_queues(lane, nr))
		return false;
	if (conn->link.can_call)
		yonder_calls_open(lane);
	lane->open = true;

	memcpy(request.token, token, sizeof(request.token));
	return yonder_qp_connect(&lane->qp, &request, reads);
}

static void end_all(struct lane_pass *pass, struct list_head *chains)
{
	struct yonder_chain *chain, *next;

	list_for_each_entry_safe(chain, next, chains, lane_node) {
		/* What was cut off in flight can land until the server has fenced it. */
		if (chain->flags & YONDER_CHAIN_SENT)
			WRITE_ONCE(pass->lane->unflushed, true);
		end_chain(pass, chain, chain->flags & YONDER_CHAIN_SENT ? -ECOMM : -ENOTCONN);
	}
}

/* The connection has failed, so nothing is admitted or posted any more. */
void yonder_lane_close(struct yonder_lane *lane)
{
	struct lane_pass pass;

	if (!lane->space)
		return;

	/* What has completed has a known outcome. */
	lock_lane(&pass, lane);
	poll_cq(&pass);
	lane->open = false;
	unlock_lane(&pass);

	yonder_qp_destroy(&lane->qp);
	irq_poll_disable(&lane->irq_poll);
	if (lane->cq)
		ib_destroy_cq(lane->cq);
	/* Once its chain has ended, a call that waits at the server must not start. */
	if (yonder_calls_older(lane, U64_MAX))
		yonder_wait_stale(lane->called_at);

	lock_lane(&pass, lane);
	yonder_bounces_unmap(lane, lane->bounces_mapped);
	end_all(&pass, &lane->in_flight);
	end_all(&pass, &lane->backlog);
	unlock_lane(&pass);

	yonder_calls_close(lane);
	kvfree(lane->space);
	lane->space = NULL;
}
