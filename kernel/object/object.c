// SPDX-License-Identifier: GPL-2.0-only
/* The table of open objects, their states and their lifetime. */

#include <linux/percpu.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "base/compat.h"
#include "object/conn.h"
#include "object/home.h"
#include "object/lease.h"

/* Longer than the home lets an unused lease last. */
#define LINGER		(75 * HZ)
#define TICK		(HZ / 2)

#define STATE(name)	BIT(YONDER_OBJECT_##name)
#define OPEN_STATES	(STATE(OPEN) | STATE(QUIESCED) | STATE(EXCLUSIVE))
#define LINKED_STATES	(OPEN_STATES | STATE(CREATING))

static DEFINE_XARRAY(objects);
/* Keeps two tasks from adding one object. */
static DEFINE_MUTEX(add_lock);
static atomic_long_t last_cookie;
static struct workqueue_struct *object_wq;

bool yonder_object_change_state(struct yonder_object *object, enum yonder_object_state state,
				int error)
{
	/* For each state, those that it may follow. */
	static const unsigned int legal_from[] = {
		[YONDER_OBJECT_OPENING]		= OPEN_STATES,
		[YONDER_OBJECT_CREATING]	= STATE(OPENING),
		[YONDER_OBJECT_OPEN]		= STATE(OPENING) | STATE(QUIESCED) |
					  STATE(EXCLUSIVE),
		[YONDER_OBJECT_QUIESCED]	= STATE(OPEN) | STATE(EXCLUSIVE),
		[YONDER_OBJECT_EXCLUSIVE]	= STATE(QUIESCED),
		[YONDER_OBJECT_FAILED]		= STATE(OPENING) | LINKED_STATES,
		[YONDER_OBJECT_CLOSED]		= STATE(OPENING) | LINKED_STATES | STATE(FAILED),
	};
	struct yonder_link *link = NULL;

	lockdep_assert_held(&object->lock);

	if (!(legal_from[state] & BIT(object->state)))
		return false;
	if (BIT(state) & LINKED_STATES)
		link = yonder_conn_link(object->home->conn);
	if (link != object->link || state == YONDER_OBJECT_EXCLUSIVE)
		yonder_gate_assert_shut(object);

	spin_lock(&object->link_lock);
	WRITE_ONCE(object->link, link);
	WRITE_ONCE(object->state, state);
	if (!object->error)
		WRITE_ONCE(object->error, error);
	spin_unlock(&object->link_lock);
	yonder_event_signal();
	return true;
}

int yonder_object_wait(struct yonder_object *object, unsigned long *seen, u64 deadline)
{
	int err = READ_ONCE(object->error);

	return err ? err : yonder_event_wait(seen, deadline);
}

static void object_free(struct kref *ref)
{
	struct yonder_object *object = container_of(ref, struct yonder_object, ref);
	struct yonder_object_conn *oconn, *next;

	if (object->ops)
		yonder_object_call(object, release);
	list_for_each_entry_safe(oconn, next, &object->conns, node)
		kfree(oconn);
	xa_destroy(&object->segments);
	free_percpu(object->gate.inside);
	mutex_destroy(&object->lock);
	mutex_destroy(&object->open_lock);
	kfree(object);
}

void yonder_object_put(struct yonder_object *object)
{
	kref_put(&object->ref, object_free);
}

void yonder_object_queue(struct yonder_object *object, struct work_struct *work)
{
	kref_get(&object->ref);
	/* Not yonder_object_put(): the caller has a reference, and may hold a spinlock. */
	if (!queue_work(object_wq, work))
		refcount_dec(&object->ref.refcount);
}

struct yonder_object *yonder_object_find(unsigned long *cookie, unsigned long last)
{
	struct yonder_object *object;

	xa_lock(&objects);
	object = xa_find(&objects, cookie, last, XA_PRESENT);
	if (object)
		kref_get(&object->ref);
	xa_unlock(&objects);
	return object;
}

