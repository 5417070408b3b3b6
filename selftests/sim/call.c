// SPDX-License-Identifier: GPL-2.0-only
/* A server's threads: the real handlers of offloaded work, racing with every verb. */
#include <stdlib.h>

#include "index/serve.h"
#include "server.h"

struct thread {
	struct list_head node;
	struct yonder_servant *servant;
	u32 server;
};

static LIST_HEAD(idle_threads);
static LIST_HEAD(call_waiters);

static u8 *find_spot(const struct thread *thread, const struct yonder_spot *spot)
{
	const struct segment *segment = &segments[spot->segment % SEGMENTS_MAX];

	if (spot->object != OBJECT_ID || spot->segment >= SEGMENTS_MAX || !segment->bytes ||
	    segment->server != thread->server || segment->space != YONDER_SPACE_NODES ||
	    (u64)spot->offset + spot->len > segment->size)
		return NULL;
	return segment->bytes + spot->offset;
}

/* In two pieces, either first. With no @from it reads. */
static bool copy_spot(struct thread *thread, const struct yonder_spot *spot, u8 *to, const u8 *from)
{
	u32 cuts[] = { 0, one_in(config.tear_odds) ? below(spot->len) : 0, spot->len };
	u32 piece = below(2);

	for (u32 i = 0; i < 2; i++, piece = !piece) {
		u32 at = cuts[piece], len = cuts[piece + 1] - at;
		u8 *bytes;

		if (!len)
			continue;
		fiber_sleep(any_delay());
		bytes = find_spot(thread, spot);
		if (!bytes)
			return false;
		trace("%s seg%u+%#x %u: bytes %u to %u", from ? "writes" : "reads", spot->segment,
		      spot->offset, spot->len, at, at + len);
		if (to)
			memcpy(to + at, bytes + at, len);
		else if (from)
			memcpy(bytes + at, from + at, len);
	}
	return true;
}

static bool read_spot(void *thread, const struct yonder_spot *spot, void *buf)
{
	return copy_spot(thread, spot, buf, NULL);
}

static bool write_spot(void *thread, const struct yonder_spot *spot, const void *buf)
{
	tally.offloaded_writes++;
	return copy_spot(thread, spot, NULL, buf);
}

static u32 serve(const struct call *call, void *reply)
{
	static const struct yonder_serve_ops ops = { read_spot, write_spot };
	struct thread *thread = list_first_entry_or_null(&idle_threads, struct thread, node);
	u32 len;

	if (thread) {
		list_del(&thread->node);
	} else {
		thread = must_alloc(1, sizeof(*thread));
		thread->servant = yonder_servant_create(&ops, thread);
	}
	thread->server = call->lane->link->server;
	len = yonder_serve(thread->servant, call->request, call->len, reply, call->room);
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
	if (!link->severed && !one_in(config.refuse_odds))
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
		yonder_servant_destroy(thread->servant);
		free(thread);
	}
	INIT_LIST_HEAD(&idle_threads);
}
