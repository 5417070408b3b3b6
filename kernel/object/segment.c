// SPDX-License-Identifier: GPL-2.0-only

#include <linux/slab.h>
#include <yonder/wire/dax.h>

#include "object/conn.h"
#include "object/home.h"

/* Added at any time, but changed or removed only with the gate shut. */
struct known_segment {
	struct yonder_segment segment;
	struct yonder_object_conn *oconn;
	u64 serial;
};

static noinline const struct yonder_segment *segment_load(struct yonder_object *object, u32 nr)
{
	struct known_segment *known = xa_load(&object->segments, nr);

	return known ? &known->segment : NULL;
}

const struct yonder_segment *yonder_object_segment(struct yonder_object *object, u32 nr)
{
	lockdep_assert(lockdep_is_held(&object->gate) || lockdep_is_held(&object->lock));

	if (nr >= ARRAY_SIZE(object->first_segments))
		return segment_load(object, nr);
	/* Pairs with segment_mirror(). */
	return smp_load_acquire(&object->first_segments[nr]);
}

/* Call whenever segment @nr has been added or removed. */
static void segment_mirror(struct yonder_object *object, u32 nr)
{
	if (nr < ARRAY_SIZE(object->first_segments))
		/* Pairs with yonder_object_segment(). */
		smp_store_release(&object->first_segments[nr], segment_load(object, nr));
}

struct yonder_conn *yonder_segment_conn(struct yonder_object *object, u32 nr, u64 *serial)
{
	struct known_segment *known = xa_load(&object->segments, nr);

	lockdep_assert_held(&object->lock);

	if (!known || !known->segment.link)
		return NULL;
	*serial = known->serial;
	return known->oconn->conn;
}

static int segment_add(struct yonder_object *object, const struct yonder_wire_segment *entry)
{
	struct known_segment *known;
	int err = -ENOMEM;

	if (xa_load(&object->segments, le32_to_cpu(entry->nr)))
		return 0;
	known = kzalloc(sizeof(*known), GFP_NOIO);
	if (!known)
		return err;
	known->segment.size = le32_to_cpu(entry->size);
	known->segment.space = le32_to_cpu(entry->space);
	known->serial = le64_to_cpu(entry->serial);
	known->oconn = yonder_object_conn_get(object, &entry->server);
	if (known->oconn)
		err = xa_insert(&object->segments, le32_to_cpu(entry->nr), known, GFP_NOIO);
	if (err)
		kfree(known);
	else
		WRITE_ONCE(known->oconn->bytes, known->oconn->bytes + known->segment.size);
	segment_mirror(object, le32_to_cpu(entry->nr));
	return err;
}

/*
 * Learn a page of the table from @first, all but a segment that is being moved.
 * Returns the next to ask for, or zero. Sets *@listed if @first itself is there.
 */
static int table_learn(struct yonder_object *object, u32 first, u64 deadline, bool *listed)
{
	struct yonder_wire_page page = { yonder_object_wire_id(object), cpu_to_le32(first) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_TABLE, &page, deadline);
	struct yonder_conn *conn = yonder_home_conn(object);
	struct yonder_wire_table *table;
	int count, i, next = 0, err;

	if (!conn)
		return -EAGAIN;
	table = yonder_rpc_page(&rpc);
	rpc.reply_min = sizeof(*table);
	err = table ? yonder_request(conn, &rpc) : -ENOMEM;
	count = err ? err : yonder_table_decode(table, rpc.reply_len, first);
	err = count < 0 ? count : mutex_lock_killable(&object->lock);
	if (!err) {
		if (object->home->conn != conn ||
		    le64_to_cpu(table->version) < object->table_version)
			err = -EAGAIN;
		for (i = 0; i < count && !err; i++) {
			next = le32_to_cpu(table->segments[i].nr) + 1;
			*listed |= next == first + 1;
			if (next != le32_to_cpu(table->paused))
				err = segment_add(object, &table->segments[i]);
		}
		mutex_unlock(&object->lock);
	}
	kfree(table);
	yonder_conn_put(conn);
	if (err == -ENOENT)
		return -EIDRM;
	if (yonder_should_retry(err))
		return -EAGAIN;
	return err ?: next;
}

static int segment_copy(struct yonder_object *object, u32 nr, struct known_segment *copy)
{
	struct known_segment *known;
	int err = 0;

	if (mutex_lock_killable(&object->lock))
		return -EINTR;
	known = xa_load(&object->segments, nr);
	if (known)
		*copy = *known;
	else
		err = object->link ? -ENOENT : -EAGAIN;
	if (known && known->segment.link && yonder_conn_failed(known->oconn->conn))
		copy->segment.link = NULL;
	mutex_unlock(&object->lock);
	return err;
}

static int segment_learn(struct yonder_object *object, u32 nr, u64 deadline,
			 struct known_segment *copy)
{
	int err = segment_copy(object, nr, copy);
	bool listed = false;

	if (err != -ENOENT || nr >= YONDER_WIRE_SEGMENTS_MAX)
		return err;
	err = table_learn(object, nr, deadline, &listed);
	if (err >= 0)
		err = segment_copy(object, nr, copy);
	return err == -ENOENT && listed ? -EAGAIN : err;
}

