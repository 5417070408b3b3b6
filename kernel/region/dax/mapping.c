// SPDX-License-Identifier: GPL-2.0-only

#include <linux/pagemap.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "base/deadline.h"
#include "object/home.h"
#include "object/segment.h"
#include "region/dax/mapping.h"
#include "region/dax/store.h"

#define NO_MAPPING	xa_mk_value(0)
/* Whoever has the mutex may be holding up a recall. */
#define ASK_MS		1000
/* A server that is too busy to answer in time does not say when that is over. */
#define VERIFY_AGAIN	(HZ / 2)

/* Each struct yonder_dax that is in use. The lock is outside theirs. */
static LIST_HEAD(in_use);
static DEFINE_MUTEX(in_use_lock);

void yonder_dax_add_segment(struct yonder_dax *dax, const struct yonder_wire_segment *segment,
			    struct address_space *mapping)
{
	if (!yonder_dax_store_attached(le64_to_cpu(segment->server.id)))
		return;
	if (!yonder_dax_in_use(dax)) {
		mutex_lock(&in_use_lock);
		list_add_tail(&dax->node, &in_use);
		WRITE_ONCE(dax->mapping, mapping);
		mutex_unlock(&in_use_lock);
	}
	/* If memory is short, the segment is reached by verbs. */
	xa_cmpxchg(&dax->segments, le32_to_cpu(segment->nr), NULL, NO_MAPPING, GFP_NOIO);
}

bool yonder_dax_valid(struct yonder_dax_mapping *dmap)
{
	smp_mb(); /* Finish the loads and stores before looking at the clock. */
	return yonder_link_valid(yonder_conn_link(dmap->conn)) &&
	       yonder_link_valid(yonder_conn_link(dmap->home));
}

struct yonder_dax_mapping *yonder_dax_find(struct yonder_dax *dax, u32 nr)
{
	struct yonder_dax_mapping *dmap = xa_load(&dax->segments, nr);

	yonder_gate_assert_entered(dax->object);

	if (dmap == NO_MAPPING || (dmap && !yonder_link_valid(yonder_conn_link(dmap->conn))))
		return ERR_PTR(-ENOLINK);
	return dmap;
}

void yonder_dax_hold(struct yonder_dax_mapping *dmap)
{
	atomic_inc(&dmap->holds);
}

void yonder_dax_release(struct yonder_dax_mapping *dmap)
{
	if (atomic_dec_and_test(&dmap->holds))
		wake_up_var(&dmap->holds);
}

static void mapping_free(struct yonder_dax_mapping *dmap)
{
	list_del(&dmap->node);
	yonder_conn_put(dmap->conn);
	yonder_conn_put(dmap->home);
	kfree(dmap);
}

static void queue_unmap(struct yonder_dax *dax, struct yonder_dax_mapping *dmap)
{
	lockdep_assert_held(&dax->object->lock);

	list_add_tail(&dmap->node, &dax->closed);
	mod_delayed_work(yonder_dax_wq, &dax->work.dwork, 0);
}

void yonder_dax_close(struct yonder_dax *dax, u32 nr)
{
	struct yonder_dax_mapping *dmap = xa_load(&dax->segments, nr);

	yonder_gate_assert_shut(dax->object);

	if (!dmap || dmap == NO_MAPPING)
		return;
	xa_store(&dax->segments, nr, NO_MAPPING, GFP_NOWAIT);
	queue_unmap(dax, dmap);
}

/* If the server cannot be told now, it is told on the next connection. */
static int tell_unmapped(struct yonder_dax_mapping *dmap)
{
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_UNMAP, &dmap->map, yonder_io_deadline());

	rpc.flags = YONDER_RPC_HANG_UP;
	return yonder_request(dmap->conn, &rpc);
}

static void unmap_closed(struct yonder_dax *dax)
{
	struct yonder_dax_mapping *dmap, *next;
	bool in_time, was_open = false;
	LIST_HEAD(closed);

	lockdep_assert_held(&dax->lock);

	mutex_lock(&dax->object->lock);
	list_splice_init(&dax->closed, &closed);
	mutex_unlock(&dax->object->lock);
	if (list_empty(&closed))
		return;

	list_for_each_entry(dmap, &closed, node)
		wait_var_event(&dmap->holds, !atomic_read(&dmap->holds));
	unmap_mapping_range(dax->mapping, 0, 0, 0);

	list_for_each_entry_safe(dmap, next, &closed, node) {
		in_time = yonder_dax_valid(dmap);
		was_open |= !!dmap->pages.memory;
		yonder_dax_unpin(&dmap->pages, dmap->map.flags);
		yonder_dax_store_put(dmap->store);
		if ((tell_unmapped(dmap) || !in_time) && dmap->stored)
			list_move_tail(&dmap->node, &dax->unverified);
		else
			mapping_free(dmap);
	}
	/* Its segment can now be mapped again. A failed attempt must not wake its own retry. */
	if (was_open)
		yonder_event_signal();
}

