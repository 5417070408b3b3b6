// SPDX-License-Identifier: GPL-2.0-only
/* Giving space back to the servers: from an allocation cache, or in a repair. */

#include <linux/bitmap.h>
#include <linux/list_sort.h>
#include <linux/slab.h>
#include <yonder/wire/notice.h>

#include "alloc/private.h"
#include "base/deadline.h"
#include "object/home.h"

/* For giving the whole cache back. What is left after that leaks until a repair. */
#define CLOSE_MS	3000
#define QUIESCE_MS	(YONDER_WIRE_ACK_MS / 4)

atomic_t yonder_alloc_frees;

void yonder_alloc_note_free(void)
{
	atomic_inc(&yonder_alloc_frees);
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
		yonder_alloc_note_free();
	return err;
}

/*
 * Leaves in @extents what was certainly not sent. The rest is freed, or leaked.
 *
 * The home's link is checked with the server's connection in hand. If this host stalls
 * afterwards and the home gives up on it, that is the connection that gets fenced.
 */
static void return_to_server(struct yonder_alloc_cache *cache,
			     const struct yonder_wire_server *server, struct list_head *extents,
			     struct free_batch *batch, u64 deadline)
{
	struct yonder_object *object = cache->object;
	struct yonder_cached_extent *cached;
	struct yonder_peer peer;
	LIST_HEAD(sent);
	int err;

	err = yonder_peer_find(server, &peer);
	if (err == -EIO)
		yonder_cached_extents_free(extents);
	while (!err && !list_empty(extents) && yonder_home_valid(object) &&
	       yonder_jiffies_until(deadline)) {
		do {
			cached = list_first_entry(extents, struct yonder_cached_extent, node);
			list_move_tail(&cached->node, &sent);
		} while (!batch_add(batch, &cached->extent) && !list_empty(extents));

		err = batch_send(batch, peer.conn, deadline);
		if (err == -ENOTCONN || err == -EAGAIN)
			list_splice_init(&sent, extents);
		yonder_cached_extents_free(&sent);
		if (err == -EUCLEAN)
			pr_warn_ratelimited("yonder: '%s' named space that %s had not allocated\n",
					    object->desc.info.name, peer.server->name);
		yonder_alloc_note_room(cache, peer.server);
	}
	yonder_peer_put(&peer);
}

static int compare_segments(void *unused, const struct list_head *a, const struct list_head *b)
{
	return list_entry(a, struct yonder_cached_extent, node)->extent.segment >
	       list_entry(b, struct yonder_cached_extent, node)->extent.segment;
}

/* Move to @picked all the extents that lie on one server, and return which. */
static const struct yonder_wire_server *pick_one_server(struct yonder_object *object,
							struct list_head *extents,
							struct list_head *picked, u64 deadline)
{
	const struct yonder_wire_server *chosen = NULL, *server = NULL;
	struct yonder_cached_extent *cached, *next;
	u64 nr = U64_MAX;
	int err = 0;

	list_for_each_entry_safe(cached, next, extents, node) {
		if (cached->extent.segment != nr) {
			nr = cached->extent.segment;
			err = yonder_segment_locate(object, nr, deadline, &server);
		}
		if (err == -ENOENT) {
			list_del(&cached->node);
			kfree(cached);
		} else if (err) {
			break;
		} else if (!chosen || server == chosen) {
			chosen = server;
			list_move_tail(&cached->node, picked);
		}
	}
	return chosen;
}

/* Put back @extents, which could not be returned, unless a repair has taken them meanwhile. */
static void keep_surplus(struct yonder_alloc_cache *cache, struct list_head *extents, u64 epoch)
{
	spin_lock(&cache->lock);
	list_splice_init(extents, epoch == cache->epoch ? &cache->surplus : &cache->spares);
	spin_unlock(&cache->lock);
}

