// SPDX-License-Identifier: GPL-2.0-only
/* From transfers to chains, and back; and waiting out broken connections. */

#include <linux/sched/mm.h>

#include "base/deadline.h"
#include "base/trace.h"
#include "cluster/reap.h"
#include "object/conn.h"
#include "object/home.h"
#include "object/segment.h"
#include "region/private.h"

/* With no event, stalled transfers are looked at this often, to end those whose time is up. */
#define STALL_CHECK	(HZ / 10)
/* One silent server must not keep the transfers to the others waiting. */
#define REACH_MS	1000

/* A stripe of zeros, and then a place for what flushes read. */
static struct yonder_arena *zeros;
static struct workqueue_struct *stall_wq;

static bool transfer_writes(const struct yonder_transfer *transfer)
{
	return transfer->op == YONDER_TRANSFER_WRITE || transfer->op == YONDER_TRANSFER_ZERO;
}

static bool transfer_is_atomic(const struct yonder_transfer *transfer)
{
	return transfer->op == YONDER_TRANSFER_CAS || transfer->op == YONDER_TRANSFER_ADD;
}

static u8 transfer_verb(const struct yonder_transfer *transfer)
{
	return transfer_writes(transfer) ? YONDER_VERB_WRITE : transfer->op;
}

const char *yonder_transfer_explain(int status)
{
	switch (status) {
	case -ETIMEDOUT:
		return "a server has been out of reach for too long";
	case -EIO:
		return "a server has lost its data";
	case -ESTALE:
		return "another host wrote to the region while this one was cut off";
	case -EIDRM:
		return "the region has been dropped";
	default:
		return "the transfer failed";
	}
}

static void transfer_end(struct yonder_transfer *transfer, int status)
{
	trace_yonder_transfer(transfer->region->object->desc.info.name, transfer_verb(transfer),
			      transfer->offset, transfer->len, status);
	if (unlikely(status))
		yonder_region_count(transfer->region, YONDER_REGION_STAT_ERRORS, 1);
	transfer->end(transfer, status);
}

/* Once the lock is dropped, the transfer may have ended and the region gone. */
static void stall(struct yonder_transfer *transfer, unsigned long delay)
{
	struct yonder_region *region = transfer->region;

	spin_lock_bh(&region->stall_lock);
	list_add_tail(&transfer->node, &region->stalled);
	if (delay)
		queue_delayed_work(stall_wq, &region->stall_work.dwork, delay);
	else
		mod_delayed_work(stall_wq, &region->stall_work.dwork, 0);
	spin_unlock_bh(&region->stall_lock);
}

/* A server fences the old connection before it admits a new one, so a repeat lands last. */
static void attempt_end(struct yonder_transfer *transfer, int status, u64 ns)
{
	bool repeatable = transfer->op == YONDER_TRANSFER_READ ||
			  (transfer_writes(transfer) && !transfer->once);

	if (likely(!status))
		yonder_latency_add(&transfer->region->stats->latency, ns, 1);
	yonder_issuer_end(transfer->issuer);
	yonder_gate_adopt(transfer->region->object);
	yonder_object_leave(transfer->region->object);
	if (likely(!status) || (status == -ECOMM && !repeatable)) {
		transfer_end(transfer, status);
		return;
	}
	yonder_region_count(transfer->region, YONDER_REGION_STAT_RETRIES, 1);
	stall(transfer, 1);
}

static void chain_end(struct yonder_chain *chain)
{
	struct yonder_transfer *leader = container_of(chain, struct yonder_transfer, chain);
	struct yonder_transfer *follower, *next;
	u64 ns = ktime_get_boottime_ns() - chain->posted_at;
	int status = chain->status;
	LIST_HEAD(followers);

	list_splice(&leader->followers, &followers);
	attempt_end(leader, status, ns);
	list_for_each_entry_safe(follower, next, &followers, node)
		attempt_end(follower, status, ns);
}

static void post(struct yonder_transfer *leader)
{
	struct yonder_link *link = leader->chain.link;
	bool flush = leader->flush && transfer_writes(leader);
	struct yonder_verb *last = &leader->verb;
	struct yonder_transfer *follower;

	list_for_each_entry(follower, &leader->followers, node) {
		last->next = &follower->verb;
		last = last->next;
		flush = transfer_writes(follower) && (flush || follower->flush);
	}
	if (flush) {
		yonder_verb_flush(&leader->flush_verb, link, zeros->base + YONDER_STRIPE);
		last->next = &leader->flush_verb;
	}
	yonder_region_count(leader->region, YONDER_REGION_STAT_DOORBELLS, 1);
	yonder_chain_post(&leader->chain);
}