void yonder_dax_unmap_closed(struct yonder_dax *dax)
{
	if (!yonder_dax_in_use(dax))
		return;
	mutex_lock(&dax->lock);
	unmap_closed(dax);
	mutex_unlock(&dax->lock);
}

static void close_all(struct yonder_dax *dax)
{
	unsigned long nr;
	void *entry;

	lockdep_assert_held(&dax->lock);

	if (!yonder_dax_in_use(dax))
		return;
	yonder_object_shut_gate(dax->object);
	xa_for_each(&dax->segments, nr, entry)
		yonder_dax_close(dax, nr);
	yonder_object_open_gate(dax->object);
	unmap_closed(dax);
}

void yonder_dax_unmap_all(bool close)
{
	struct yonder_dax *dax;

	mutex_lock(&in_use_lock);
	list_for_each_entry(dax, &in_use, node) {
		mutex_lock(&dax->lock);
		if (close)
			close_all(dax);
		else
			unmap_closed(dax);
		mutex_unlock(&dax->lock);
	}
	mutex_unlock(&in_use_lock);
}

void yonder_dax_set_writable(struct yonder_dax *dax, bool writable)
{
	mutex_lock(&dax->lock);
	if (dax->writable != writable)
		close_all(dax);
	dax->writable = writable;
	mutex_unlock(&dax->lock);
}

/* Whether segment @nr can be reached now, and is the one that @dmap was on. */
static bool in_place(struct yonder_dax *dax, const struct yonder_dax_mapping *dmap,
		     struct yonder_conn **conn)
{
	u64 serial;

	*conn = yonder_segment_conn(dax->object, le32_to_cpu(dmap->map.nr), &serial);
	return *conn && serial == le64_to_cpu(dmap->map.serial) &&
	       yonder_conn_info(*conn)->server_id == yonder_conn_info(dmap->conn)->server_id;
}

/* Name the segment, and its connections. Nothing may be left of an earlier dax mapping. */
static int describe(struct yonder_dax *dax, struct yonder_dax_mapping *dmap, u32 nr,
		    u32 *size)
{
	struct yonder_object *object = dax->object;
	struct yonder_conn *conn;
	u64 serial;

	lockdep_assert_held(&object->lock);

	conn = yonder_segment_conn(object, nr, &serial);
	if (!conn || !object->link || !list_empty(&dax->closed))
		return -EAGAIN;
	*size = yonder_object_segment(object, nr)->size;
	dmap->conn = yonder_conn_get(conn);
	dmap->home = yonder_conn_get(yonder_link_conn(object->link));
	dmap->map = (struct yonder_wire_map) {
		.object = yonder_object_wire_id(object),
		.serial = cpu_to_le64(serial),
		.owner_epoch = cpu_to_le64(object->owner_epoch),
		.nr = cpu_to_le32(nr),
		.flags = cpu_to_le32(dax->writable ? YONDER_WIRE_WRITING : 0),
	};
	return 0;
}

static int map(struct yonder_dax_mapping *dmap, u32 size, u64 proof_by)
{
	struct yonder_dax_store *store = yonder_dax_store_get(dmap->conn, proof_by);
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_MAP, &dmap->map, yonder_io_deadline());
	struct yonder_wire_id offset;
	int err;

	if (IS_ERR(store))
		return PTR_ERR(store);
	dmap->store = store;
	yonder_rpc_expect(&rpc, &offset, sizeof(offset));
	rpc.flags = YONDER_RPC_ONCE;
	err = yonder_request(dmap->conn, &rpc);
	if (err)
		return err;
	return yonder_dax_pin(&dmap->pages, &store->memory, le64_to_cpu(offset.id), size);
}

static int mapping_open(struct yonder_dax *dax, u32 nr, u64 deadline)
{
	struct yonder_object *object = dax->object;
	struct yonder_dax_mapping *dmap = kzalloc(sizeof(*dmap), GFP_KERNEL);
	struct yonder_conn *conn;
	u32 size;
	int err;

	if (!dmap)
		return -EAGAIN;
	INIT_LIST_HEAD(&dmap->node);
	mutex_lock(&object->lock);
	err = describe(dax, dmap, nr, &size);
	mutex_unlock(&object->lock);
	if (!err)
		err = map(dmap, size, deadline);

	mutex_lock(&object->lock);
	if (!err && (!in_place(dax, dmap, &conn) || conn != dmap->conn ||
		     object->link != yonder_conn_link(dmap->home)))
		err = -EAGAIN;
	if (!err)
		xa_store(&dax->segments, nr, dmap, GFP_NOWAIT);
	else if (dmap->store)
		queue_unmap(dax, dmap);		/* the server may have noted it */
	else
		mapping_free(dmap);
	if (err && yonder_error_class(err) == YONDER_ERROR_FINAL)
		xa_erase(&dax->segments, nr);
	mutex_unlock(&object->lock);
	return yonder_error_class(err) == YONDER_ERROR_FINAL ? 0 : -EAGAIN;
}

