// SPDX-License-Identifier: GPL-2.0-only

#include <linux/slab.h>

#include "base/deadline.h"
#include "object/home.h"
#include "object/lease.h"
#include "object/segment.h"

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

int yonder_lease_set(struct yonder_object *object, const struct yonder_range *range, u32 mode,
		     char *why)
{
	u32 keys_len = range->from_len + range->to_len;
	struct yonder_wire_lease *lease = kmalloc(sizeof(*lease) + keys_len, GFP_KERNEL);
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_LEASE, lease, yonder_io_deadline());
	u8 *keys;
	int err;

	if (!lease)
		return -ENOMEM;
	lease->object = yonder_object_wire_id(object);
	lease->range.from_len = cpu_to_le16(range->from_len);
	lease->range.to_len = cpu_to_le16(range->to_len);
	lease->range.mode = cpu_to_le32(mode);
	keys = (u8 *)lease + sizeof(*lease);
	memcpy(keys, range->from, range->from_len);
	memcpy(keys + range->from_len, range->to, range->to_len);
	rpc.request_len += keys_len;
	rpc.why = why;
	err = yonder_home_call(object, &rpc);
	kfree(lease);
	if (err)
		return yonder_home_explain(object, err, why);

	if (mode != YONDER_LEASE_NONE || !keys_len)
		assign_bit(YONDER_OBJECT_STICKY, &object->flags, mode != YONDER_LEASE_NONE);
	return 0;
}

void yonder_object_touch(struct yonder_object *object, bool write)
{
	int bit = write ? YONDER_OBJECT_WRITING : YONDER_OBJECT_READING;

	if (unlikely(!test_bit(bit, &object->flags)))
		set_bit(bit, &object->flags);
}

void yonder_lease_report(struct yonder_object *object)
{
	struct yonder_wire_activity activity = { .object = yonder_object_wire_id(object) };
	struct yonder_conn *conn;

	if (test_and_clear_bit(YONDER_OBJECT_READING, &object->flags))
		activity.flags |= cpu_to_le32(YONDER_WIRE_READING);
	if (test_and_clear_bit(YONDER_OBJECT_WRITING, &object->flags))
		activity.flags |= cpu_to_le32(YONDER_WIRE_WRITING);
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

static void seizure_end(struct yonder_object *object)
{
	struct yonder_wire_id id = { .id = yonder_object_wire_id(object) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_UNLOCK_EXCLUSIVE, &id, yonder_io_deadline());

	rpc.flags = YONDER_RPC_HANG_UP;
	yonder_request(object->seizure, &rpc);
	yonder_conn_put(object->seizure);
	object->seizure = NULL;
	object->repairing = false;
	clear_bit(YONDER_OBJECT_BARRED, &object->flags);
	wake_up_all(&object->gate.opened);
}

/* Inside the gate: whether nothing has been taken away since the seizure began. */
static bool seizure_intact(struct yonder_object *object)
{
	unsigned long nr;
	void *known;

	xa_for_each(&object->segments, nr, known)
		if (!yonder_object_segment(object, nr)->link)
			return false;
	return object->link == yonder_conn_link(object->seizure);
}

static int seizure_enter(struct yonder_object *object, u64 deadline)
{
	int err;

	set_bit(YONDER_OBJECT_BARRED, &object->flags);
	err = yonder_gate_shut_killable(&object->gate, deadline);
	if (err)
		return err;
	yonder_gate_open(&object->gate);

	err = yonder_object_enter_barred(object, deadline);
	if (err || seizure_intact(object))
		return err;
	yonder_object_leave(object);
	return -EAGAIN;
}

static int seize_once(struct yonder_object *object, u64 deadline)
{
	struct yonder_wire_id id = { .id = yonder_object_wire_id(object) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_LOCK_EXCLUSIVE, &id, deadline);
	struct yonder_conn *conn = yonder_home_wait(object, deadline);
	int err;

	if (IS_ERR(conn))
		return PTR_ERR(conn);
	object->seizure = conn;
	rpc.flags = YONDER_RPC_NO_ABANDON;
	err = yonder_request(conn, &rpc);
	if (yonder_should_retry(err) || err == -ENOENT)
		err = -EAGAIN;
	if (!err)
		err = yonder_segments_reach_all(object, deadline);
	if (!err)
		err = seizure_enter(object, deadline);
	if (err)
		seizure_end(object);
	return err;
}

int yonder_object_lock_exclusive(struct yonder_object *object, u64 deadline)
{
	int err;

	while (test_and_set_bit_lock(YONDER_OBJECT_SEIZING, &object->flags)) {
		err = yonder_object_nap(object, deadline);
		if (err)
			return err;
	}
	while ((err = seize_once(object, deadline)) == -EAGAIN) {
		err = yonder_object_nap(object, deadline);
		if (err)
			break;
	}
	if (err)
		clear_bit_unlock(YONDER_OBJECT_SEIZING, &object->flags);
	return err;
}

int yonder_object_unlock_exclusive(struct yonder_object *object)
{
	int err = yonder_link_valid(object->link) ? 0 : -ENOTCONN;

	yonder_object_leave(object);
	seizure_end(object);
	clear_bit_unlock(YONDER_OBJECT_SEIZING, &object->flags);
	return err;
}