static void return_surplus(struct yonder_alloc_cache *cache, u64 deadline)
{
	const struct yonder_wire_server *server;
	struct free_batch batch;
	LIST_HEAD(extents);
	LIST_HEAD(picked);
	u64 epoch;

	lockdep_assert_held(&cache->mutex);

	spin_lock(&cache->lock);
	list_splice_init(&cache->surplus, &extents);
	cache->nr_surplus = 0;
	epoch = cache->epoch;
	spin_unlock(&cache->lock);

	if (!list_empty(&extents) && !batch_init(&batch, cache->object, epoch)) {
		list_sort(NULL, &extents, compare_segments);
		while ((server = pick_one_server(cache->object, &extents, &picked, deadline))) {
			return_to_server(cache, server, &picked, &batch, deadline);
			keep_surplus(cache, &picked, epoch);
		}
		kfree(batch.request);
	}
	keep_surplus(cache, &extents, epoch);
}

void yonder_alloc_return(struct yonder_alloc_cache *cache, bool all, u64 deadline)
{
	if (all)
		yonder_alloc_clear(cache);
	if (!cache->stopped && yonder_alloc_state_allows(cache))
		return_surplus(cache, deadline);
}

int yonder_alloc_return_space(struct yonder_alloc_cache *cache, u64 deadline)
{
	if (mutex_lock_killable(&cache->mutex))
		return -EINTR;
	yonder_alloc_return(cache, true, deadline);
	mutex_unlock(&cache->mutex);
	return 0;
}

void yonder_alloc_stop(struct yonder_alloc_cache *cache)
{
	mutex_lock(&cache->mutex);
	yonder_alloc_return(cache, true, yonder_deadline_ms(CLOSE_MS));
	cache->stopped = true;
	mutex_unlock(&cache->mutex);
}

/* Taking the mutex waits for the ALLOC and FREE requests that are under way. */
void yonder_alloc_before_ack(struct yonder_alloc_cache *cache, u32 op)
{
	if (op != YONDER_NOTICE_QUIESCE && op != YONDER_NOTICE_RECALL)
		return;
	mutex_lock(&cache->mutex);
	if (op == YONDER_NOTICE_QUIESCE && !cache->stopped && yonder_alloc_clear(cache))
		return_surplus(cache, yonder_deadline_ms(QUIESCE_MS));
	mutex_unlock(&cache->mutex);
}

/* Under the exclusive lock: the connection to segment @nr, or an ERR_PTR(). */
static struct yonder_conn *locked_conn(struct yonder_object *object, u32 nr)
{
	const struct yonder_segment *segment = yonder_object_segment(object, nr);

	if (!segment)
		return ERR_PTR(-ENOENT);
	if (!segment->link || !yonder_link_valid(object->link))
		return ERR_PTR(-ENOTCONN);
	return yonder_link_conn(segment->link);
}

int yonder_alloc_read_bitmap(struct yonder_object *object, u32 nr, unsigned long *map, u32 bits)
{
	struct yonder_wire_bitmap request = {
		.object = yonder_object_wire_id(object),
		.nr = cpu_to_le32(nr),
	};
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_BITMAP, &request, 0);
	struct yonder_conn *conn = locked_conn(object, nr);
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

	if (object->repair_epoch)
		return 0;
	yonder_rpc_expect(&rpc, &epoch, sizeof(epoch));
	err = yonder_request(object->locked_on, &rpc);
	if (err)
		return err;
	object->repair_epoch = le64_to_cpu(epoch.id);
	yonder_object_call(object, set_epoch, object->repair_epoch);
	return 0;
}

int yonder_alloc_reclaim(struct yonder_object *object, const struct yonder_extent *extents,
			 u32 count)
{
	struct free_batch batch;
	struct yonder_conn *conn;
	int err;
	u32 i;

	if (!count)
		return 0;
	err = begin_repair(object);
	if (!err)
		err = batch_init(&batch, object, object->repair_epoch);
	if (err)
		return err;

	for (i = 0; i < count && !err; i++) {
		conn = locked_conn(object, extents[i].segment);
		if (IS_ERR(conn))
			err = PTR_ERR(conn);
		else if (batch_add(&batch, &extents[i]) || i + 1 == count ||
			 extents[i + 1].segment != extents[i].segment)
			err = batch_send(&batch, conn, yonder_io_deadline());
	}
	kfree(batch.request);
	return err;
}
