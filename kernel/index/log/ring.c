// SPDX-License-Identifier: GPL-2.0-only
/* A write log's ring: its memory, here and in the pool, and the requests about it to the home. */
#include <linux/log2.h>
#include <linux/math64.h>
#include <linux/mm.h>
#include <linux/random.h>
#include <linux/slab.h>
#include <yonder/wire/log.h>

#include "alloc/placement.h"
#include "index/engine/io.h"
#include "index/log/private.h"
#include "object/home.h"

/* The parts of the home's free memory that each half of the ring, and its reserve, may be. */
#define HALF_SHARE	64
#define RESERVE_SHARE	4

/* Opening is worth no long wait. */
#define REACH_MS	2000

/*
 * An unanswered request ends the connection, and with that the log, so no outcome stays unknown.
 * It is sent even if heartbeats are late: a claim that is not given up would bar every host.
 */
static int home_request(struct yonder_log *log, struct yonder_rpc *rpc)
{
	struct yonder_conn *conn = yonder_home_any_conn(log->object);
	int err;

	if (!conn)
		return -ENOTCONN;
	rpc->flags = YONDER_RPC_HANG_UP;
	err = yonder_request(conn, rpc);
	yonder_conn_put(conn);
	return err;
}

int yonder_ring_request(struct yonder_log *log, u32 op)
{
	struct yonder_wire_id id = { .id = yonder_object_wire_id(log->object) };
	struct yonder_rpc rpc = YONDER_RPC(op, &id, 0);

	return home_request(log, &rpc);
}

int yonder_ring_trim(struct yonder_log *log, u64 tail)
{
	struct yonder_wire_log_trim trim = {
		.object = yonder_object_wire_id(log->object),
		.tail = cpu_to_le64(tail),
	};
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_LOG_TRIM, &trim, 0);

	return home_request(log, &rpc);
}

/* A key may split a leaf. An eighth is left for the parents, and there are two generations. */
u32 yonder_ring_keys(const struct yonder_log *log)
{
	u64 nodes = le64_to_cpu(log->ring.reserve) >> log->tree->fmt.node_shift;

	return min_t(u64, (nodes - nodes / 8) / 2,
		     yonder_generation_capacity(le32_to_cpu(log->ring.half)));
}

void yonder_ring_release(struct yonder_log *log)
{
	yonder_generation_release(&log->generations[0]);
	yonder_generation_release(&log->generations[1]);
	yonder_appliers_release(log);
	yonder_arena_destroy(log->arena);
	kvfree(log->writes);
	log->arena = NULL;
	log->writes = NULL;
	log->nr_writes = 0;
	log->next = 0;
}

/* Get this host's memory for log->ring, and make both generations empty. */
static int ring_prepare(struct yonder_log *log, u32 max_keys)
{
	u64 tail = le64_to_cpu(log->ring.tail);
	u32 half = le32_to_cpu(log->ring.half);

	log->arena = yonder_arena_create(2 * half);
	log->part = log->tree->host->log_threshold;
	log->writes = kvmalloc_array(YONDER_LOG_APPLIERS * log->part, sizeof(*log->writes),
				     GFP_KERNEL);
	if (!log->arena || !log->writes || yonder_appliers_add(log))
		return -ENOMEM;

	for (u32 i = 0; i < 2; i++) {
		u32 side = (tail + i) % 2;
		struct yonder_generation *gen = &log->generations[side];

		if (yonder_generation_init(gen, log->arena->base + side * half, half))
			return -ENOMEM;
		yonder_generation_reset(gen, le64_to_cpu(log->ring.incarnation), tail + i,
					max_keys);
	}
	return 0;
}

/* Fit the ring to the home's free memory. -ENOSPC if it would be too small to pay. */
static int ring_plan(struct yonder_log *log)
{
	struct yonder_rpc rpc = { .op = YONDER_REQ_STATUS };
	struct yonder_tree *tree = log->tree;
	struct yonder_wire_status status;
	u64 room, half, reserve;
	int err;

	yonder_rpc_expect(&rpc, &status, sizeof(status));
	err = home_request(log, &rpc);
	if (err)
		return err;

	room = yonder_placement_room(&status);
	half = min_t(u64, room / HALF_SHARE, YONDER_LOG_HALF_MAX);
	if (half < tree->fmt.node_size)
		return -ENOSPC;
	half = rounddown_pow_of_two(half);
	reserve = min(room / RESERVE_SHARE,
		      3ULL * yonder_generation_capacity(half) << tree->fmt.node_shift);
	log->ring = (struct yonder_ring){
		.incarnation = cpu_to_le64(get_random_u64() | 1),
		.tail = cpu_to_le64(log->tail),
		.reserve = cpu_to_le64(ALIGN(reserve, YONDER_WIRE_SEGMENT_ALIGN)),
		.half = cpu_to_le32(half),
	};
	return yonder_ring_keys(log) > tree->host->log_threshold / 4 ? 0 : -ENOSPC;
}

/* A leaf may come to lie on any member, and cannot be written on one that has no locks to offer. */
static int ring_check_members(void)
{
	struct yonder_members *members = yonder_members_get();
	struct yonder_peer *peer;
	int err = 0;

	if (!members)
		return -ENOMEM;
	yonder_for_each_peer(peer, members)
		if (peer->conn && !yonder_conn_link(peer->conn)->can_atomic)
			err = -EOPNOTSUPP;
	yonder_members_put(members);
	return err;
}

