// SPDX-License-Identifier: GPL-2.0-only

#include <linux/pagemap.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "base/deadline.h"
#include "object/home.h"
#include "object/segment.h"
#include "region/dax/store.h"

#define NO_WINDOW	xa_mk_value(0)
/* Whoever has the mutex may be holding up a recall. */
#define ASK_MS		1000

static bool any_near(struct yonder_object *object)
{
	return READ_ONCE(object->windows.mapping);
}

void yonder_window_expect(struct yonder_object *object, const struct yonder_wire_segment *segment,
			  struct address_space *mapping)
{
	struct yonder_windows *windows = &object->windows;

	if (!yonder_store_attached(le64_to_cpu(segment->server.id)))
		return;
	mutex_lock(&object->lock);
	if (!xa_insert(&windows->near, le32_to_cpu(segment->nr), NO_WINDOW, GFP_NOIO))
		WRITE_ONCE(windows->mapping, mapping);
	mutex_unlock(&object->lock);
}

bool yonder_window_valid(struct yonder_window *window)
{
	smp_mb(); /* Finish the loads and stores before looking at the clock. */
	return yonder_link_valid(yonder_conn_link(window->conn)) &&
	       yonder_link_valid(yonder_conn_link(window->home));
}

struct yonder_window *yonder_window_find(struct yonder_object *object, u32 nr)
{
	struct yonder_window *window = xa_load(&object->windows.near, nr);

	if (window == NO_WINDOW || (window && !yonder_link_valid(yonder_conn_link(window->conn))))
		return ERR_PTR(-ENOLINK);
	return window;
}

void yonder_window_hold(struct yonder_window *window)
{
	atomic_inc(&window->holds);
}

void yonder_window_let_go(struct yonder_window *window)
{
	if (atomic_dec_and_test(&window->holds))
		wake_up_var(&window->holds);
}

static void window_free(struct yonder_window *window)
{
	list_del(&window->node);
	yonder_conn_put(window->conn);
	yonder_conn_put(window->home);
	kfree(window);
}

static void retire(struct yonder_object *object, struct yonder_window *window)
{
	lockdep_assert_held(&object->lock);

	list_add_tail(&window->node, &object->windows.closed);
	yonder_object_queue(object, &object->windows.work);
}

void yonder_window_close(struct yonder_object *object, u32 nr)
{
	struct yonder_window *window = xa_load(&object->windows.near, nr);

	if (!window || window == NO_WINDOW)
		return;
	xa_store(&object->windows.near, nr, NO_WINDOW, GFP_NOWAIT);
	retire(object, window);
}

/* If the server cannot be told now, it is told on the next connection. */
static int tell_unmapped(struct yonder_window *window)
{
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_UNMAP, &window->map, yonder_io_deadline());

	return yonder_request_or_hang_up(window->conn, &rpc);
}

static void reap(struct yonder_object *object)
{
	struct yonder_windows *windows = &object->windows;
	struct yonder_window *window, *next;
	LIST_HEAD(closed);
	bool in_time;

	lockdep_assert_held(&windows->lock);

	mutex_lock(&object->lock);
	list_splice_init(&windows->closed, &closed);
	mutex_unlock(&object->lock);
	if (list_empty(&closed))
		return;

	list_for_each_entry(window, &closed, node)
		wait_var_event(&window->holds, !atomic_read(&window->holds));
	unmap_mapping_range(windows->mapping, 0, 0, 0);

	list_for_each_entry_safe(window, next, &closed, node) {
		in_time = yonder_window_valid(window);
		yonder_piece_unpin(&window->piece, window->map.flags);
		if ((tell_unmapped(window) || !in_time) && window->stored)
			list_move_tail(&window->node, &windows->doubtful);
		else
			window_free(window);
	}
}

void yonder_windows_reap(struct yonder_object *object)
{
	if (!any_near(object))
		return;
	mutex_lock(&object->windows.lock);
	reap(object);
	mutex_unlock(&object->windows.lock);
}

