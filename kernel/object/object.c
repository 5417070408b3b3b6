// SPDX-License-Identifier: GPL-2.0-only
/* The table of open objects, their lifetime, and the way in. */

#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "base/deadline.h"
#include "object/conn.h"
#include "object/home.h"
#include "object/object.h"

/* Longer than the home lets an unused lease last. */
#define LINGER		(75 * HZ)
/* Nothing announces that a late heartbeat has made a link valid again. */
#define NAP_MS		10

static DEFINE_XARRAY(objects);
static DECLARE_WAIT_QUEUE_HEAD(object_gone);
/* Keeps two tasks from adding one object. */
static DEFINE_MUTEX(add_lock);
static atomic_long_t last_cookie;
static struct workqueue_struct *object_wq;

static void object_free(struct kref *ref)
{
	struct yonder_object *object = container_of(ref, struct yonder_object, ref);

	yonder_stash_destroy(&object->stash);
	yonder_object_conns_free(object);
	xa_destroy(&object->segments);
	yonder_gate_destroy(&object->gate);
	mutex_destroy(&object->lock);
	mutex_destroy(&object->open_lock);
	kfree(object);
}

void yonder_object_put(struct yonder_object *object)
{
	kref_put(&object->ref, object_free);
}

/* For a caller that has another reference. */
static void object_put_spare(struct yonder_object *object)
{
	refcount_dec(&object->ref.refcount);
}

void yonder_object_queue(struct yonder_object *object, struct work_struct *work)
{
	kref_get(&object->ref);
	if (!queue_work(object_wq, work))
		object_put_spare(object);
}

static struct yonder_object *object_find(unsigned long *cookie, unsigned long last)
{
	struct yonder_object *object;

	xa_lock(&objects);
	object = xa_find(&objects, cookie, last, XA_PRESENT);
	if (object)
		kref_get(&object->ref);
	xa_unlock(&objects);
	return object;
}

struct yonder_object *yonder_object_next(unsigned long *cookie)
{
	return object_find(cookie, ULONG_MAX);
}

struct yonder_object *yonder_object_by_cookie(u64 cookie)
{
	unsigned long index = cookie;

	return index == cookie ? object_find(&index, index) : NULL;
}

static struct yonder_object *object_with_id(u64 id)
{
	struct yonder_object *object;
	unsigned long cookie;

	lockdep_assert_held(&objects.xa_lock);

	xa_for_each(&objects, cookie, object)
		if (object->desc.info.id == id && !READ_ONCE(object->error))
			return object;
	return NULL;
}

struct yonder_object *yonder_object_by_id(u64 id)
{
	struct yonder_object *object;

	xa_lock(&objects);
	object = object_with_id(id);
	if (object)
		kref_get(&object->ref);
	xa_unlock(&objects);
	return object;
}

void yonder_object_shut_gate(struct yonder_object *object)
{
	yonder_gate_shut(&object->gate);
	mutex_lock(&object->lock);
}

int yonder_object_shut_gate_killable(struct yonder_object *object, u64 deadline)
{
	int err = yonder_gate_shut_killable(&object->gate, deadline);

	if (err)
		return err;
	err = mutex_lock_killable(&object->lock);
	if (err)
		yonder_gate_open(&object->gate);
	return err;
}

void yonder_object_open_gate(struct yonder_object *object)
{
	mutex_unlock(&object->lock);
	yonder_gate_open(&object->gate);
}

static struct yonder_link *try_enter(struct yonder_object *object, bool seizer)
{
	struct yonder_link *link;

	if (unlikely(!yonder_gate_try_enter(&object->gate)))
		return NULL;
	link = object->link;
	if (likely(yonder_link_valid(link) && yonder_link_unbroken(link) &&
		   (seizer || !test_bit(YONDER_OBJECT_BARRED, &object->flags))))
		return link;
	yonder_gate_leave(&object->gate);
	return NULL;
}

struct yonder_link *yonder_object_try_enter(struct yonder_object *object)
{
	return try_enter(object, false);
}

int yonder_object_nap(struct yonder_object *object, u64 deadline)
{
	int err = READ_ONCE(object->error);
	DEFINE_WAIT(wait);

	if (err)
		return err;
	if (!yonder_jiffies_until(deadline))
		return -ETIMEDOUT;
	prepare_to_wait(&object->gate.opened, &wait, TASK_KILLABLE);
	schedule_timeout(msecs_to_jiffies(NAP_MS));
	finish_wait(&object->gate.opened, &wait);
	return fatal_signal_pending(current) ? -EINTR : 0;
}

