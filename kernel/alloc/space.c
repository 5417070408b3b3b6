// SPDX-License-Identifier: GPL-2.0-only

#include <linux/bitmap.h>
#include <linux/list_sort.h>
#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <yonder/wire/notice.h>

#include "alloc/placement.h"
#include "alloc/space.h"
#include "base/deadline.h"
#include "object/home.h"
#include "object/segment.h"

/* For how long it is believed that a server, or the whole pool, has no room. */
#define DRY_TIME	HZ
#define FULL_TIME	(HZ / 10)
#define QUIESCE_MS	(YONDER_WIRE_ACK_MS / 4)

/* From this size on, an index keeps a segment open on each server. */
#define WIDE_BYTES	SZ_16M

static atomic_t frees;

void yonder_space_freed(void)
{
	atomic_inc(&frees);
}

/* A FREE that is being put together. */
struct free_batch {
	struct yonder_wire_free *request;
	u32 count;
};

static int batch_init(struct free_batch *batch, struct yonder_object *object, u64 epoch)
{
	batch->request = kmalloc(YONDER_WIRE_BODY_MAX, GFP_NOIO);
	if (!batch->request)
		return -ENOMEM;
	batch->request->object = yonder_object_wire_id(object);
	batch->request->epoch = cpu_to_le64(epoch);
	batch->count = 0;
	return 0;
}

/* Returns whether the batch is now full. */
static bool batch_add(struct free_batch *batch, const struct yonder_extent *extent)
{
	batch->request->extents[batch->count++] = (struct yonder_wire_extent) {
		.nr = cpu_to_le32(extent->segment),
		.offset = cpu_to_le32(extent->offset),
		.len = cpu_to_le32(extent->len),
	};
	return batch->count == YONDER_WIRE_FREE_MAX;
}

static int batch_send(struct free_batch *batch, struct yonder_conn *conn, u64 deadline)
{
	struct yonder_rpc rpc = {
		.op = YONDER_REQ_FREE,
		.request = batch->request,
		.request_len = struct_size(batch->request, extents, batch->count),
		.deadline = deadline,
		/* A FREE cannot be sent again, so do send it. */
		.flags = YONDER_RPC_ONCE | YONDER_RPC_UNKILLABLE,
	};
	int err = yonder_request(conn, &rpc);

	batch->count = 0;
	if (!err)
		yonder_space_freed();
	return err;
}

/*
 * Called with the server's connection in hand. If this host stalls afterwards
 * and the home gives up on it, that is the connection that gets fenced.
 */
static bool home_valid(struct yonder_object *object)
{
	struct yonder_conn *home = yonder_home_conn(object);

	if (home)
		yonder_conn_put(home);
	return home;
}

/* Leaves in @runs what was certainly not sent. The rest is freed, or leaked. */
static void return_runs(struct yonder_object *object, const struct yonder_wire_server *server,
			struct list_head *runs, struct free_batch *batch, u64 deadline)
{
	struct yonder_cached_extent *run;
	struct yonder_peer peer;
	LIST_HEAD(sent);
	int err, i;

	err = yonder_peer_find(server, &peer);
	if (err == -EIO)
		yonder_runs_free(runs);
	while (!err && !list_empty(runs) && home_valid(object) && yonder_jiffies_until(deadline)) {
		do {
			run = list_first_entry(runs, struct yonder_cached_extent, node);
			list_move_tail(&run->node, &sent);
		} while (!batch_add(batch, &run->extent) && !list_empty(runs));

		err = batch_send(batch, peer.conn, deadline);
		if (err == -ENOTCONN || err == -EAGAIN)
			list_splice_init(&sent, runs);
		yonder_runs_free(&sent);
		if (err == -EUCLEAN)
			pr_warn_ratelimited("yonder: '%s' named space that %s had not allocated\n",
					    object->desc.info.name, peer.server->name);
		for (i = 0; i < YONDER_SIZE_CLASSES; i++)
			object->stash.classes[i].dry &= ~BIT_ULL(peer.server->slot);
	}
	yonder_peer_put(&peer);
}