/* Allocate the ring, and have the home record it. */
static int ring_record(struct yonder_log *log)
{
	struct yonder_wire_log_open open = { .object = yonder_object_wire_id(log->object) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_LOG_OPEN, &open, 0);
	struct yonder_extent extent = yonder_ring_extent(&log->ring);
	struct yonder_alloc_cache *alloc = log->tree->alloc;
	u64 epoch = yonder_alloc_epoch(alloc);
	int err;

	err = yonder_alloc_at_home(alloc, &extent, epoch);
	if (err)
		return err;
	log->ring.segment = cpu_to_le32(extent.segment);
	log->ring.offset = cpu_to_le32(extent.offset);

	open.epoch = cpu_to_le64(epoch);
	open.ring = log->ring;
	err = home_request(log, &rpc);
	if (err && err != -ECOMM)
		yonder_alloc_discard(alloc, &extent, epoch);
	return err;
}

/* Go to @state, unless this host has lacked some key at any time since it had @losses. */
static bool ring_start(struct yonder_log *log, u32 losses, enum yonder_log_state state)
{
	bool started = false;

	yonder_object_shut_gate(log->object);
	if (log->whole && log->losses == losses) {
		log->active = &log->generations[le64_to_cpu(log->ring.tail) % 2];
		log->frozen = NULL;
		log->full = false;
		log->due = false;
		log->spending = false;
		started = yonder_log_change_state(log, state);
	}
	yonder_object_open_gate(log->object);
	return started;
}

void yonder_ring_open(struct yonder_log *log)
{
	u32 losses = READ_ONCE(log->losses);
	int err;

	/* A put is not to be acknowledged if its leaf is known to be out of reach. */
	log->resets = READ_ONCE(log->tree->resets);
	err = ring_check_members();
	if (!err)
		err = ring_plan(log);
	if (!err)
		err = yonder_segments_reach_all(log->object, yonder_deadline_ms(REACH_MS));
	if (!err)
		err = ring_prepare(log, min(log->key_limit, yonder_ring_keys(log)));
	if (err)
		goto release;

	if (!READ_ONCE(log->whole) || !yonder_log_change_state(log, YONDER_LOG_OPENING))
		goto release;
	err = ring_record(log);
	if (!err && ring_start(log, losses, YONDER_LOG_OPEN))
		return;
	/* If this fails, the ring is an orphan with nothing in it. */
	if (!err)
		yonder_ring_close(log);
	yonder_log_change_state(log, YONDER_LOG_CLOSED);
release:
	yonder_ring_release(log);
}

int yonder_ring_close(struct yonder_log *log)
{
	struct yonder_extent extent = yonder_ring_extent(&log->ring);
	u64 epoch = yonder_alloc_epoch(log->tree->alloc);
	int err = yonder_ring_request(log, YONDER_REQ_LOG_CLOSE);

	if (err)
		return err;
	yonder_alloc_discard(log->tree->alloc, &extent, epoch);
	yonder_alloc_note_free();
	return 0;
}

int yonder_ring_claim(struct yonder_log *log)
{
	struct yonder_wire_id id = { .id = yonder_object_wire_id(log->object) };
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_LOG_CLAIM, &id, 0);
	u32 losses = READ_ONCE(log->losses);
	int err;

	yonder_rpc_expect(&rpc, &log->ring, sizeof(log->ring));
	err = home_request(log, &rpc);
	if (err || !log->ring.incarnation)
		return err;
	/* The notices that granted the keys may have counted as losses. Then it asks again. */
	return ring_start(log, losses, YONDER_LOG_REPLAYING) ? 0 : -EAGAIN;
}

static int ring_fetch(struct yonder_log *log, struct yonder_extent extent)
{
	struct yonder_verb read = { .op = YONDER_VERB_READ, .buf = log->arena->base };
	struct yonder_chain chain = { .arena = log->arena, .first = &read };
	u64 deadline = yonder_deadline_ms(REACH_MS);
	struct yonder_target target;
	struct yonder_link *home;
	int err;

	err = yonder_object_reach(log->object, extent.segment, deadline);
	if (err)
		return err == -ENOENT ? -EUCLEAN : err;
	err = yonder_object_enter(log->object, deadline, &home);
	if (err)
		return err;

	err = yonder_locate(log->tree, extent, &target);
	if (READ_ONCE(log->state) != YONDER_LOG_REPLAYING)
		err = -ESTALE;
	if (!err) {
		read.raddr = target.addr;
		read.rkey = target.rkey;
		read.len = extent.len;
		chain.link = target.link;
		chain.lane = yonder_write_lane(&target);
		err = yonder_chains_run(&chain, 1, NULL);
	}
	yonder_object_leave(log->object);
	return err;
}

int yonder_ring_read(struct yonder_log *log)
{
	u32 half = le32_to_cpu(log->ring.half);
	int err;

	if (half < log->tree->fmt.node_size || half > YONDER_LOG_HALF_MAX)
		return -EUCLEAN;
	err = ring_prepare(log, yonder_generation_capacity(half));
	if (!err)
		err = ring_fetch(log, yonder_ring_extent(&log->ring));
	for (u32 side = 0; side < 2 && !err; side++)
		if (!yonder_generation_parse(&log->generations[side], &log->tree->fmt))
			err = -EUCLEAN;
	return err;
}