static int enter(struct yonder_object *object, bool seizer, u64 deadline,
		 struct yonder_link **home)
{
	struct yonder_gate *gate = &object->gate;
	bool woken = false;
	long left;
	int err;

	while (!(*home = try_enter(object, seizer))) {
		/* The gate may have been shut so briefly that it is open again. */
		if (woken && !yonder_gate_is_shut(gate)) {
			err = yonder_object_nap(object, deadline);
		} else {
			left = yonder_jiffies_until(deadline);
			left = wait_event_killable_timeout(gate->opened,
							   !yonder_gate_is_shut(gate), left);
			err = yonder_wait_result(left);
		}
		if (err)
			return err;
		woken = !woken;
	}
	return 0;
}

int yonder_object_enter(struct yonder_object *object, u64 deadline, struct yonder_link **home)
{
	return enter(object, false, deadline, home);
}

int yonder_object_enter_barred(struct yonder_object *object, u64 deadline)
{
	struct yonder_link *home;

	return enter(object, true, deadline, &home);
}

void yonder_object_leave(struct yonder_object *object)
{
	yonder_gate_leave(&object->gate);
}

bool yonder_object_shutting(struct yonder_object *object)
{
	return atomic_read(&object->gate.shutters);
}

static void object_dismantle(struct yonder_object *object)
{
	const struct yonder_object_type *type;

	yonder_home_close(object);
	yonder_dax_destroy(object);

	mutex_lock(&object->lock);
	type = object->type;
	object->type = NULL;
	mutex_unlock(&object->lock);
	if (type)
		type->detach(object);

	if (xa_erase(&objects, object->cookie)) {
		wake_up_all(&object_gone);
		object_put_spare(object);
	}
}

static void home_work(struct work_struct *work)
{
	struct yonder_object *object = container_of(work, struct yonder_object, home_work);
	unsigned int noio = memalloc_noio_save();

	if (test_bit(YONDER_OBJECT_CLOSING, &object->flags))
		object_dismantle(object);
	else if (yonder_home_open(object) == -EAGAIN)
		yonder_object_queue(object, work);
	memalloc_noio_restore(noio);
	yonder_object_put(object);
}

/* It starts with one user, and the reference that will be the table's. */
static struct yonder_object *object_alloc(const struct yonder_descriptor *desc)
{
	struct yonder_object *object = kzalloc(sizeof(*object), GFP_KERNEL_ACCOUNT);

	if (!object)
		return NULL;
	object->desc = *desc;
	object->mode = desc->open_mode;
	object->cookie = atomic_long_inc_return(&last_cookie);
	object->users = 1;
	kref_init(&object->ref);
	xa_init(&object->segments);
	INIT_WORK(&object->home_work, home_work);
	mutex_init(&object->open_lock);
	spin_lock_init(&object->link_lock);
	mutex_init(&object->lock);
	INIT_LIST_HEAD(&object->conns);
	yonder_stash_init(&object->stash, desc->node_size);
	yonder_dax_init(&object->dax);

	mutex_lock(&object->lock);
	object->home = yonder_object_conn_get(object, &desc->home);
	mutex_unlock(&object->lock);
	if (yonder_gate_init(&object->gate) || !object->home) {
		yonder_object_put(object);
		return NULL;
	}
	return object;
}

static struct yonder_object *object_add(const struct yonder_descriptor *desc,
					const struct yonder_object_type *type)
{
	struct yonder_object *object = object_alloc(desc);
	int err;

	if (!object)
		return ERR_PTR(-ENOMEM);
	err = type->attach(object, desc);
	if (err)
		goto put_object;
	object->type = type;
	err = xa_insert(&objects, object->cookie, object, GFP_KERNEL);
	if (err)
		goto detach;
	yonder_object_queue(object, &object->home_work);
	return object;

detach:
	type->detach(object);
put_object:
	yonder_object_put(object);
	return ERR_PTR(err);
}