void yonder_unplug(struct yonder_plug *plug)
{
	struct yonder_transfer *leader, *next;

	list_for_each_entry_safe(leader, next, &plug->leaders, node)
		post(leader);
	yonder_plug_init(plug);
}

/* Of several lanes, that which was posted last is likely to end last. */
void yonder_unplug_and_poll(struct yonder_plug *plug)
{
	struct yonder_transfer *last;
	struct yonder_conn *conn;
	u32 lane;

	if (list_empty(&plug->leaders))
		return;
	last = list_last_entry(&plug->leaders, struct yonder_transfer, node);
	conn = yonder_conn_get(yonder_link_conn(last->chain.link));
	lane = last->chain.lane;
	yonder_unplug(plug);
	yonder_link_poll(yonder_conn_link(conn), lane);
	yonder_conn_put(conn);
}

static void add_to_chain(struct yonder_transfer *transfer, struct yonder_link *link, u32 lane,
			 struct yonder_plug *plug)
{
	struct yonder_transfer *leader;

	if (plug) {
		list_for_each_entry(leader, &plug->leaders, node) {
			if (leader->chain.link == link && leader->chain.lane == lane) {
				list_add_tail(&transfer->node, &leader->followers);
				return;
			}
		}
	}

	INIT_LIST_HEAD(&transfer->followers);
	transfer->chain = (struct yonder_chain) {
		.link = link,
		.lane = lane,
		.arena = zeros,
		.first = &transfer->verb,
		.end = chain_end,
	};
	if (plug)
		list_add_tail(&transfer->node, &plug->leaders);
	else
		post(transfer);
}

static void make_verb(struct yonder_transfer *transfer, const struct yonder_segment *segment,
		      u32 within)
{
	struct yonder_region *region = transfer->region;
	struct yonder_verb *verb = &transfer->verb;

	*verb = (struct yonder_verb) {
		.op = transfer_verb(transfer),
		.raddr = segment->addr + within,
		.rkey = segment->rkey,
		.len = transfer->len,
	};
	if (transfer->op == YONDER_TRANSFER_ZERO) {
		verb->buf = zeros->base;
	} else {
		verb->sg = transfer->sg;
		verb->nents = transfer->nents;
	}

	if (verb->op == YONDER_VERB_READ) {
		yonder_region_count(region, YONDER_REGION_STAT_READS, 1);
		yonder_region_count(region, YONDER_REGION_STAT_BYTES_READ, verb->len);
	} else if (verb->op == YONDER_VERB_WRITE) {
		yonder_region_count(region, YONDER_REGION_STAT_WRITES, 1);
		yonder_region_count(region, YONDER_REGION_STAT_BYTES_WRITTEN, verb->len);
	} else {
		verb->compare = transfer->compare;
		verb->swap = transfer->swap;
		yonder_region_count(region, YONDER_REGION_STAT_ATOMICS, 1);
	}
}

/* A copy that outlasts the lease may have missed the segment, like a verb that is cut off. */
static void copy_by_dax(struct yonder_transfer *transfer, struct yonder_dax_mapping *dmap,
			u32 within)
{
	u64 start = ktime_get_boottime_ns();

	yonder_region_count(transfer->region, YONDER_REGION_STAT_BYTES_COPIED, transfer->len);
	yonder_dax_copy_sg(&dmap->pages, within, transfer->len,
			   transfer->op == YONDER_TRANSFER_ZERO ? NULL : transfer->sg,
			   transfer->nents, transfer_writes(transfer));
	attempt_end(transfer, yonder_dax_valid(dmap) ? 0 : -ECOMM, ktime_get_boottime_ns() - start);
}

/* Inside the gate: the segment that has the byte at @offset, or NULL if it is out of reach. */
static const struct yonder_segment *find_segment(struct yonder_region *region, u64 offset, u32 *nr,
						 u32 *within)
{
	const struct yonder_segment *segment;

	*nr = yonder_region_segment_at(region, offset, within);
	segment = yonder_object_segment(region->object, *nr);
	if (unlikely(!segment || !segment->link || !READ_ONCE(segment->link->valid_until)))
		return NULL;
	return segment;
}

