// SPDX-License-Identifier: GPL-2.0-only
/*
 * kernel/object/, around yonderd's own lease table. Segments are sized and
 * placed, and stashes refilled, by the real rules; but nothing is ever freed, and
 * there is no space for far values.
 */
#include <err.h>
#include <errno.h>
#include <linux/align.h>
#include <linux/minmax.h>
#include <stdlib.h>

#include "cluster/event.h"
#include "scale.h"

#define NODE_SIZE	(1U << NODE_SHIFT)
#define FIRST_SEGMENT	SZ_256K
#define GROWTH		4
#define WIDE_BYTES	(16ULL * SZ_1M)

static struct segment {
	u8 *bytes;
	u32 size;
	u32 used;
	u32 server;
} segments[SEGMENTS_MAX];

static u32 nr_segments;
static struct lease_table leases;
static LIST_HEAD(askers);

u64 home_messages;

static struct host *host_of(struct yonder_object *object)
{
	return container_of(object, struct host, object);
}

static void ask_home(void)
{
	thread_sleep_until(now + CONTROL_NS);
	home_messages++;
}

/* No task here sleeps on events. */
void yonder_event_signal(void)
{
}

/* Longer than any run. */
u64 yonder_io_deadline(void)
{
	return now + 30 * NSEC_PER_SEC;
}

/* The gate */

int yonder_object_enter(struct yonder_object *object, u64 deadline, struct yonder_link **home)
{
	while (object->shut)
		thread_wait(&object->changed);
	object->inside++;
	*home = &host_of(object)->links[0].face;
	return 0;
}

void yonder_object_leave(struct yonder_object *object)
{
	if (!--object->inside && object->shut)
		threads_wake(&object->changed);
}

bool yonder_object_shutting(struct yonder_object *object)
{
	return object->shut;
}

static void shut_gate(struct yonder_object *object)
{
	while (object->shut)
		thread_wait(&object->changed);
	object->shut = true;
	while (object->inside)
		thread_wait(&object->changed);
}

static void open_gate(struct yonder_object *object)
{
	object->shut = false;
	threads_wake(&object->changed);
}

/* Segments */

u8 *segment_bytes(u32 nr)
{
	return segments[nr].bytes;
}

u64 pool_bytes_used(void)
{
	u64 used = 0;

	for (u32 nr = 0; nr < nr_segments; nr++)
		used += segments[nr].used;
	return used;
}

void pool_fold(u32 nr)
{
	for (u32 i = 0; i < nr_segments; i++)
		segments[i].server %= nr;
	for (u32 i = nr; i < nr_servers; i++)
		servers[i % nr].held += servers[i].held;
	nr_servers = nr;
}

const struct yonder_segment *yonder_object_segment(struct yonder_object *object, u32 nr)
{
	return nr < object->nr_known ? &object->known[nr] : NULL;
}

int yonder_object_reach(struct yonder_object *object, u32 nr, u64 deadline)
{
	if (nr < object->nr_known)
		return 0;
	ask_home();
	shut_gate(object);
	for (; object->nr_known < nr_segments; object->nr_known++) {
		const struct segment *segment = &segments[object->nr_known];

		object->known[object->nr_known] = (struct yonder_segment){
			&host_of(object)->links[segment->server].face, object->nr_known,
			segment->size, YONDER_SPACE_NODES,
		};
	}
	open_gate(object);
	return nr < nr_segments ? 0 : -ENOENT;
}

static u32 next_due(void)
{
	u32 server = 0;

	for (u32 i = 0; i < nr_servers; i++)
		if (servers[i].held < servers[server].held)
			server = i;
	return server;
}

static struct segment *open_on(u32 server)
{
	for (u32 nr = 0; nr < nr_segments; nr++)
		if (segments[nr].server == server && segments[nr].used < segments[nr].size)
			return &segments[nr];
	return NULL;
}

static struct segment *grow(u32 server)
{
	u32 size;

	if (nr_segments == SEGMENTS_MAX)
		errx(3, "too many segments");
	size = clamp_t(u64, servers[server].held / GROWTH, FIRST_SEGMENT, YONDER_WIRE_SEGMENT_MAX);
	size = ALIGN(size, YONDER_WIRE_SEGMENT_ALIGN);
	segments[nr_segments++] = (struct segment){ zalloc(size), size, 0, server };
	servers[server].held += size;
	/* It is begun, and then committed. */
	home_messages += 2;
	return &segments[nr_segments - 1];
}

/* As refill_anywhere() in kernel/alloc/space.c chooses. */
static struct segment *segment_with_room(struct yonder_object *object)
{
	struct segment *segment = NULL;

	if (object->widening) {
		segment = open_on(next_due());
		object->widening = !segment;
		if (!segment)
			return grow(next_due());
	}
	for (u32 i = 0; !segment && i < nr_servers; i++)
		segment = open_on(object->turn++ % nr_servers);
	if (segment)
		return segment;
	object->widening = pool_bytes_used() >= WIDE_BYTES;
	return grow(next_due());
}

/* Free space */