int yonder_dax_try_open(struct yonder_dax *dax, u32 nr, u64 answer_by, u64 deadline)
{
	int err = yonder_segment_try_reach(dax->object, nr, answer_by, deadline);
	unsigned int noio;

	if (err || !xa_load(&dax->segments, nr))
		return err;
	if (mutex_lock_killable(&dax->lock))
		return -EINTR;
	noio = memalloc_noio_save();
	if (xa_load(&dax->segments, nr) == NO_MAPPING)
		err = mapping_open(dax, nr, min(deadline, yonder_deadline_ms(ASK_MS)));
	memalloc_noio_restore(noio);
	mutex_unlock(&dax->lock);
	return err;
}

/* Returns whether every mapping that was closed has been unmapped and verified. */
static bool try_verify(struct yonder_dax *dax, u64 deadline)
{
	struct yonder_object *object = dax->object;
	struct yonder_dax_mapping *dmap, *next;
	struct yonder_conn *conn;
	bool same;
	int err;

	lockdep_assert_held(&dax->lock);

	list_for_each_entry_safe(dmap, next, &dax->unverified, node) {
		err = yonder_segment_try_reach(object, le32_to_cpu(dmap->map.nr),
					       yonder_deadline_ms(ASK_MS), deadline);
		mutex_lock(&object->lock);
		/* For a new owner epoch, the server takes the segment from a silent writer. */
		same = in_place(dax, dmap, &conn) &&
		       object->owner_epoch == le64_to_cpu(dmap->map.owner_epoch);
		mutex_unlock(&object->lock);
		if (!conn && err != -EIO && err != -ENOENT)
			return false;
		if (!same)
			mapping_set_error(dax->mapping, -EIO);
		mapping_free(dmap);
	}
	return list_empty_careful(&dax->closed);
}

int yonder_dax_verify(struct yonder_dax *dax, u64 deadline)
{
	struct yonder_backoff backoff = YONDER_BACKOFF(deadline);
	bool settled = !yonder_dax_in_use(dax);
	int err = 0;

	while (!settled && !err) {
		if (mutex_lock_killable(&dax->lock))
			return -EINTR;
		settled = try_verify(dax, deadline);
		mutex_unlock(&dax->lock);
		err = settled ? 0 : READ_ONCE(dax->object->error);
		/* No event tells that a server which was slow to answer has caught up. */
		if (!settled && !err)
			err = yonder_backoff(&backoff);
	}
	return err;
}

/* Verifying at once keeps a later move, which loses nothing, from looking like one that did. */
static void unmap_work(struct work_struct *work)
{
	struct yonder_dax *dax = container_of(work, struct yonder_dax, work.dwork.work);
	unsigned int noio = memalloc_noio_save();
	unsigned long seen = yonder_events();

	mutex_lock(&dax->lock);
	unmap_closed(dax);
	if (!try_verify(dax, yonder_io_deadline()))
		yonder_event_work_arm(&dax->work, seen, VERIFY_AGAIN);
	mutex_unlock(&dax->lock);
	memalloc_noio_restore(noio);
}

void yonder_dax_init(struct yonder_dax *dax, struct yonder_object *object)
{
	dax->object = object;
	xa_init(&dax->segments);
	INIT_LIST_HEAD(&dax->closed);
	mutex_init(&dax->lock);
	INIT_LIST_HEAD(&dax->unverified);
	yonder_event_work_init(&dax->work, yonder_dax_wq, unmap_work);
}

void yonder_dax_destroy(struct yonder_dax *dax)
{
	struct yonder_dax_mapping *dmap, *next;

	if (!yonder_dax_in_use(dax))
		return;
	mutex_lock(&dax->lock);
	close_all(dax);
	list_for_each_entry_safe(dmap, next, &dax->unverified, node)
		mapping_free(dmap);
	xa_destroy(&dax->segments);
	WRITE_ONCE(dax->mapping, NULL);
	mutex_unlock(&dax->lock);
	yonder_event_work_cancel(&dax->work);

	mutex_lock(&in_use_lock);
	list_del(&dax->node);
	mutex_unlock(&in_use_lock);
}