/* One that is closing must be gone before the home hears of its successor. */
static struct yonder_object *object_join(const struct yonder_descriptor *desc,
					 const struct yonder_object_type *type,
					 unsigned long *closing)
{
	struct yonder_object *object, *found = NULL;
	unsigned long cookie;

	if (mutex_lock_killable(&add_lock))
		return ERR_PTR(-EINTR);
	*closing = 0;
	xa_lock(&objects);
	xa_for_each(&objects, cookie, object) {
		if (object->desc.info.id != desc->info.id)
			continue;
		if (test_bit(YONDER_OBJECT_CLOSING, &object->flags) ||
		    test_bit(YONDER_OBJECT_FORMING, &object->flags)) {
			*closing = cookie;
		} else if (!READ_ONCE(object->error)) {
			object->users++;
			found = object;
			break;
		}
	}
	xa_unlock(&objects);
	if (!found && !*closing)
		found = object_add(desc, type);
	mutex_unlock(&add_lock);
	return found;
}

struct yonder_object *yonder_object_open(const struct yonder_descriptor *desc,
					 const struct yonder_object_type *type, u64 deadline,
					 char *why)
{
	struct yonder_object *object;
	struct yonder_conn *conn;
	unsigned long closing;
	long left;

	while (!(object = object_join(desc, type, &closing))) {
		left = yonder_jiffies_until(deadline);
		left = wait_event_killable_timeout(object_gone, !xa_load(&objects, closing), left);
		if (left <= 0)
			return ERR_PTR(yonder_wait_result(left));
	}
	if (IS_ERR(object))
		return object;

	conn = yonder_home_wait(object, deadline);
	if (IS_ERR(conn)) {
		yonder_home_explain(object, PTR_ERR(conn), why);
		yonder_object_close(object);
		return ERR_CAST(conn);
	}
	yonder_conn_put(conn);
	return object;
}

static void object_retire(struct yonder_object *object)
{
	lockdep_assert_held(&objects.xa_lock);

	if (!object->users && !test_and_set_bit(YONDER_OBJECT_CLOSING, &object->flags))
		yonder_object_queue(object, &object->home_work);
}

struct yonder_object *yonder_object_join(u64 id)
{
	struct yonder_object *object;

	xa_lock(&objects);
	object = object_with_id(id);
	if (object && object->users)
		object->users++;
	else
		object = NULL;
	xa_unlock(&objects);
	return object;
}

void yonder_object_close(struct yonder_object *object)
{
	unsigned long cookie = object->cookie;
	bool last_of_region;

	xa_lock(&objects);
	object->users--;
	object->idle_since = jiffies;
	last_of_region = !object->users && READ_ONCE(object->mode);
	if (last_of_region || READ_ONCE(object->error))
		object_retire(object);
	xa_unlock(&objects);
	if (last_of_region)
		wait_event_killable(object_gone, !xa_load(&objects, cookie));
}

void yonder_object_expire(struct yonder_object *object)
{
	xa_lock(&objects);
	if (READ_ONCE(object->error) || (!test_bit(YONDER_OBJECT_STICKY, &object->flags) &&
					 time_after(jiffies, object->idle_since + LINGER)))
		object_retire(object);
	xa_unlock(&objects);
}

struct yonder_object *yonder_object_create_begin(const struct yonder_descriptor *desc,
						 struct yonder_conn *conn)
{
	struct yonder_object *object = object_alloc(desc);
	int err;

	if (!object)
		return ERR_PTR(-ENOMEM);
	set_bit(YONDER_OBJECT_FORMING, &object->flags);
	err = xa_insert(&objects, object->cookie, object, GFP_KERNEL);
	if (err) {
		yonder_object_put(object);
		return ERR_PTR(err);
	}

	err = yonder_home_adopt(object, conn);
	if (err) {
		yonder_object_create_end(object);
		return ERR_PTR(err);
	}
	return object;
}

void yonder_object_create_end(struct yonder_object *object)
{
	xa_lock(&objects);
	object->users--;
	object_retire(object);
	xa_unlock(&objects);
}

int yonder_objects_init(void)
{
	object_wq = alloc_workqueue("yonder_pool", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	return object_wq ? 0 : -ENOMEM;
}

void yonder_objects_close(void)
{
	struct yonder_object *object;
	unsigned long cookie;

	xa_lock(&objects);
	xa_for_each(&objects, cookie, object)
		object_retire(object);
	xa_unlock(&objects);
	wait_event(object_gone, xa_empty(&objects));
}

void yonder_objects_exit(void)
{
	destroy_workqueue(object_wq);
}