static int compare_runs(void *unused, const struct list_head *a, const struct list_head *b)
{
	return list_entry(a, struct yonder_cached_extent, node)->extent.segment >
	       list_entry(b, struct yonder_cached_extent, node)->extent.segment;
}

/* Move to @picked all the runs that lie on one server, and return which. */
static const struct yonder_wire_server *pick_runs(struct yonder_object *object,
						  struct list_head *runs,
						  struct list_head *picked, u64 deadline)
{
	const struct yonder_wire_server *chosen = NULL, *server = NULL;
	struct yonder_cached_extent *run, *next;
	u64 nr = U64_MAX;
	int err = 0;

	list_for_each_entry_safe(run, next, runs, node) {
		if (run->extent.segment != nr) {
			nr = run->extent.segment;
			err = yonder_segment_locate(object, nr, deadline, &server);
		}
		if (err == -ENOENT) {
			list_del(&run->node);
			kfree(run);
		} else if (err) {
			break;
		} else if (!chosen || server == chosen) {
			chosen = server;
			list_move_tail(&run->node, picked);
		}
	}
	return chosen;
}

static void return_surplus(struct yonder_object *object, u64 deadline)
{
	const struct yonder_wire_server *server;
	struct yonder_alloc_cache *stash = &object->stash;
	struct free_batch batch;
	LIST_HEAD(picked);
	LIST_HEAD(runs);
	u64 epoch;

	lockdep_assert_held(&stash->mutex);

	epoch = yonder_stash_take_surplus(stash, &runs);
	if (!list_empty(&runs) && !batch_init(&batch, object, epoch)) {
		list_sort(NULL, &runs, compare_runs);
		while ((server = pick_runs(object, &runs, &picked, deadline))) {
			return_runs(object, server, &picked, &batch, deadline);
			yonder_stash_keep_surplus(stash, &picked, epoch);
		}
		kfree(batch.request);
	}
	yonder_stash_keep_surplus(stash, &runs, epoch);
}

static bool quiesced(struct yonder_object *object)
{
	return test_bit(YONDER_OBJECT_QUIESCED, &object->flags);
}

void yonder_space_return_locked(struct yonder_object *object, u64 deadline)
{
	if (yonder_stash_clear(&object->stash) && !quiesced(object))
		return_surplus(object, deadline);
}

int yonder_space_return(struct yonder_object *object, u64 deadline)
{
	if (mutex_lock_killable(&object->stash.mutex))
		return -EINTR;
	yonder_space_return_locked(object, deadline);
	mutex_unlock(&object->stash.mutex);
	return 0;
}

void yonder_space_sync(struct yonder_object *object)
{
	mutex_lock(&object->stash.mutex);
	mutex_unlock(&object->stash.mutex);
}

void yonder_space_quiesce(struct yonder_object *object)
{
	mutex_lock(&object->stash.mutex);
	yonder_stash_clear(&object->stash);
	return_surplus(object, yonder_deadline_ms(QUIESCE_MS));
	mutex_unlock(&object->stash.mutex);
}

/**
 * struct refill - an attempt to stock one class
 * @object: whose
 * @class: which
 * @count: the pieces still lacking
 * @members: the servers
 * @home: the connection on which the object is open
 * @troubled: some server failed in a way that may pass
 */
struct refill {
	struct yonder_object *object;
	struct yonder_size_class *class;
	u32 count;
	struct yonder_members *members;
	struct yonder_conn *home;
	bool troubled;
};

static int refill_accept(struct refill *refill, const struct yonder_wire_extent *got, u64 epoch)
{
	struct yonder_object *object = refill->object;
	struct yonder_size_class *class = refill->class;
	struct yonder_extent extent = {
		.segment = le32_to_cpu(got->nr),
		.offset = le32_to_cpu(got->offset),
		.len = le32_to_cpu(got->len),
		.space = class->space,
	};
	const struct yonder_segment *segment;
	int err;

	if (!extent.len || extent.len % class->len || extent.len / class->len > refill->count)
		return -EUCLEAN;

	err = yonder_segment_try_reach(object, extent.segment, U64_MAX, yonder_io_deadline());
	if (!err) {
		mutex_lock(&object->lock);
		segment = yonder_object_segment(object, extent.segment);
		if (segment && !yonder_segment_holds(object, segment, &extent))
			err = -EUCLEAN;
		mutex_unlock(&object->lock);
	}
	yonder_stash_stock(&object->stash, err ? NULL : class, &extent, epoch);
	if (!err)
		refill->count -= extent.len / class->len;
	return err;
}

