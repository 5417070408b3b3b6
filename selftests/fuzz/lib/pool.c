// SPDX-License-Identifier: GPL-2.0-only
/* kernel/object/ and kernel/fabric/verb.h, over plain memory. */
#include <linux/bitmap.h>
#include <linux/err.h>
#include <linux/limits.h>
#include <yonder/redo.h>

#include "cluster/event.h"
#include "format/node.h"
#include "offload/serve_lock.h"
#include "pool.h"

#define LOCK_GROUPS	8
#define STASH_MAX	64

enum { LOCKS = SEGMENTS, REDO, KEYS };

struct yonder_object pool;

static struct yonder_link connection = {
	.id = 1,
	.nr_lanes = 1,
	.lock_rkey = LOCKS,
	.lock_groups = LOCK_GROUPS,
	.redo_rkey = REDO,
	.can_call = true,
	.can_atomic = true,
};

static const struct yonder_segment segments[KEYS] = {
	[NODES] = { &connection, NODES, SZ_128K, YONDER_SPACE_NODES },
	[VALUES] = { &connection, VALUES, 2 * SZ_1M, YONDER_SPACE_VALUES },
	[LOCKS] = { .size = sizeof(u64) * LOCK_GROUPS * YONDER_LOCK_GROUP_WORDS },
	[REDO] = { .size = YONDER_REDO_SLOT },
};

static struct window {
	u8 *bytes;
	u8 *saved;
	u32 saved_used;
	u32 touched;		/* nothing above this differs from @saved */
} windows[KEYS];

static struct yonder_lock_table *served_locks;
static struct yonder_call_handler *handler;
static u32 node_size;

/* Like the real one, it hands out again whatever it was given. */
static struct yonder_extent stash[STASH_MAX];
static u32 stashed;

bool pool_free_locks(void)
{
	bool held = memchr_inv(windows[LOCKS].bytes, 0, segments[LOCKS].size);

	memset(windows[LOCKS].bytes, 0, segments[LOCKS].size);
	for (u32 nr = 0; nr < LOCK_GROUPS * YONDER_LOCK_GROUP_WORDS; nr++)
		held |= yonder_lock_table_free(served_locks, nr, connection.id) ||
			yonder_lock_table_free(served_locks, nr, YONDER_HELD_BRIEFLY);
	return held;
}

void pool_serve_locks(bool served)
{
	connection.served_locks = served;
}

u32 pool_call(const void *request, u32 len, void *reply, u32 room)
{
	struct yonder_served_call call = { connection.id, request, len, reply, room };

	return yonder_serve(handler, &call);
}

static const struct yonder_serve_ops serve_ops;

void pool_restore(void)
{
	for (u32 key = 0; key < KEYS; key++) {
		struct window *window = &windows[key];

		if (!window->bytes) {
			window->bytes = calloc(1, segments[key].size + 1);
			window->saved = calloc(1, segments[key].size + 1);
		}
		memcpy(window->bytes, window->saved, max(window->touched, window->saved_used));
		window->touched = 0;
		if (key < SEGMENTS) {
			pool.memory[key] = window->bytes;
			pool.used[key] = window->saved_used;
		}
	}
	yonder_call_handler_destroy(handler);
	yonder_lock_table_destroy(served_locks);
	served_locks = yonder_lock_table_create(LOCK_GROUPS, YONDER_TICKET_MS * NSEC_PER_MSEC);
	handler = yonder_call_handler_create(&serve_ops, NULL, served_locks);
	connection.served_locks = false;
	connection.valid_until = U64_MAX;
	stashed = 0;
	pool.lease = YONDER_LEASE_SHARED;
	pool.meddle = NULL;
	machine = (struct machine){ .now = 1 };
}

void pool_save(void)
{
	for (u32 key = 0; key < SEGMENTS; key++) {
		memcpy(windows[key].saved, windows[key].bytes, pool.used[key]);
		windows[key].saved_used = pool.used[key];
	}
}

bool pool_is_unlocked(void)
{
	return !pool_free_locks() || !connection.valid_until;
}

static u8 *reach(u32 key, u64 offset, u32 len)
{
	if (key >= KEYS || offset > SZ_1G || offset + len > segments[key].size)
		return NULL;
	windows[key].touched = max_t(u32, windows[key].touched, offset + len);
	return windows[key].bytes + offset;
}

static bool read_nodes(void *unused, u64 addr, u32 len, void *buf)
{
	const u8 *bytes = reach(NODES, addr, len);

	if (bytes)
		memcpy(buf, bytes, len);
	return bytes;
}

static bool write_nodes(void *unused, u64 addr, u32 len, const void *buf)
{
	u8 *bytes = reach(NODES, addr, len);

	expect(bytes);
	memcpy(bytes, buf, len);
	return true;
}

static const struct yonder_serve_ops serve_ops = { read_nodes, write_nodes };

struct yonder_arena *yonder_arena_create(size_t size)
{
	struct yonder_arena *arena = malloc(sizeof(*arena));

	*arena = (struct yonder_arena){ .size = size };
	expect(!posix_memalign(&arena->base, SZ_4K, size));
	memset(arena->base, 0, size);
	return arena;
}

void yonder_arena_destroy(struct yonder_arena *arena)
{
	free(arena->base);
	free(arena);
}

u32 yonder_link_lane(const struct yonder_link *link)
{
	return 0;
}

bool yonder_lane_unflushed(struct yonder_link *link, u32 lane)
{
	return false;
}

void yonder_link_fail(struct yonder_link *link, const char *why)
{
	link->valid_until = 0;
}

void yonder_waiter_init(struct yonder_waiter *waiter)
{
	INIT_LIST_HEAD(&waiter->posted);
}

void yonder_waiter_kick(struct yonder_waiter *waiter)
{
}