static void close_all(struct yonder_object *object)
{
	unsigned long nr;
	void *entry;

	if (!any_near(object))
		return;
	yonder_object_shut_gate(object);
	xa_for_each(&object->windows.near, nr, entry)
		yonder_window_close(object, nr);
	yonder_object_open_gate(object);
	reap(object);
}

void yonder_windows_close(struct yonder_object *object)
{
	mutex_lock(&object->windows.lock);
	close_all(object);
	mutex_unlock(&object->windows.lock);
}

void yonder_windows_set_writable(struct yonder_object *object, bool writable)
{
	mutex_lock(&object->windows.lock);
	if (object->windows.writable != writable)
		close_all(object);
	object->windows.writable = writable;
	mutex_unlock(&object->windows.lock);
}

/* Whether segment @nr can be reached now, and is the one that @window was on. */
static bool in_place(struct yonder_object *object, const struct yonder_window *window,
		     struct yonder_conn **conn)
{
	u64 serial;

	*conn = yonder_segment_conn(object, le32_to_cpu(window->map.nr), &serial);
	return *conn && serial == le64_to_cpu(window->map.serial) &&
	       yonder_conn_info(*conn)->server_id == yonder_conn_info(window->conn)->server_id;
}

/* Name the segment, and its connections. Nothing may be left of an earlier window. */
static int describe(struct yonder_object *object, struct yonder_window *window, u32 nr, u32 *size)
{
	struct yonder_conn *conn;
	u64 serial;

	lockdep_assert_held(&object->lock);

	conn = yonder_segment_conn(object, nr, &serial);
	if (!conn || !object->link || !list_empty(&object->windows.closed))
		return -EAGAIN;
	*size = yonder_object_segment(object, nr)->size;
	window->conn = yonder_conn_get(conn);
	window->home = yonder_conn_get(yonder_link_conn(object->link));
	window->map = (struct yonder_wire_map) {
		.object = yonder_object_wire_id(object),
		.serial = cpu_to_le64(serial),
		.owner_epoch = cpu_to_le64(object->owner_epoch),
		.nr = cpu_to_le32(nr),
		.flags = cpu_to_le32(object->windows.writable ? YONDER_WIRE_WRITING : 0),
	};
	return 0;
}

static int map(struct yonder_window *window, struct yonder_store *store, u32 size)
{
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_MAP, &window->map, yonder_io_deadline());
	struct yonder_wire_id offset;

	yonder_rpc_expect(&rpc, &offset, sizeof(offset));
	return yonder_rpc(window->conn, &rpc) ?:
	       yonder_piece_pin(&window->piece, yonder_store_memory(store), le64_to_cpu(offset.id),
				size);
}

/* Whether a failure to map says nothing of the next attempt. */
static bool passing(int err)
{
	return yonder_disconnected(err) || err == -EHOSTDOWN || err == -ETIMEDOUT ||
	       err == -EINTR || err == -EAGAIN || err == -ENOENT || err == -ESTALE;
}

static int open_window(struct yonder_object *object, u32 nr, u64 deadline)
{
	struct yonder_window *window = kzalloc(sizeof(*window), GFP_KERNEL);
	struct yonder_store *store = NULL;
	struct yonder_conn *conn;
	u32 size;
	int err;

	if (!window)
		return -EAGAIN;
	INIT_LIST_HEAD(&window->node);
	mutex_lock(&object->lock);
	err = describe(object, window, nr, &size);
	mutex_unlock(&object->lock);
	if (!err) {
		store = yonder_store_get(window->conn, deadline);
		err = store ? PTR_ERR_OR_ZERO(store) : -ENODEV;
	}
	if (err)
		store = NULL;
	else
		err = map(window, store, size);

	mutex_lock(&object->lock);
	if (!err && (!in_place(object, window, &conn) || conn != window->conn ||
		     object->link != yonder_conn_link(window->home)))
		err = -EAGAIN;
	if (!err)
		xa_store(&object->windows.near, nr, window, GFP_NOWAIT);
	else if (store)
		retire(object, window);		/* the server may have noted it */
	else
		window_free(window);
	if (err && !passing(err))
		xa_erase(&object->windows.near, nr);
	mutex_unlock(&object->lock);
	yonder_store_put(store);
	return passing(err) ? -EAGAIN : 0;
}