/* Allocate on @peer: in the segment with @serial, or in any settled one. */
static int refill_from(struct refill *refill, const struct yonder_peer *peer, __le64 serial)
{
	u64 epoch = yonder_stash_epoch(&refill->object->stash);
	struct yonder_wire_alloc alloc = {
		.object = yonder_object_wire_id(refill->object),
		.epoch = cpu_to_le64(epoch),
		.serial = serial,
		.space = cpu_to_le32(refill->class->space),
		.len = cpu_to_le32(refill->class->len),
		.count = cpu_to_le32(refill->count),
	};
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_ALLOC, &alloc, yonder_io_deadline());
	struct yonder_wire_extent *extents = yonder_rpc_page(&rpc);
	u32 i, count;
	int err;

	if (!extents)
		return -ENOMEM;
	rpc.reply_min = sizeof(*extents);
	rpc.flags = YONDER_RPC_ONCE;
	err = yonder_request(peer->conn, &rpc);
	if (err == -ENOENT)
		err = -ENOSPC;
	count = err ? 0 : rpc.reply_len / sizeof(*extents);
	for (i = 0; i < count; i++)
		err = refill_accept(refill, &extents[i], epoch) ?: err;
	kfree(extents);
	return err;
}

/* Whether the refill can stop, having succeeded or met what no other server would mend. */
static bool refill_settled(struct refill *refill, int err)
{
	if (!err || err == -ENOMEM || err == -EUCLEAN)
		return true;
	refill->troubled |= yonder_error_class(err) != YONDER_ERROR_FINAL;
	return false;
}

/* Take the servers in turn, for room in the segments that they have. */
static int refill_existing(struct refill *refill)
{
	struct yonder_alloc_cache *stash = &refill->object->stash;
	struct yonder_size_class *class = refill->class;
	struct yonder_members *members = refill->members;
	struct yonder_peer *peer;
	unsigned int i;
	int err;

	if (time_after_eq(jiffies, class->dry_until)) {
		class->dry = 0;
		class->dry_until = jiffies + DRY_TIME;
	}
	for (i = 0; i < members->nr; i++) {
		peer = &members->peers[stash->turn++ % members->nr];
		if (!yonder_placement_allows(refill->object, peer) ||
		    class->dry & BIT_ULL(peer->server->slot))
			continue;
		err = refill_from(refill, peer, stash->doubt.serial);
		if (refill_settled(refill, err))
			return err;
		class->dry |= BIT_ULL(peer->server->slot);
	}
	return -ENOSPC;
}

static u32 refill_segment_size(const struct refill *refill)
{
	return ALIGN(refill->class->len, YONDER_WIRE_SEGMENT_ALIGN);
}

static int refill_grow_on(struct refill *refill, const struct yonder_peer *peer)
{
	u32 size = refill_segment_size(refill);
	struct yonder_object *object = refill->object;
	struct yonder_wire_verdict verdict;
	int err, i;

	err = yonder_placement_segment(object, refill->home, peer, refill->class->space, size,
				       &verdict);
	if (err)
		return err;

	/* Allocate first: the server would take back a settled segment that is empty. */
	err = refill_from(refill, peer, verdict.serial);
	if (test_bit(YONDER_OBJECT_FORMING, &object->flags))
		object->stash.doubt = verdict;
	else
		yonder_placement_settle(peer->conn, &verdict);
	for (i = 0; i < YONDER_SIZE_CLASSES; i++)
		object->stash.classes[i].dry &= ~BIT_ULL(peer->server->slot);
	return err;
}

