// SPDX-License-Identifier: GPL-2.0-only

#include <assert.h>
#include <errno.h>
#include <numa.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>
#include <linux/kernel.h>
#include <linux/ktime.h>

#include "common/memlock.h"
#include "rdma/worker.h"
#include "util/log.h"

#define CALLS		YONDER_WIRE_CALLS
#define SIGNAL_EVERY	(CALL_SEND_DEPTH / 4)

/*
 * A wake-up costs more than a call, so a thread polls for a busy client's next. That client
 * spends a few times as long on the operations of a call as the thread does.
 */
#define POLL_FACTOR	4
#define POLL_NS_MIN	(50 * NSEC_PER_USEC)
#define POLL_NS_MAX	(1000 * NSEC_PER_USEC)

/*
 * A thread that yields still gets its share of a CPU. So once a yield has lost it a time slice,
 * polls are kept to the least for twice that long; and for good if there is no other CPU.
 */
#define SLICE_NS	NSEC_PER_MSEC

/* With more calls waiting than this, verbs do sooner what they can do at all. */
#define QUEUE_MAX	64

enum {
	LANE_OPEN	= 1 << 0,
	LANE_ENTERED	= 1 << 1,
	LANE_RELEASED	= 1 << 2,
};

struct call {
	struct yonder_wire_call header;
	u8 body[YONDER_WIRE_CALL_MAX];
} __aligned(64);

struct call_buffers {
	struct call calls[CALLS];
	struct call answers[CALLS];
};

static_assert(sizeof(struct call_buffers) == MEMLOCK_CALLS, "memlock.h counts these");

struct call_lane {
	u32 state;
	bool armed;
	u64 connection;
	struct worker *worker;
	struct call_lane *next_arrival;
	struct list_head node;
	struct ibv_qp *qp;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct call_buffers *buffers;
	u32 answered;
};

static void lane_free(struct call_lane *lane)
{
	bool named = lane->cq && ibv_destroy_cq(lane->cq);

	if (lane->mr)
		ibv_dereg_mr(lane->mr);
	if (lane->buffers != MAP_FAILED)
		munmap(lane->buffers, sizeof(*lane->buffers));
	/* A dead device has kept the queue, whose last events still point here. */
	if (!named)
		free(lane);
}

static int post_receive(struct call_lane *lane, u32 slot)
{
	struct ibv_sge sge = {
		.addr = (uintptr_t)&lane->buffers->calls[slot],
		.length = sizeof(struct yonder_wire_call) + YONDER_WIRE_CALL_MAX,
		.lkey = lane->mr->lkey,
	};
	struct ibv_recv_wr wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 }, *bad;

	return ibv_post_recv(lane->qp, &wr, &bad);
}

static u32 clock_ms(void)
{
	return ktime_get_ns() / NSEC_PER_MSEC;
}

static bool is_fresh(const void *header)
{
	const struct yonder_wire_call *call = header;

	return yonder_wire_fresh(le32_to_cpu(call->clock), clock_ms());
}

/* Answers go in order, so a client that makes a call has had the one whose buffer it reuses. */
static int answer(struct call_lane *lane, const struct ibv_wc *wc, bool overloaded)
{
	struct call *call = &lane->buffers->calls[wc->wr_id];
	struct call *reply = &lane->buffers->answers[lane->answered++ % CALLS];
	struct ibv_sge sge = { (uintptr_t)reply, sizeof(reply->header), lane->mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = lane->answered % SIGNAL_EVERY ? 0 : IBV_SEND_SIGNALED,
	};
	struct yonder_served_call served = {
		.connection = lane->connection,
		.request = call->body,
		.len = wc->byte_len - sizeof(call->header),
		.reply = reply->body,
		.room = sizeof(reply->body),
		.overloaded = overloaded,
		.fresh = is_fresh,
		.arg = &call->header,
	};
	struct worker *worker = lane->worker;

	if (wc->opcode != IBV_WC_RECV || wc->byte_len < sizeof(call->header))
		return -EPROTO;
	reply->header = call->header;
	if (is_fresh(&call->header)) {
		sge.length += call_serve(worker->snapshots, worker->reader,
					 le16_to_cpu(call->header.kind), &served);
	} else {
		reply->header.kind = cpu_to_le16(YONDER_WIRE_CALL_STALE);
		reply->header.clock = cpu_to_le32(clock_ms());
	}
	if (post_receive(lane, wc->wr_id))
		return -EIO;
	return ibv_post_send(lane->qp, &wr, &bad);
}

