// SPDX-License-Identifier: GPL-2.0-only
/* Lock tables, redo slots and fencing. */
#include "server.h"

#include <stdlib.h>

#include "fence.h"

struct server {
	struct yonder_lock_table *served;	/* or NULL, and then the NIC has these: */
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

		*server = (struct server){};
		if (config.served & BIT(i)) {
			server->served = yonder_lock_table_create(config.lock_groups,
								  config.term / one_of(2, 20, 200));
			continue;
		}
		server->locks = must_alloc(lock_words(), sizeof(u64));
		server->lock_rkey = memory_register(i, server->locks, 0, lock_words() * sizeof(u64),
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
	for (u32 i = 0; i < config.servers; i++) {
		yonder_lock_table_destroy(servers[i].served);
		free(servers[i].locks);
	}
}

struct yonder_lock_table *server_lock_table(u32 server)
{
	return servers[server].served;
}

static void copy_words(const struct server *server, u32 first, u32 count, u64 *words)
{
	if (server->served)
		yonder_lock_table_read(server->served, first, count, words);
	else
		memcpy(words, server->locks + first, count * sizeof(u64));
}

void servers_assert_unlocked(void)
{
	u64 holder;

	for (u32 i = 0; i < config.servers; i++) {
		for (u32 word = 0; word < lock_words(); word++) {
			copy_words(&servers[i], word, 1, &holder);
			if (holder)
				fail("lock %u of s%u is still held", word, i);
		}
	}
}

/* Ids repeat from server to server, as they may. */
struct link *server_accept(struct host *host, u32 server)
{
	struct link *link = link_create(host, server, ++servers[server].last_id);
	u32 redo_bytes = config.lanes * YONDER_REDO_SLOT;

	link->redo = must_alloc(redo_bytes, 1);
	link->face.redo_rkey = memory_register(server, link->redo, 0, redo_bytes, "redo");
	link->face.lock_rkey = servers[server].lock_rkey;
	link->face.lock_groups = config.lock_groups;
	link->face.served_locks = servers[server].served;
	link->face.can_call = link->face.served_locks || !one_in(8);
	link->face.can_atomic = true;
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
	copy_words(&servers[link_in(fence)->server], first, count, words);
	return 0;
}

static int free_lock(struct fence *fence, u32 word)
{
	struct server *server = &servers[link_in(fence)->server];
	bool held;

	trace("frees locks[%u]", word);
	if (server->served) {
		held = yonder_lock_table_free(server->served, word, fence->connection);
		tally.served_locks_freed += held;
	} else {
		held = __sync_bool_compare_and_swap(&server->locks[word], fence->connection, 0);
	}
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

	fence_stop(&fencing.fence);
	if (fence_free_locks(&fencing.fence))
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