/* The server that is next due a segment, but for those in @skip. */
static struct yonder_peer *refill_choose(struct refill *refill, u64 skip, bool insist)
{
	struct yonder_members *members = refill->members;
	struct yonder_peer *peer;

	yonder_for_each_peer(peer, members) if (!yonder_placement_allows(refill->object, peer))
		skip |= BIT_ULL(peer - members->peers);
	return yonder_placement_choose(members, skip, refill->object->desc.info.id,
				       insist ? 0 : refill_segment_size(refill),
				       yonder_io_deadline());
}

/* With @insist, ask also servers that look full: they may have empty segments to end. */
static int refill_grow(struct refill *refill, bool insist)
{
	struct yonder_peer *peer;
	u64 skip = 0;
	int err;

	/* A forming object makes do with one segment. */
	if (refill->object->stash.doubt.serial)
		return -ENOSPC;

	while ((peer = refill_choose(refill, skip, insist))) {
		err = refill_grow_on(refill, peer);
		if (!err && yonder_segments_bytes(refill->object, NULL) >= WIDE_BYTES)
			refill->class->grown = BIT_ULL(peer->server->slot);
		if (refill_settled(refill, err))
			return err;
		skip |= BIT_ULL(peer - refill->members->peers);
	}
	return -ENOSPC;
}

/*
 * With one segment open, one server's link would carry every host's new nodes.
 * So growth comes in waves: each further refill opens a segment on the server
 * that is next due one, until that is one that has room already.
 */
static int refill_widen(struct refill *refill)
{
	struct yonder_size_class *class = refill->class;
	u64 grown = class->grown;
	struct yonder_peer *peer;
	int err;

	class->grown = 0;
	peer = grown ? refill_choose(refill, 0, false) : NULL;
	if (!peer || grown & BIT_ULL(peer->server->slot))
		return -ENOSPC;

	err = refill_from(refill, peer, 0);
	if (err == -ENOSPC) {
		err = refill_grow_on(refill, peer);
		if (!err)
			class->grown = grown | BIT_ULL(peer->server->slot);
	}
	return refill_settled(refill, err) ? err : -ENOSPC;
}

static int refill_anywhere(struct refill *refill, bool urgent)
{
	struct yonder_object *object = refill->object;
	int err = refill_widen(refill);

	if (err == -ENOSPC)
		err = refill_existing(refill);
	if (err == -ENOSPC)
		err = refill_grow(refill, false);
	if (err != -ENOSPC || !urgent)
		return err;
	if (READ_ONCE(refill->class->count))
		return 0;

	/* The last resorts: what the other classes hold, and what other hosts have freed. */
	yonder_space_return_locked(object, yonder_io_deadline());
	refill->class->dry = 0;
	err = refill_existing(refill);
	if (err == -ENOSPC)
		err = refill_grow(refill, true);
	if (err == -ENOSPC && (refill->troubled || yonder_conn_failed(refill->home)))
		return -EAGAIN;
	if (err == -ENOSPC) {
		refill->class->full_until = jiffies + FULL_TIME;
		refill->class->full_frees = atomic_read(&frees);
	}
	return err;
}

static bool known_full(struct yonder_object *object, struct yonder_size_class *class)
{
	return time_before(jiffies, class->full_until) && !READ_ONCE(class->count) &&
	       !yonder_stash_clear(&object->stash) && class->full_frees == atomic_read(&frees);
}

static int refill_class(struct yonder_object *object, struct yonder_size_class *class, u32 count,
			bool urgent)
{
	struct refill refill = { .object = object, .class = class, .count = count };
	int err = -EAGAIN;

	if (!count)
		return 0;
	if (quiesced(object))
		return err;
	if (known_full(object, class))
		return -ENOSPC;

	/* The servers' connections first: see home_valid(). */
	refill.members = yonder_members_get();
	if (!refill.members)
		return -ENOMEM;
	refill.home = yonder_home_conn(object);
	if (refill.home) {
		err = refill_anywhere(&refill, urgent);
		yonder_conn_put(refill.home);
	}
	yonder_members_put(refill.members);
	return err;
}