int yonder_segment_locate(struct yonder_object *object, u32 nr, u64 deadline,
			  const struct yonder_wire_server **server)
{
	struct known_segment copy;
	int err = segment_learn(object, nr, deadline, &copy);

	if (!err)
		*server = &copy.oconn->server;
	return err;
}

static void keys_install(struct yonder_object *object, struct yonder_object_conn *oconn,
			 const struct yonder_wire_key *key, u32 count)
{
	struct known_segment *known;

	for (; count; count--, key++) {
		known = xa_load(&object->segments, le32_to_cpu(key->nr));
		if (!known || known->oconn != oconn || known->serial != le64_to_cpu(key->serial) ||
		    known->segment.size > le32_to_cpu(key->size))
			continue;
		known->segment.addr = le64_to_cpu(key->addr);
		known->segment.rkey = le32_to_cpu(key->rkey);
		known->segment.link = yonder_conn_link(oconn->conn);
	}
}

/* Link the segments of @oconn from @first on, as many as one reply covers. */
static int keys_learn(struct yonder_object *object, struct yonder_object_conn *oconn,
		      struct yonder_conn *conn, u32 first, u64 answer_by, u64 deadline)
{
	struct yonder_wire_keys wanted = {
		.page.object = yonder_object_wire_id(object),
		.page.first = cpu_to_le32(first),
		.owner_epoch = cpu_to_le64(READ_ONCE(object->owner_epoch)),
	};
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_KEYS, &wanted, answer_by);
	struct yonder_wire_key *keys = yonder_rpc_page(&rpc);
	int err;

	if (!keys)
		return -ENOMEM;
	err = yonder_request(conn, &rpc);
	if (!err)
		err = yonder_object_shut_gate_killable(object, deadline);
	if (!err) {
		/* A server that the segments have left meanwhile may stop at any time. */
		if (object->link && oconn->bytes)
			err = yonder_object_conn_attach(object, oconn, conn);
		else
			err = -ENOTCONN;
		if (!err)
			keys_install(object, oconn, keys, rpc.reply_len / sizeof(*keys));
		yonder_object_open_gate(object);
	}
	kfree(keys);
	return err == -ENOENT ? 0 : err;
}

int yonder_segment_try_reach(struct yonder_object *object, u32 nr, u64 answer_by, u64 deadline)
{
	struct known_segment before, after;
	struct yonder_peer peer;
	int err;

	yonder_gate_assert_outside(object);

	answer_by = min(answer_by, deadline);
	err = segment_learn(object, nr, answer_by, &before);
	if (err || before.segment.link)
		return err;

	err = yonder_peer_find(&before.oconn->server, &peer);
	if (!err)
		err = keys_learn(object, before.oconn, peer.conn, nr, answer_by, deadline);
	if (!err)
		err = segment_copy(object, nr, &after);
	/* Missing means lost only if this host would have heard of its end. */
	if (!err && !after.segment.link)
		err = yonder_home_valid(object) && after.serial == before.serial &&
		      !yonder_conn_failed(peer.conn) ? -EIO : -EAGAIN;
	yonder_peer_put(&peer);

	if (yonder_should_retry(err) || err == -ENOENT)
		return -EAGAIN;
	return err;
}

int yonder_object_reach(struct yonder_object *object, u32 nr, u64 deadline)
{
	return yonder_object_retry(object, deadline,
				   yonder_segment_try_reach(object, nr, deadline, deadline));
}

int yonder_segments_reach_all(struct yonder_object *object, u64 deadline)
{
	unsigned long nr;
	int next = 0, err;
	bool listed = false;
	void *known;

	do {
		next = table_learn(object, next, deadline, &listed);
	} while (next > 0 && next < YONDER_WIRE_SEGMENTS_MAX);
	if (next < 0)
		return next;

	xa_for_each(&object->segments, nr, known) {
		err = yonder_object_reach(object, nr, deadline);
		if (err && err != -ENOENT)
			return err;
	}
	return 0;
}

void yonder_segment_forget(struct yonder_object *object, u32 nr, u64 version)
{
	struct known_segment *known;

	yonder_gate_assert_shut(object);

	object->table_version = max(object->table_version, version);
	yonder_object_call(object, segment_gone, nr);
	known = xa_erase(&object->segments, nr);
	segment_mirror(object, nr);
	if (known)
		WRITE_ONCE(known->oconn->bytes, known->oconn->bytes - known->segment.size);
	kfree(known);
	yonder_event_signal();
}

void yonder_segments_unlink(struct yonder_object *object, struct yonder_object_conn *oconn)
{
	struct known_segment *known;
	unsigned long nr;

	yonder_gate_assert_shut(object);

	xa_for_each(&object->segments, nr, known) {
		if (known->oconn == oconn) {
			known->segment.link = NULL;
			yonder_object_call(object, segment_gone, nr);
		}
	}
}

void yonder_segments_clear(struct yonder_object *object)
{
	unsigned long nr;
	void *known;

	xa_for_each(&object->segments, nr, known)
		yonder_segment_forget(object, nr, 0);
	object->table_version = 0;
}