/* Returns how many calls it took. With @arm, the next completion wakes the thread. */
static u32 serve_lane(struct call_lane *lane, u32 taken, bool arm)
{
	u32 state = LANE_OPEN, calls = 0;
	struct ibv_wc wcs[CALLS + CALL_SEND_DEPTH / SIGNAL_EVERY];
	bool broken;
	int count;

	if (!__atomic_compare_exchange_n(&lane->state, &state, LANE_OPEN | LANE_ENTERED, false,
					 __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
		return 0;
	if (arm && !lane->armed)
		lane->armed = !ibv_req_notify_cq(lane->cq, 0);

	count = ibv_poll_cq(lane->cq, ARRAY_SIZE(wcs), wcs);
	broken = count < 0;
	for (int i = 0; i < count && !broken; i++) {
		if (wcs[i].status != IBV_WC_SUCCESS)
			broken = true;
		else if (wcs[i].opcode != IBV_WC_SEND)
			broken = answer(lane, &wcs[i], taken + calls++ >= QUEUE_MAX);
	}
	/* The client of a broken lane gets no answer, and ends the connection. */
	__atomic_fetch_and(&lane->state, broken ? ~(LANE_OPEN | LANE_ENTERED) : ~LANE_ENTERED,
			   __ATOMIC_RELEASE);
	return calls;
}

static void adopt_lanes(struct worker *worker)
{
	struct call_lane *lane;

	if (!READ_ONCE(worker->arrivals))
		return;
	for (lane = __atomic_exchange_n(&worker->arrivals, NULL, __ATOMIC_ACQUIRE); lane;
	     lane = lane->next_arrival)
		list_add_tail(&lane->node, &worker->lanes);
}

static void free_released_lanes(struct worker *worker)
{
	struct call_lane *lane, *ahead;

	adopt_lanes(worker);
	list_for_each_entry_safe(lane, ahead, &worker->lanes, node) {
		if (__atomic_load_n(&lane->state, __ATOMIC_ACQUIRE) & LANE_RELEASED) {
			list_del(&lane->node);
			lane_free(lane);
		}
	}
}

static bool serve_lanes(struct worker *worker, bool arm)
{
	struct call_lane *lane, *last_served = NULL;
	u32 taken = 0;

	adopt_lanes(worker);
	list_for_each_entry(lane, &worker->lanes, node) {
		if (taken < QUEUE_MAX)
			last_served = lane;
		taken += serve_lane(lane, taken, arm);
	}
	/* Those that were declined go first next time. */
	if (taken > QUEUE_MAX && last_served)
		list_move(&worker->lanes, &last_served->node);
	return taken;
}

static void take_event(struct worker *worker, u32 device)
{
	struct ibv_cq *cq;
	void *lane;

	if (ibv_get_cq_event(worker->channels[device], &cq, &lane)) {
		if (errno == EIO)
			worker->dead |= BIT(device);
		return;
	}
	ibv_ack_cq_events(cq, 1);
	((struct call_lane *)lane)->armed = false;
}

static void sleep_for_work(struct worker *worker)
{
	struct pollfd fds[1 + SERVER_DEVICES_MAX] = { { worker->wake_fd, POLLIN } };
	u32 devices[1 + SERVER_DEVICES_MAX], count = 1;
	eventfd_t wakes;

	for (u32 device = 0; device < SERVER_DEVICES_MAX; device++) {
		struct ibv_comp_channel *channel;

		channel = __atomic_load_n(&worker->channels[device], __ATOMIC_ACQUIRE);
		if (!channel || worker->dead & BIT(device))
			continue;
		devices[count] = device;
		fds[count++] = (struct pollfd){ channel->fd, POLLIN };
	}
	if (poll(fds, count, -1) <= 0)
		return;
	for (u32 i = 1; i < count; i++)
		if (fds[i].revents)
			take_event(worker, devices[i]);
	if (fds[0].revents)
		eventfd_read(worker->wake_fd, &wakes);
}

/* @devices has a bit for each. Their lanes have been released, but perhaps not yet freed. */
static void leave_devices(struct worker *worker, u32 devices)
{
	if (!devices)
		return;
	free_released_lanes(worker);
	worker->dead &= ~devices;
	__atomic_fetch_and(&worker->leaving, ~devices, __ATOMIC_RELAXED);
	for (u32 device = 0; device < SERVER_DEVICES_MAX; device++) {
		if (!(devices & BIT(device)))
			continue;
		nic_destroy_channel(worker->channels[device]);
		__atomic_store_n(&worker->channels[device], NULL, __ATOMIC_RELEASE);
	}
	eventfd_write(worker->control_fd, 1);
}

struct polling {
	u64 until;
	u64 crowded_until;
};

/* Calls have been served since @began. */
static void polling_extend(struct polling *polling, u64 began)
{
	u64 now = ktime_get_ns(), most = now < polling->crowded_until ? POLL_NS_MIN : POLL_NS_MAX;

	polling->until = max(polling->until,
			     now + clamp_t(u64, POLL_FACTOR * (now - began), POLL_NS_MIN, most));
}

static void polling_yield(struct polling *polling, u64 began)
{
	u64 now;

	sched_yield();
	now = ktime_get_ns();
	if (now - began > SLICE_NS)
		polling->crowded_until = max(polling->crowded_until, now + 2 * (now - began));
}

static void *work(void *arg)
{
	struct worker *worker = arg;
	struct polling polling = { .crowded_until = numa_num_task_cpus() > 1 ? 0 : U64_MAX };

	while (!READ_ONCE(worker->stopping)) {
		u64 now = ktime_get_ns();
		bool polls = now < polling.until;

		free_released_lanes(worker);
		leave_devices(worker, __atomic_load_n(&worker->leaving, __ATOMIC_ACQUIRE));
		if (serve_lanes(worker, false) || (!polls && serve_lanes(worker, true)))
			polling_extend(&polling, now);
		else if (polls)
			polling_yield(&polling, now);
		else
			sleep_for_work(worker);
	}
	return NULL;
}

struct call_lane *call_lane_create(struct workers *workers, struct nic *nic)
{
	struct worker *worker = &workers->threads[workers->next++ % workers->count];
	struct ibv_comp_channel **channel = &worker->channels[nic->index];
	struct call_lane *lane;

	if (!*channel)
		__atomic_store_n(channel, nic_create_channel(nic), __ATOMIC_RELEASE);
	lane = *channel ? calloc(1, sizeof(*lane)) : NULL;
	if (!lane)
		return NULL;
	lane->worker = worker;
	lane->buffers = mmap(NULL, sizeof(*lane->buffers), PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (lane->buffers != MAP_FAILED)
		lane->mr = ibv_reg_mr(nic->store_pd, lane->buffers, sizeof(*lane->buffers),
				      IBV_ACCESS_LOCAL_WRITE);
	/* When a queue pair fails, even its unsignalled sends complete. */
	lane->cq = nic_create_cq(nic, CALLS + CALL_SEND_DEPTH, lane, *channel);
	if (!lane->mr || !lane->cq) {
		lane_free(lane);
		return NULL;
	}

	lane->next_arrival = READ_ONCE(worker->arrivals);
	while (!__atomic_compare_exchange_n(&worker->arrivals, &lane->next_arrival, lane, true,
					    __ATOMIC_RELEASE, __ATOMIC_RELAXED))
		;
	return lane;
}

struct ibv_cq *call_lane_cq(const struct call_lane *lane)
{
	return lane->cq;
}

/* The worker may free a released lane at once. */
static void announce(struct call_lane *lane, u32 state)
{
	int wake_fd = lane->worker->wake_fd;

	__atomic_store_n(&lane->state, state, __ATOMIC_RELEASE);
	eventfd_write(wake_fd, 1);
}

int call_lane_open(struct call_lane *lane, struct ibv_qp *qp, u64 connection)
{
	lane->qp = qp;
	lane->connection = connection;
	for (u32 slot = 0; slot < CALLS; slot++)
		if (post_receive(lane, slot))
			return -ENOMEM;
	announce(lane, LANE_OPEN);
	return 0;
}

bool call_lane_close(struct call_lane *lane)
{
	return !(__atomic_fetch_and(&lane->state, ~LANE_OPEN, __ATOMIC_ACQ_REL) & LANE_ENTERED);
}

void call_lane_release(struct call_lane *lane)
{
	announce(lane, LANE_RELEASED);
}

bool workers_leave(struct workers *workers, const struct nic *nic)
{
	bool left = true;

	for (u32 i = 0; i < workers->count; i++) {
		struct worker *worker = &workers->threads[i];
		struct ibv_comp_channel *channel;

		channel = __atomic_load_n(&worker->channels[nic->index], __ATOMIC_ACQUIRE);
		left &= !channel;
		if (channel && !(worker->asked & BIT(nic->index))) {
			__atomic_fetch_or(&worker->leaving, BIT(nic->index), __ATOMIC_RELEASE);
			eventfd_write(worker->wake_fd, 1);
		}
		if (channel)
			worker->asked |= BIT(nic->index);
		else
			worker->asked &= ~BIT(nic->index);
	}
	return left;
}

static void worker_free(struct worker *worker)
{
	leave_devices(worker, BIT(SERVER_DEVICES_MAX) - 1);
	if (worker->wake_fd >= 0)
		close(worker->wake_fd);
}

static int worker_start(struct worker *worker, struct snapshots *snapshots,
			struct snapshot_reader *reader, int control_fd)
{
	int err;

	*worker = (struct worker){
		.snapshots = snapshots,
		.reader = reader,
		.control_fd = control_fd,
		.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
	};
	INIT_LIST_HEAD(&worker->lanes);
	if (worker->wake_fd >= 0)
		err = pthread_create(&worker->thread, NULL, work, worker);
	else
		err = errno ?: ENOMEM;
	if (err) {
		worker_free(worker);
		return log_error(err, "cannot start a thread: %s; lower --threads", strerror(err));
	}
	pthread_setname_np(worker->thread, "yonderd-call");
	return 0;
}

int workers_start(struct workers *workers, struct snapshots *snapshots, int control_fd)
{
	for (workers->count = 0; workers->count < snapshots->nr_readers; workers->count++) {
		int err = worker_start(&workers->threads[workers->count], snapshots,
				       &snapshots->readers[workers->count], control_fd);

		if (err)
			return err;
	}
	return 0;
}

void workers_stop(struct workers *workers)
{
	for (u32 i = 0; i < workers->count; i++) {
		WRITE_ONCE(workers->threads[i].stopping, true);
		eventfd_write(workers->threads[i].wake_fd, 1);
		pthread_join(workers->threads[i].thread, NULL);
	}
}

void workers_free(struct workers *workers)
{
	for (u32 i = 0; i < workers->count; i++)
		worker_free(&workers->threads[i]);
}