bool yonder_alloc_take(struct yonder_alloc_cache *cache, struct yonder_extent *extent)
{
	struct yonder_object *object = (void *)cache;
	struct yonder_extent *stash = &object->stash;

	if (extent->space != YONDER_SPACE_NODES || !stash->len)
		return false;
	extent->segment = stash->segment;
	extent->offset = stash->offset;
	stash->offset += NODE_SIZE;
	stash->len -= NODE_SIZE;
	return true;
}

/* Only what was taken last can go back. */
void yonder_alloc_give(struct yonder_alloc_cache *cache, const struct yonder_extent *extent)
{
	struct yonder_object *object = (void *)cache;
	struct yonder_extent *stash = &object->stash;

	if (extent->segment == stash->segment && extent->offset + NODE_SIZE == stash->offset) {
		stash->offset -= NODE_SIZE;
		stash->len += NODE_SIZE;
	}
}

int yonder_alloc_refill(struct yonder_alloc_cache *cache, enum yonder_space space, u32 len,
			u32 count, u64 deadline)
{
	struct yonder_object *object = (void *)cache;
	struct yonder_extent run;
	struct segment *segment;

	if (space != YONDER_SPACE_NODES)
		return -ENOSPC;
	while (object->refilling)
		thread_wait(&object->changed);
	if (object->stash.len)
		return 0;

	segment = segment_with_room(object);
	run = (struct yonder_extent){
		segment - segments, segment->used, min_t(u32, SZ_1M, segment->size - segment->used)
	};
	segment->used += run.len;
	home_messages += !segment->server;

	object->refilling = true;
	yonder_object_reach(object, run.segment, deadline);
	object->stash = run;
	object->refilling = false;
	threads_wake(&object->changed);
	return 0;
}

/* Leases */

static void take_notice(struct thread *thread)
{
	struct yonder_object *object = &thread->host->object;

	thread_sleep_until(now + CONTROL_NS / 2);
	shut_gate(object);
	if (yonder_tree_set_lease(thread->host->tree, &object->notice, object->notice_mode))
		errx(3, "the tree cannot take a lease");
	open_gate(object);

	thread_sleep_until(now + CONTROL_NS / 2);
	home_messages++;
	lease_acked(&leases, object->holder, false);
	lease_poll(&leases, now);
	threads_wake(&askers);
}

static void notify(struct lease_holder *holder, enum yonder_wire_notice_op op,
		   const struct lease_range *range, enum yonder_lease_mode mode)
{
	struct yonder_object *object = holder->owner;

	object->notice = (struct yonder_range){
		object->bounds[0], object->bounds[1], range->from_len, range->to_len
	};
	if (range->from_len)
		memcpy(object->bounds[0], range->from, range->from_len);
	if (range->to_len)
		memcpy(object->bounds[1], range->to, range->to_len);
	object->notice_mode = mode;
	thread_start(host_of(object), 0, take_notice);
}

/* The home keeps a request that has to wait, and tries it again after each change. */
static bool waits(int error)
{
	lease_poll(&leases, now);
	if (error == -EAGAIN)
		thread_wait(&askers);
	else if (error)
		errx(3, "the home refuses a lease: %s", strerror(-error));
	return error;
}

int yonder_object_want_lease(struct yonder_object *object, const u8 *key, u32 key_len, bool before,
			     bool write, u64 deadline)
{
	ask_home();
	while (waits(lease_want(&leases, object->holder, key, key_len, before, write, now)))
		;
	return 0;
}

void host_take_lease(struct host *host, const struct lease_range *range)
{
	ask_home();
	while (waits(lease_take(&leases, host->object.holder, range, YONDER_LEASE_EXCLUSIVE, now)))
		;
}

/* A run ends long before the home would take anybody for idle. */
void yonder_object_touch(struct yonder_object *object, bool write)
{
}

void home_start(enum yonder_lease_policy policy)
{
	static const struct lease_times times = { 3 * NSEC_PER_SEC, 60 * NSEC_PER_SEC };
	static const struct lease_ops ops = { notify };

	lease_table_init(&leases, &ops, &times, policy);
	home_messages = 0;
}

struct host *host_connect(u32 nr, size_t cache_bytes)
{
	struct host *host = zalloc(sizeof(*host));

	host->nr = nr;
	host->object.turn = nr;
	host->index = (struct yonder_host){
		yonder_cache_create(cache_bytes), yonder_locks_create(), YONDER_USE_ALL,
		YONDER_OFFLOAD_NEVER,
	};
	host->object.holder = lease_join(&leases, &host->object, nr + 1, "scale", true);
	if (!host->index.cache || !host->index.locks || !host->object.holder)
		errx(3, "no memory for a host");
	INIT_LIST_HEAD(&host->object.changed);
	for (u32 i = 0; i < nr_servers; i++) {
		host->links[i] = (struct link){
			.face = {
				.id = (u64)(i + 1) << 32 | (nr + 1),
				.valid_until = U64_MAX,
				.nr_lanes = LANES,
				.lock_rkey = LOCK_RKEY,
				.lock_groups = LOCK_GROUPS,
				.redo_rkey = REDO_RKEY,
				.can_atomic = true,
			},
			.host = host,
			.server = &servers[i],
		};
	}
	home_messages++;
	return host;
}
