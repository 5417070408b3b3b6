// SPDX-License-Identifier: GPL-2.0-only

#include <linux/slab.h>

#include "base/deadline.h"
#include "base/trace.h"
#include "format/node.h"
#include "object/conn.h"
#include "object/home.h"
#include "object/lease.h"

/* A report that finds no room in this time is dropped: another soon follows. */
#define REPORT_MS	20

int yonder_object_want_lease(struct yonder_object *object, const u8 *key, u32 key_len,
			     bool before, bool write, u64 deadline)
{
	u8 buf[sizeof(struct yonder_wire_want) + YONDER_KEY_MAX] __aligned(8);
	struct yonder_wire_want *want = (struct yonder_wire_want *)buf;
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_WANT, want, deadline);

	if (key_len > YONDER_KEY_MAX)
		return -E2BIG;
	want->object = yonder_object_wire_id(object);
	want->flags = cpu_to_le32((write ? YONDER_WIRE_WRITING : YONDER_WIRE_READING) |
				  (before ? YONDER_WIRE_BEFORE : 0));
	want->key_len = cpu_to_le32(key_len);
	memcpy(want->key, key, key_len);
	rpc.request_len += key_len;
	return yonder_home_call(object, &rpc);
}

int yonder_lease_set(struct yonder_object *object, const struct yonder_fences *range, u32 mode,
		     char *why)
{
	u32 keys_len = range->low.len + range->high.len;
	struct yonder_wire_lease *lease = kmalloc(sizeof(*lease) + keys_len, GFP_KERNEL);
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_LEASE, lease, yonder_io_deadline());
	u8 *keys;
	int err;

	if (!lease)
		return -ENOMEM;
	lease->object = yonder_object_wire_id(object);
	lease->range.from_len = cpu_to_le16(range->low.len);
	lease->range.to_len = cpu_to_le16(range->high.len);
	lease->range.mode = cpu_to_le32(mode);
	keys = (u8 *)lease + sizeof(*lease);
	memcpy(keys, range->low.data, range->low.len);
	memcpy(keys + range->low.len, range->high.data, range->high.len);
	rpc.request_len += keys_len;
	rpc.why = why;
	err = yonder_home_call(object, &rpc);
	kfree(lease);
	if (err)
		return yonder_home_explain(object, err, why);

	if (mode != YONDER_LEASE_NONE || !keys_len)
		WRITE_ONCE(object->sticky, mode != YONDER_LEASE_NONE);
	return 0;
}

bool yonder_lease_drop_all(struct yonder_object *object)
{
	static const struct yonder_fences all_keys;
	bool flushed = yonder_object_flush(object);

	yonder_gate_assert_shut(object);

	trace_yonder_lease(object->desc.info.name, YONDER_LEASE_NONE, "", 0, "", 0);
	WARN_ON_ONCE(yonder_object_call(object, set_lease, &all_keys, YONDER_LEASE_NONE));
	return flushed;
}

void yonder_lease_report(struct yonder_object *object)
{
	struct yonder_wire_activity activity = { .object = yonder_object_wire_id(object) };
	struct yonder_conn *conn;

	if (READ_ONCE(object->was_read)) {
		WRITE_ONCE(object->was_read, false);
		activity.flags |= cpu_to_le32(YONDER_WIRE_READING);
	}
	if (READ_ONCE(object->was_written)) {
		WRITE_ONCE(object->was_written, false);
		activity.flags |= cpu_to_le32(YONDER_WIRE_WRITING);
	}
	if (!activity.flags || object->desc.info.lease_policy == YONDER_LEASES_OFF)
		return;

	conn = yonder_home_conn(object);
	if (conn) {
		struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_ACTIVITY, &activity,
						   yonder_deadline_ms(REPORT_MS));

		rpc.flags = YONDER_RPC_NO_REPLY;
		yonder_request(conn, &rpc);
		yonder_conn_put(conn);
	}
}

/* Outside the gate: undo all that try_lock_exclusive() may have done. */
static void send_unlock(struct yonder_object *object)
{
	struct yonder_wire_id id = { .id = yonder_object_wire_id(object) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_UNLOCK_EXCLUSIVE, &id, yonder_io_deadline());
	struct yonder_conn *conn = object->locked_on;

	mutex_lock(&object->lock);
	if (object->state == YONDER_OBJECT_EXCLUSIVE)
		yonder_object_change_state(object, YONDER_OBJECT_QUIESCED, 0);
	mutex_unlock(&object->lock);

	rpc.flags = YONDER_RPC_HANG_UP;
	yonder_request(conn, &rpc);
	object->repair_epoch = 0;
	/* Pairs with the cmpxchg() in try_lock_exclusive(). */
	smp_store_release(&object->locked_on, NULL);
	yonder_conn_put(conn);
}

/* Inside the gate: whether nothing has been taken away since the home granted the lock. */
static bool lock_is_intact(struct yonder_object *object)
{
	unsigned long nr;
	void *known;

	xa_for_each(&object->segments, nr, known)
		if (!yonder_object_segment(object, nr)->link)
			return false;
	return object->state == YONDER_OBJECT_EXCLUSIVE &&
	       object->link == yonder_conn_link(object->locked_on);
}

static int enter_alone(struct yonder_object *object, u64 deadline)
{
	int err = yonder_object_shut_gate_killable(object, deadline);

	if (err)
		return err;
	yonder_object_change_state(object, YONDER_OBJECT_EXCLUSIVE, 0);
	yonder_object_open_gate(object);

	err = yonder_object_enter_exclusive(object, deadline);
	if (err || lock_is_intact(object))
		return err;
	yonder_object_leave(object);
	return -EAGAIN;
}

static int try_lock_exclusive(struct yonder_object *object, u64 deadline)
{
	struct yonder_wire_id id = { .id = yonder_object_wire_id(object) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_LOCK_EXCLUSIVE, &id, deadline);
	struct yonder_conn *conn = yonder_home_conn(object);
	int err;

	/* One task of this host at a time. */
	if (!conn || cmpxchg(&object->locked_on, NULL, conn)) {
		yonder_conn_put(conn);
		return -EAGAIN;
	}
	rpc.flags = YONDER_RPC_NO_ABANDON;
	err = yonder_request(conn, &rpc);
	if (yonder_should_retry(err) || err == -ENOENT)
		err = -EAGAIN;
	if (err == -EOWNERDEAD)
		err = yonder_home_barred(object);
	if (!err)
		err = yonder_segments_reach_all(object, deadline);
	if (!err)
		err = enter_alone(object, deadline);
	if (err)
		send_unlock(object);
	return err;
}

int yonder_object_lock_exclusive(struct yonder_object *object, u64 deadline)
{
	int err = yonder_object_retry(object, deadline, try_lock_exclusive(object, deadline));

	/* Wake the next task only now: an event after each attempt would wake this one. */
	if (err)
		yonder_event_signal();
	return err;
}

int yonder_object_unlock_exclusive(struct yonder_object *object)
{
	int err = yonder_link_valid(object->link) ? 0 : -ENOTCONN;

	yonder_object_leave(object);
	send_unlock(object);
	yonder_event_signal();
	return err;
}