void yonder_chain_post(struct yonder_chain *chain)
{
	list_add_tail(&chain->waiter_node, &chain->waiter->posted);
}

static void run_verb(struct yonder_verb *verb, const struct yonder_arena *arena)
{
	u8 *remote = reach(verb->rkey, verb->raddr, verb->len);

	expect(verb->buf >= arena->base && verb->buf + verb->len <= arena->base + arena->size);
	if (verb->op == YONDER_VERB_CALL) {
		u8 request[YONDER_CALL_MAX];

		memcpy(request, verb->buf, verb->len);
		verb->reply_len = pool_call(request, verb->len, verb->reply, verb->reply_len);
		return;
	}

	expect(remote);
	if (verb->op == YONDER_VERB_WRITE)
		memcpy(remote, verb->buf, verb->len);
	else
		memcpy(verb->buf, remote, verb->len);
	if (verb->op == YONDER_VERB_CAS && *(u64 *)remote == verb->compare)
		*(u64 *)remote = verb->swap;
}

int yonder_wait(struct yonder_waiter *waiter, u64 until, struct list_head *done)
{
	struct yonder_chain *chain, *next;

	expect(!list_empty(&waiter->posted) || until != U64_MAX);
	machine.now = list_empty(&waiter->posted) ? until : machine.now + ROUND_TRIP_NS;
	list_for_each_entry_safe(chain, next, &waiter->posted, waiter_node) {
		chain->status = connection.valid_until ? 0 : -ENOTCONN;
		for (struct yonder_verb *verb = chain->first; verb && !chain->status;
		     verb = verb->next) {
			run_verb(verb, chain->arena);
			if (pool.meddle)
				pool.meddle(verb);
		}
		list_move_tail(&chain->waiter_node, done);
	}
	return 0;
}

/* No task here sleeps on events. */
void yonder_event_signal(void)
{
}

u64 yonder_io_deadline(void)
{
	return machine.now + IO_TIMEOUT_NS;
}

int yonder_object_enter(struct yonder_object *object, u64 deadline, struct yonder_link **home)
{
	if (connection.valid_until <= machine.now) {
		pool_free_locks();
		yonder_tree_set_lease(pool.tree, &(struct yonder_range){}, YONDER_LEASE_NONE);
		yonder_tree_reset(pool.tree);
		connection.valid_until = U64_MAX;
	}
	*home = &connection;
	return 0;
}

void yonder_object_leave(struct yonder_object *object)
{
}

bool yonder_object_shutting(struct yonder_object *object)
{
	return !connection.valid_until;
}

const struct yonder_segment *yonder_object_segment(struct yonder_object *object, u32 nr)
{
	return nr < SEGMENTS && segments[nr].size ? &segments[nr] : NULL;
}

int yonder_object_reach(struct yonder_object *object, u32 nr, u64 deadline)
{
	machine.now += ROUND_TRIP_NS;
	return yonder_object_segment(object, nr) ? 0 : -ENOENT;
}

int yonder_object_want_lease(struct yonder_object *object, const u8 *key, u32 key_len,
			     bool before, bool write, u64 deadline)
{
	if (write && pool.lease == YONDER_LEASE_READ)
		pool.lease = YONDER_LEASE_EXCLUSIVE;
	machine.now += ROUND_TRIP_NS;
	return yonder_tree_set_lease(pool.tree, &(struct yonder_range){}, pool.lease);
}

void yonder_object_touch(struct yonder_object *object, bool write)
{
}

bool yonder_alloc_take(struct yonder_alloc_cache *cache, struct yonder_extent *extent)
{
	for (u32 i = stashed; i--;) {
		if (stash[i].space == extent->space && stash[i].len == extent->len) {
			*extent = stash[i];
			stash[i] = stash[--stashed];
			return true;
		}
	}
	return false;
}

void yonder_alloc_give(struct yonder_alloc_cache *cache, const struct yonder_extent *extent)
{
	struct yonder_object *object = (void *)cache;

	if (stashed < STASH_MAX && yonder_object_segment(object, extent->segment))
		stash[stashed++] = *extent;
}

int yonder_alloc_refill(struct yonder_alloc_cache *cache, enum yonder_space space, u32 len,
			u32 count, u64 deadline)
{
	u32 nr = space == YONDER_SPACE_NODES ? NODES : VALUES, got;

	machine.now += ROUND_TRIP_NS;
	if (nr == NODES)
		node_size = len;
	for (got = 0; got < min(count, 8U) && reach(nr, pool.used[nr], len); got++) {
		stashed = min(stashed, STASH_MAX - 1U);
		stash[stashed++] = (struct yonder_extent){ nr, pool.used[nr], len, space };
		pool.used[nr] += len;
	}
	return got ? 0 : -ENOSPC;
}

int yonder_object_lock_exclusive(struct yonder_object *object, u64 deadline)
{
	struct yonder_link *home;

	stashed = 0;
	return yonder_object_enter(object, deadline, &home);
}

int yonder_object_unlock_exclusive(struct yonder_object *object)
{
	yonder_tree_set_lease(pool.tree, &(struct yonder_range){}, YONDER_LEASE_NONE);
	return 0;
}

int yonder_alloc_read_bitmap(struct yonder_object *object, u32 nr, unsigned long *map, u32 bits)
{
	memset(map, 0, bits / 8);
	bitmap_set(map, 0, pool.used[nr] / (nr == NODES ? node_size : YONDER_VALUE_UNIT));
	return 0;
}

int yonder_alloc_reclaim(struct yonder_object *object, const struct yonder_extent *extents,
			 u32 count)
{
	for (u32 i = 0; i < count; i++)
		expect(extents[i].offset + extents[i].len <= pool.used[extents[i].segment]);
	return 0;
}