static void home_work(struct work_struct *work)
{
	struct yonder_object *object = container_of(work, struct yonder_object, home_work);
	unsigned int noio = memalloc_noio_save();

	if (!READ_ONCE(object->closing)) {
		if (yonder_home_open(object) == -EAGAIN)
			yonder_object_queue(object, work);
	} else if (READ_ONCE(object->state) != YONDER_OBJECT_CLOSED) {
		yonder_object_call(object, stop);
		yonder_home_close(object);
		yonder_object_call(object, detach);
		if (xa_erase(&objects, object->cookie))
			yonder_object_put(object);
		yonder_event_signal();
	}
	memalloc_noio_restore(noio);
	yonder_object_put(object);
}

/* The reference that it starts with is the table's. */
struct yonder_object *yonder_object_add(const struct yonder_descriptor *desc,
					const struct yonder_object_ops *ops,
					struct yonder_conn *creator)
{
	struct yonder_object *object = kzalloc(sizeof(*object), GFP_KERNEL_ACCOUNT);
	int err = -ENOMEM;

	if (!object)
		return ERR_PTR(err);
	object->desc = *desc;
	object->mode = desc->open_mode;
	object->cookie = atomic_long_inc_return(&last_cookie);
	object->users = 1;
	kref_init(&object->ref);
	xa_init(&object->segments);
	INIT_WORK(&object->home_work, home_work);
	mutex_init(&object->open_lock);
	mutex_init(&object->lock);
	spin_lock_init(&object->link_lock);
	INIT_LIST_HEAD(&object->conns);

	mutex_lock(&object->lock);
	object->home = yonder_object_conn_get(object, &desc->home);
	mutex_unlock(&object->lock);
	if (!object->home || yonder_gate_init(object) ||
	    xa_reserve(&objects, object->cookie, GFP_KERNEL))
		goto put_object;
	object->private_data = ops->attach(object);
	err = PTR_ERR_OR_ZERO(object->private_data);
	if (err)
		goto release_cookie;
	object->ops = ops;

	/* Listed before the link is set, so that the end of @creator cannot pass it by. */
	yonder_object_shut_gate(object);
	xa_store(&objects, object->cookie, object, GFP_NOWAIT);
	if (!creator)
		yonder_object_queue(object, &object->home_work);
	else if (yonder_object_conn_attach(object, object->home, creator))
		yonder_object_change_state(object, YONDER_OBJECT_FAILED, -EIO);
	else
		yonder_object_change_state(object, YONDER_OBJECT_CREATING, 0);
	yonder_object_open_gate(object);
	return object;

release_cookie:
	xa_release(&objects, object->cookie);
put_object:
	yonder_object_put(object);
	return ERR_PTR(err);
}

/*
 * Become a user of object @id, which with @used_only must have one already. NULL if there
 * is none; ERR_PTR(-EAGAIN) if it must be gone before the home hears of a successor.
 */
static struct yonder_object *object_use(u64 id, bool used_only)
{
	struct yonder_object *object, *found = NULL;
	unsigned long cookie;

	xa_lock(&objects);
	xa_for_each(&objects, cookie, object) {
		if (object->desc.info.id != id || (used_only && !object->users))
			continue;
		if (object->closing || READ_ONCE(object->state) == YONDER_OBJECT_CREATING) {
			found = ERR_PTR(-EAGAIN);
		} else if (!READ_ONCE(object->error)) {
			object->users++;
			found = object;
			break;
		}
	}
	xa_unlock(&objects);
	return found;
}

struct yonder_object *yonder_object_join(u64 id)
{
	struct yonder_object *object = object_use(id, true);

	return IS_ERR(object) ? NULL : object;
}

struct yonder_object *yonder_object_open(const struct yonder_descriptor *desc,
					 const struct yonder_object_ops *ops, u64 deadline,
					 char *why)
{
	unsigned long seen = yonder_events();
	struct yonder_object *object;
	int err;

	do {
		if (mutex_lock_killable(&add_lock))
			return ERR_PTR(-EINTR);
		object = object_use(desc->info.id, false);
		if (!object)
			object = yonder_object_add(desc, ops, NULL);
		mutex_unlock(&add_lock);
		err = PTR_ERR_OR_ZERO(object);
		if (err == -EAGAIN)
			err = yonder_event_wait(&seen, deadline);
		if (err)
			return ERR_PTR(err);
	} while (IS_ERR(object));

	err = yonder_home_wait(object, deadline);
	if (!err)
		return object;
	yonder_home_explain(object, err, why);
	yonder_object_close(object);
	return ERR_PTR(err);
}