/* -EAGAIN if the gate will not open; -ENOLINK if segment *@nr has to be reached first. */
static int try_send(struct yonder_transfer *transfer, struct yonder_plug *plug, u32 *nr)
{
	struct yonder_region *region = transfer->region;
	const struct yonder_segment *segment;
	struct yonder_dax_mapping *dmap = NULL;
	u32 within;

	if (unlikely(yonder_issuer_abandoned(transfer->issuer))) {
		transfer_end(transfer, -EINTR);
		return 0;
	}
	if (unlikely(!yonder_object_try_enter(region->object)))
		return -EAGAIN;
	segment = find_segment(region, transfer->offset, nr, &within);
	/* The CPU's atomics are not atomic with the NIC's. */
	if (!transfer_is_atomic(transfer))
		dmap = yonder_dax_find(&region->dax, *nr);
	if (unlikely(!segment || IS_ERR(dmap))) {
		yonder_object_leave(region->object);
		return -ENOLINK;
	}
	if (unlikely(transfer_is_atomic(transfer) && !segment->link->can_atomic)) {
		yonder_object_leave(region->object);
		transfer_end(transfer, -EOPNOTSUPP);
		return 0;
	}
	if (unlikely(!yonder_issuer_begin(transfer->issuer))) {
		yonder_object_leave(region->object);
		return -EAGAIN;
	}
	/* attempt_end() leaves the gate, in whatever context the transfer ends. */
	yonder_gate_disown(region->object);
	if (dmap) {
		copy_by_dax(transfer, dmap, within);
		return 0;
	}
	make_verb(transfer, segment, within);
	add_to_chain(transfer, segment->link, within / YONDER_STRIPE % segment->link->nr_lanes,
		     plug);
	return 0;
}

void yonder_transfer_submit(struct yonder_region *region, struct yonder_transfer *transfer,
			    struct yonder_plug *plug)
{
	u64 size = transfer->past_end ? region->layout->capacity : yonder_region_size(region);
	u32 nr;

	transfer->region = region;
	if (unlikely(transfer->offset >= size || transfer->len > size - transfer->offset ||
		     transfer->len > yonder_stripe_left(transfer->offset)))
		transfer_end(transfer, -ERANGE);
	else if (unlikely(try_send(transfer, plug, &nr)))
		stall(transfer, 0);
}

/* Zero; -EAGAIN if segment @nr is still out of reach; or -EIO if it is lost. */
static int try_segment(struct yonder_region *region, u32 nr, struct yonder_unreachable *unreachable,
		       u64 deadline)
{
	u32 *slot = unreachable ? &unreachable->slots[nr % ARRAY_SIZE(unreachable->slots)] : NULL;
	int err;

	if (slot && *slot == nr + 1)
		return -EAGAIN;
	err = yonder_dax_try_open(&region->dax, nr, yonder_deadline_ms(REACH_MS), deadline);
	if (err == -EIO || err == -ENOENT || err == -EUCLEAN || err == -ENOSPC)
		return -EIO;
	if (err && slot)
		*slot = nr + 1;
	return err ? -EAGAIN : 0;
}

int yonder_region_try_reach(struct yonder_region *region, u64 offset,
			    struct yonder_unreachable *unreachable, u64 deadline)
{
	struct yonder_object *object = region->object;
	int err = READ_ONCE(object->error);
	u32 nr, within;
	bool reached;

	if (err)
		return err;
	if (!yonder_object_try_enter(object))
		return -EAGAIN;
	reached = find_segment(region, offset, &nr, &within);
	yonder_object_leave(object);
	return reached ? 0 : try_segment(region, nr, unreachable, deadline);
}

bool yonder_transfer_server_down(struct yonder_transfer *transfer)
{
	struct yonder_object *object = transfer->region->object;
	const struct yonder_wire_server *server;
	u32 nr, within;

	if (!yonder_object_try_enter(object))
		return !yonder_home_valid(object);
	nr = yonder_region_segment_at(transfer->region, transfer->offset, &within);
	yonder_object_leave(object);
	return !yonder_segment_locate(object, nr, yonder_deadline_ms(REACH_MS), &server) &&
	       yonder_peer_check(server) == -EHOSTDOWN;
}