int yonder_window_try_open(struct yonder_object *object, u32 nr, u64 answer_by, u64 deadline)
{
	struct yonder_windows *windows = &object->windows;
	int err = yonder_segment_try_reach(object, nr, answer_by, deadline);
	unsigned int noio;

	if (err || !xa_load(&windows->near, nr))
		return err;
	if (mutex_lock_killable(&windows->lock))
		return -EINTR;
	noio = memalloc_noio_save();
	if (xa_load(&windows->near, nr) == NO_WINDOW)
		err = open_window(object, nr, min(deadline, yonder_deadline_ms(ASK_MS)));
	memalloc_noio_restore(noio);
	mutex_unlock(&windows->lock);
	return err;
}

/* Returns whether all doubts are settled. */
static bool try_verify(struct yonder_object *object, u64 deadline)
{
	struct yonder_windows *windows = &object->windows;
	struct yonder_window *window, *next;
	struct yonder_conn *conn;
	bool same;
	int err;

	list_for_each_entry_safe(window, next, &windows->doubtful, node) {
		err = yonder_segment_try_reach(object, le32_to_cpu(window->map.nr),
					       yonder_deadline_ms(ASK_MS), deadline);
		mutex_lock(&object->lock);
		/* For a new turn, the server takes the segment from under a silent writer. */
		same = in_place(object, window, &conn) &&
		       object->owner_epoch == le64_to_cpu(window->map.owner_epoch);
		mutex_unlock(&object->lock);
		if (!conn && err != -EIO && err != -ENOENT)
			return false;
		if (!same)
			mapping_set_error(windows->mapping, -EIO);
		window_free(window);
	}
	return list_empty_careful(&windows->closed);
}

int yonder_windows_verify(struct yonder_object *object, u64 deadline)
{
	bool settled = !any_near(object);
	int err = 0;

	while (!settled && !err) {
		if (mutex_lock_killable(&object->windows.lock))
			return -EINTR;
		settled = try_verify(object, deadline);
		mutex_unlock(&object->windows.lock);
		if (!settled)
			err = yonder_object_nap(object, deadline);
	}
	return err;
}

/* Verifying at once keeps a later move, which loses nothing, from looking like one that did. */
static void reap_work(struct work_struct *work)
{
	struct yonder_object *object = container_of(work, struct yonder_object, windows.work);
	unsigned int noio = memalloc_noio_save();

	mutex_lock(&object->windows.lock);
	reap(object);
	try_verify(object, yonder_io_deadline());
	mutex_unlock(&object->windows.lock);
	memalloc_noio_restore(noio);
	yonder_object_put(object);
}

void yonder_windows_tend(struct yonder_object *object)
{
	if (!list_empty_careful(&object->windows.doubtful) && READ_ONCE(object->link))
		yonder_object_queue(object, &object->windows.work);
}

void yonder_windows_init(struct yonder_windows *windows)
{
	xa_init(&windows->near);
	INIT_LIST_HEAD(&windows->closed);
	mutex_init(&windows->lock);
	INIT_LIST_HEAD(&windows->doubtful);
	INIT_WORK(&windows->work, reap_work);
}

void yonder_windows_end(struct yonder_object *object)
{
	struct yonder_windows *windows = &object->windows;
	struct yonder_window *window, *next;

	mutex_lock(&windows->lock);
	close_all(object);
	list_for_each_entry_safe(window, next, &windows->doubtful, node)
		window_free(window);
	xa_destroy(&windows->near);
	WRITE_ONCE(windows->mapping, NULL);
	mutex_unlock(&windows->lock);
}