void yonder_space_work(struct work_struct *work)
{
	struct yonder_object *object = container_of(work, struct yonder_object, stash.work);
	struct yonder_alloc_cache *stash = &object->stash;
	unsigned int noio = memalloc_noio_save();
	struct yonder_size_class *class;
	bool urgent;
	u32 count;
	int err;

	mutex_lock(&stash->mutex);
	while ((class = yonder_stash_next_low(stash, &count, &urgent))) {
		err = refill_class(object, class, count, urgent);
		if (urgent)
			yonder_stash_answer(stash, class, err);
		/* A steady stream of refills must not keep a QUIESCE waiting. */
		mutex_unlock(&stash->mutex);
		mutex_lock(&stash->mutex);
	}
	if (!quiesced(object))
		return_surplus(object, yonder_io_deadline());
	mutex_unlock(&stash->mutex);
	memalloc_noio_restore(noio);
	yonder_object_put(object);
}

/* While seized: the connection to segment @nr, or an ERR_PTR(). */
static struct yonder_conn *seized_conn(struct yonder_object *object, u32 nr)
{
	const struct yonder_segment *segment = yonder_object_segment(object, nr);

	if (!segment)
		return ERR_PTR(-ENOENT);
	if (!segment->link || !yonder_link_valid(object->link))
		return ERR_PTR(-ENOTCONN);
	return yonder_link_conn(segment->link);
}

int yonder_space_map(struct yonder_object *object, u32 nr, unsigned long *map, u32 bits)
{
	struct yonder_wire_bitmap request = {
		.object = yonder_object_wire_id(object),
		.nr = cpu_to_le32(nr),
	};
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_BITMAP, &request, 0);
	struct yonder_conn *conn = seized_conn(object, nr);
	u32 done, count, i;
	int err = 0;
	u64 *words;

	if (IS_ERR(conn))
		return PTR_ERR(conn);
	words = yonder_rpc_page(&rpc);
	if (!words)
		return -ENOMEM;

	for (done = 0; done < bits; done += count) {
		request.offset = cpu_to_le32(done / BITS_PER_BYTE);
		rpc.reply_len = YONDER_WIRE_BODY_MAX;
		rpc.deadline = yonder_io_deadline();
		err = yonder_request(conn, &rpc);
		if (!err && rpc.reply_len < sizeof(*words))
			err = -EUCLEAN;
		if (err)
			break;
		count = rpc.reply_len / sizeof(*words);
		for (i = 0; i < count; i++)
			le64_to_cpus(&words[i]);
		count = min_t(u32, count * BITS_PER_TYPE(*words), bits - done);
		bitmap_from_arr64(map + done / BITS_PER_LONG, words, count);
	}
	kfree(words);
	return err;
}

static int begin_repair(struct yonder_object *object)
{
	struct yonder_wire_id epoch, id = { .id = yonder_object_wire_id(object) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_REPAIR, &id, yonder_io_deadline());
	int err;

	if (object->repairing)
		return 0;
	yonder_rpc_expect(&rpc, &epoch, sizeof(epoch));
	err = yonder_request(object->seizure, &rpc);
	if (err)
		return err;
	yonder_stash_set_epoch(&object->stash, le64_to_cpu(epoch.id));
	object->repairing = true;
	return 0;
}

int yonder_space_reclaim(struct yonder_object *object, const struct yonder_extent *extents,
			 u32 count)
{
	struct free_batch batch;
	struct yonder_conn *conn;
	int err;
	u32 i;

	if (!count)
		return 0;
	err = begin_repair(object) ?:
	      batch_init(&batch, object, yonder_stash_epoch(&object->stash));
	if (err)
		return err;

	for (i = 0; i < count && !err; i++) {
		conn = seized_conn(object, extents[i].segment);
		if (IS_ERR(conn))
			err = PTR_ERR(conn);
		else if (batch_add(&batch, &extents[i]) || i + 1 == count ||
			 extents[i + 1].segment != extents[i].segment)
			err = batch_send(&batch, conn, yonder_io_deadline());
	}
	kfree(batch.request);
	return err;
}