/* -EAGAIN if it has to wait on. */
static int try_resend(struct yonder_transfer *transfer, struct yonder_unreachable *unreachable)
{
	int err = READ_ONCE(transfer->region->object->error);
	u32 nr;

	if (!err && transfer->give_up)
		err = transfer->give_up(transfer);
	if (err)
		return err;
	if (ktime_get_boottime_ns() >= transfer->deadline)
		return -ETIMEDOUT;
	err = try_send(transfer, NULL, &nr);
	if (err != -ENOLINK)
		return err;
	err = try_segment(transfer->region, nr, unreachable, transfer->deadline);
	if (err)
		return err;
	return try_send(transfer, NULL, &nr) ? -EAGAIN : 0;
}

static void stall_work(struct work_struct *work)
{
	struct yonder_region *region = container_of(work, typeof(*region), stall_work.dwork.work);
	unsigned long seen = yonder_events();
	unsigned int noio = memalloc_noio_save();
	struct yonder_transfer *transfer, *next;
	struct yonder_unreachable unreachable = {};
	LIST_HEAD(stalled);
	LIST_HEAD(waiting);
	int err;

	yonder_gate_watch(region->object);
	spin_lock_bh(&region->stall_lock);
	list_splice_init(&region->stalled, &stalled);
	spin_unlock_bh(&region->stall_lock);

	list_for_each_entry_safe(transfer, next, &stalled, node) {
		list_del(&transfer->node);
		err = try_resend(transfer, &unreachable);
		if (err == -EAGAIN)
			list_add_tail(&transfer->node, &waiting);
		else if (err)
			transfer_end(transfer, err);
		cond_resched();
	}
	memalloc_noio_restore(noio);
	if (list_empty(&waiting))
		return;

	spin_lock_bh(&region->stall_lock);
	list_splice(&waiting, &region->stalled);
	spin_unlock_bh(&region->stall_lock);
	yonder_event_work_arm(&region->stall_work, seen, STALL_CHECK);
}

void yonder_stalled_init(struct yonder_region *region)
{
	spin_lock_init(&region->stall_lock);
	INIT_LIST_HEAD(&region->stalled);
	yonder_event_work_init(&region->stall_work, stall_wq, stall_work);
}

int yonder_region_reach(struct yonder_region *region, bool insist, u64 deadline)
{
	struct yonder_object *object = region->object;
	struct yonder_link *home;
	u32 i, count, nr;
	int err;

	for (i = 0; ; i++) {
		err = yonder_object_enter(object, deadline, &home);
		if (err)
			return err;
		count = region->layout ? region->layout->nr : 0;
		nr = i < count ? le32_to_cpu(region->layout->segments[i].nr) : 0;
		yonder_object_leave(object);
		if (i >= count)
			return 0;

		if (insist)
			err = yonder_object_reach(object, nr, deadline);
		else
			err = yonder_segment_try_reach(object, nr, yonder_deadline_ms(REACH_MS),
						       deadline);
		if (insist ? err : err == -ENOSPC)
			return err == -ENOENT ? -EIO : err;
	}
}

static int try_flush_lanes(struct yonder_object *object)
{
	bool clean;

	if (mutex_lock_killable(&object->lock))
		return -EINTR;
	clean = yonder_object_flush(object);
	mutex_unlock(&object->lock);
	return clean ? 0 : -EAGAIN;
}

int yonder_region_flush(struct yonder_region *region, u64 deadline)
{
	unsigned int disconnects;
	int err;

	yonder_region_count(region, YONDER_REGION_STAT_FLUSHES, 1);
	err = yonder_object_retry(region->object, deadline, try_flush_lanes(region->object));
	if (!err)
		err = yonder_region_wait_held(region, deadline);
	if (!err)
		err = yonder_dax_verify(&region->dax, deadline);
	disconnects = READ_ONCE(region->disconnects);
	if (err || disconnects == READ_ONCE(region->disconnects_checked))
		return err;

	/* A server that took the writes may have come back without them. */
	err = yonder_region_reach(region, true, deadline);
	if (!err)
		WRITE_ONCE(region->disconnects_checked, disconnects);
	return err;
}

int yonder_transfers_init(void)
{
	zeros = yonder_arena_create(YONDER_STRIPE + PAGE_SIZE);
	if (!zeros)
		return -ENOMEM;
	stall_wq = alloc_workqueue("yonder_stalled", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (stall_wq)
		return 0;
	yonder_arena_destroy(zeros);
	return -ENOMEM;
}

void yonder_transfers_exit(void)
{
	destroy_workqueue(stall_wq);
	yonder_arena_destroy(zeros);
}