static void close_if_unused(struct yonder_object *object)
{
	lockdep_assert_held(&objects.xa_lock);

	if (!object->users && !object->closing) {
		WRITE_ONCE(object->closing, true);
		yonder_object_queue(object, &object->home_work);
	}
}

void yonder_object_close(struct yonder_object *object)
{
	unsigned long cookie = object->cookie;
	bool last_of_region;

	xa_lock(&objects);
	object->users--;
	object->idle_since = jiffies;
	last_of_region = !object->users && READ_ONCE(object->mode);
	if (last_of_region || READ_ONCE(object->error) ||
	    READ_ONCE(object->state) == YONDER_OBJECT_CREATING)
		close_if_unused(object);
	xa_unlock(&objects);
	if (last_of_region)
		wait_event_killable(yonder_event_wq, !xa_load(&objects, cookie));
}

void yonder_object_expire(struct yonder_object *object)
{
	xa_lock(&objects);
	if (READ_ONCE(object->error) ||
	    (!READ_ONCE(object->sticky) && time_after(jiffies, object->idle_since + LINGER)))
		close_if_unused(object);
	xa_unlock(&objects);
}

int yonder_objects_return_space(u64 id, u64 deadline)
{
	struct yonder_object *object;
	unsigned long cookie;
	int err = 0;

	yonder_for_each_object(object, cookie)
		if (!err && object->desc.info.id == id)
			err = yonder_object_call(object, return_space, deadline);
	return err;
}

void yonder_objects_server_ready(struct yonder_server *server)
{
	struct yonder_object *object;
	unsigned long cookie;

	yonder_for_each_object(object, cookie)
		if (READ_ONCE(object->state) == YONDER_OBJECT_OPENING)
			yonder_object_queue(object, &object->home_work);
}

void yonder_objects_server_down(struct yonder_server *server, struct yonder_conn *conn)
{
	struct yonder_object *object;
	unsigned long cookie;

	yonder_for_each_object(object, cookie)
		yonder_home_conn_down(object, conn);
}

static void tick(struct work_struct *work)
{
	struct yonder_object *object;
	unsigned long cookie;

	yonder_for_each_object(object, cookie) {
		/* Nothing tells this host when a home that is down has moved to another server. */
		if (READ_ONCE(object->state) == YONDER_OBJECT_OPENING)
			yonder_object_queue(object, &object->home_work);
		yonder_lease_report(object);
		yonder_object_call(object, tick);
		yonder_object_expire(object);
	}
	queue_delayed_work(system_dfl_wq, to_delayed_work(work), TICK);
}

static DECLARE_DELAYED_WORK(tick_work, tick);

void yonder_objects_close(void)
{
	struct yonder_object *object;
	unsigned long cookie;

	xa_lock(&objects);
	xa_for_each(&objects, cookie, object)
		close_if_unused(object);
	xa_unlock(&objects);
	wait_event(yonder_event_wq, xa_empty(&objects));
}

int yonder_objects_init(void)
{
	yonder_flush_sink = yonder_arena_create(PAGE_SIZE);
	if (!yonder_flush_sink)
		return -ENOMEM;
	object_wq = alloc_workqueue("yonder_pool", WQ_UNBOUND | WQ_MEM_RECLAIM | WQ_SYSFS, 0);
	if (!object_wq) {
		yonder_arena_destroy(yonder_flush_sink);
		return -ENOMEM;
	}
	queue_delayed_work(system_dfl_wq, &tick_work, TICK);
	return 0;
}

void yonder_objects_exit(void)
{
	cancel_delayed_work_sync(&tick_work);
	destroy_workqueue(object_wq);
	yonder_arena_destroy(yonder_flush_sink);
}
