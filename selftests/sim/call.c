// SPDX-License-Identifier: GPL-2.0-only
/* A server's threads: the real handlers of calls, racing with every verb. */
#include <stdlib.h>

#include "offload/serve.h"
#include "server.h"

struct thread {
	struct list_head node;
	struct yonder_call_handler *servant;
	u32 server;
	const struct call *call;
};

static LIST_HEAD(idle_threads);
static LIST_HEAD(call_waiters);

static u8 *find_nodes(const struct thread *thread, u64 addr, u32 len)
{
	for (const struct segment *segment = segments; segment < segments + SEGMENTS_MAX; segment++)
		if (segment->bytes && segment->server == thread->server &&
		    segment->space == YONDER_SPACE_NODES && addr >= segment->addr &&
		    addr + len <= segment->addr + segment->size)
			return segment->bytes + (addr - segment->addr);
	if (thread->call->required)
		link_excuse_stale_key(thread->call->lane->link, addr);
	return NULL;
}

/* In two pieces, either first. With no @from it reads. */
static bool copy_nodes(struct thread *thread, u64 addr, u32 total, u8 *to, const u8 *from)
{
	u32 cuts[] = { 0, one_in(config.tear_odds) ? below(total) : 0, total };
	u32 piece = below(2);

	for (u32 i = 0; i < 2; i++, piece = !piece) {
		u32 at = cuts[piece], len = cuts[piece + 1] - at;
		u8 *bytes;

		if (!len)
			continue;
		fiber_sleep(any_delay());
		bytes = find_nodes(thread, addr, total);
		if (!bytes)
			return false;
		trace("%s %#llx %u: bytes %u to %u", from ? "writes" : "reads", addr, total, at,
		      at + len);
		if (to)
			memcpy(to + at, bytes + at, len);
		else if (from)
			memcpy(bytes + at, from + at, len);
	}
	return true;
}

static bool read_nodes(void *thread, u64 addr, u32 len, void *buf)
{
	return copy_nodes(thread, addr, len, buf, NULL);
}

static bool write_nodes(void *thread, u64 addr, u32 len, const void *buf)
{
	tally.served_writes++;
	return copy_nodes(thread, addr, len, NULL, buf);
}

static struct thread *take_thread(u32 server)
{
	static const struct yonder_serve_ops ops = { read_nodes, write_nodes };
	struct thread *thread;

	list_for_each_entry(thread, &idle_threads, node) {
		if (thread->server == server) {
			list_del(&thread->node);
			return thread;
		}
	}
	thread = must_alloc(1, sizeof(*thread));
	thread->server = server;
	thread->servant = yonder_call_handler_create(&ops, thread, server_lock_table(server));
	return thread;
}

static u32 serve(const struct call *call, void *reply)
{
	struct thread *thread = take_thread(call->lane->link->server);
	struct yonder_served_call served = {
		.connection = call->lane->link->id,
		.request = call->request,
		.len = call->len,
		.reply = reply,
		.room = call->room,
		.overloaded = one_in(config.refuse_odds),
	};
	u32 len;

	thread->call = call;
	len = yonder_serve(thread->servant, &served);
	list_add(&thread->node, &idle_threads);
	tally.calls++;
	return len;
}

static void call_main(void *arg)
{
	struct call *call = arg;
	struct link *link = call->lane->link;
	void *reply = must_alloc(call->room, 1);
	u32 len = 0;

	fiber_sleep(any_delay());
	if (!link->severed && (call->required || !one_in(config.refuse_odds)))
		len = serve(call, reply);
	link->calls--;
	fibers_wake(&call_waiters);
	lane_answer(call, reply, len);
	free(reply);
	free(call);
}

void server_call(struct call *call)
{
	struct link *link = call->lane->link;

	link->calls++;
	fiber_start(call_main, call, "s%u/call", link->server);
}

void server_await_calls(struct link *link)
{
	while (link->calls)
		fiber_wait(&call_waiters, NEVER);
}

void server_threads_destroy(void)
{
	struct thread *thread, *next;

	list_for_each_entry_safe(thread, next, &idle_threads, node) {
		yonder_call_handler_destroy(thread->servant);
		free(thread);
	}
	INIT_LIST_HEAD(&idle_threads);
}
