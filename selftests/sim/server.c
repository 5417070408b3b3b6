// SPDX-License-Identifier: GPL-2.0-only
/* Lock tables, redo slots and fencing. */
#include "server.h"

#include <stdlib.h>

#include "core/fence.h"

struct server {
	u64 *locks;
	u32 lock_rkey;
	u64 last_id;
};

struct fencing {
	struct fence fence;
	struct link *link;
};

static struct server servers[SERVERS_MAX];
static LIST_HEAD(fence_waiters);

static u32 lock_words(void)
{
	return config.lock_groups * YONDER_LOCK_GROUP_WORDS;
}

void servers_create(void)
{
	for (u32 i = 0; i < config.servers; i++) {
		struct server *server = &servers[i];

		*server = (struct server){ must_alloc(lock_words(), sizeof(u64)) };
		server->lock_rkey = memory_register(i, server->locks, lock_words() * sizeof(u64),
						    "locks");
	}
	segments_create();
	home_create();
}

void servers_destroy(void)
{
	home_destroy();
	links_destroy();
	server_threads_destroy();
	segments_destroy();
	for (u32 i = 0; i < config.servers; i++)
		free(servers[i].locks);
}

void servers_assert_unlocked(void)
{
	for (u32 i = 0; i < config.servers; i++)
		for (u32 word = 0; word < lock_words(); word++)
			if (servers[i].locks[word])
				fail("lock %u of s%u is still held", word, i);
}

/* Ids repeat from server to server, as they may. */
struct link *server_accept(struct host *host, u32 server)
{
	struct link *link = link_create(host, server, ++servers[server].last_id);
	u32 redo_bytes = config.lanes * YONDER_REDO_SLOT;

	link->redo = must_alloc(redo_bytes, 1);
	link->face.redo_rkey = memory_register(server, link->redo, redo_bytes, "redo");
	link->face.lock_rkey = servers[server].lock_rkey;
	link->face.lock_groups = config.lock_groups;
	link->face.can_call = !one_in(8);
	return link;
}

static struct link *link_in(struct fence *fence)
{
	return container_of(fence, struct fencing, fence)->link;
}

static void disconnect(struct fence *fence)
{
	link_sever(link_in(fence));
	server_await_calls(link_in(fence));
	fiber_sleep(any_delay());
}

static void *locate(struct fence *fence, u64 object, u32 nr, u32 offset, u32 len)
{
	fiber_sleep(any_delay());
	trace("replays seg%u+%#x %u", nr, offset, len);
	if (object != OBJECT_ID || nr >= SEGMENTS_MAX || !segments[nr].bytes ||
	    segments[nr].server != link_in(fence)->server || (u64)offset + len > segments[nr].size)
		fail("a whole redo record names memory that this server does not have");
	return segments[nr].bytes + offset;
}

static int read_locks(struct fence *fence, u32 first, u32 count, u64 *words)
{
	fiber_sleep(any_delay());
	memcpy(words, servers[link_in(fence)->server].locks + first, count * sizeof(u64));
	return 0;
}

static int free_lock(struct fence *fence, u32 word)
{
	u64 *lock = &servers[link_in(fence)->server].locks[word];
	bool held = *lock == fence->connection;

	trace("frees locks[%u]", word);
	if (held)
		*lock = 0;
	fiber_sleep(any_delay());
	return held;
}

static const struct fence_ops fence_ops = { disconnect, locate, read_locks, free_lock };

static void fence_main(void *arg)
{
	struct link *link = arg;
	struct fencing fencing = {
		{ &fence_ops, link->id, link->redo, config.lanes, lock_words() }, link,
	};

	if (fence_connection(&fencing.fence))
		fail("fencing failed");
	tally.replays += fencing.fence.replays;
	tally.locks_freed += fencing.fence.locks_freed;
	home_lost(link);
	link_fenced(link);
	fibers_wake(&fence_waiters);
}

void server_drop(struct link *link, const char *why)
{
	if (link->dropped)
		return;
	trace("s%u drops #%llx of h%u: %s", link->server, link->id, link->host->nr, why);
	link->dropped = true;
	fiber_start(fence_main, link, "s%u/#%llx", link->server, link->id);
}

void server_fence(struct link *link, const char *why)
{
	server_drop(link, why);
	while (!link->fenced)
		fiber_wait(&fence_waiters, NEVER);
}
