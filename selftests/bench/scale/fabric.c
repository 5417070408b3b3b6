// SPDX-License-Identifier: GPL-2.0-only
/*
 * kernel/fabric/verb.h, over NICs that queue. A chain waits its turn at the host's
 * NIC, flies, waits at the server's, takes effect all at once, and flies back.
 */
#include <err.h>
#include <linux/minmax.h>
#include <linux/mm.h>
#include <stdlib.h>

#include "scale.h"

#define PSEC_PER_NSEC	1000
#define PSEC_PER_SEC	((u64)NSEC_PER_SEC * PSEC_PER_NSEC)

/* The operands of an atomic. */
#define ATOMIC_BYTES	16

struct flight {
	struct event event;
	struct yonder_chain *chain;
	struct link *link;
	struct flight *next_spare;
};

struct server servers[SERVERS_MAX];
u32 nr_servers = SERVERS_MAX;

static struct flight *spares;

struct yonder_arena *yonder_arena_create(size_t size)
{
	struct yonder_arena *arena = zalloc(sizeof(*arena) + PAGE_SIZE + size);

	*arena = (struct yonder_arena){ (void *)PAGE_ALIGN((uintptr_t)(arena + 1)), size };
	return arena;
}

void yonder_arena_destroy(struct yonder_arena *arena)
{
	free(arena);
}

/* Queue @count pieces of work that take @ps each, from @at. Returns when they are done. */
static u64 occupy(struct unit *unit, u64 at, u64 count, u64 ps)
{
	unit->count += count;
	unit->free_at = max(unit->free_at, at) + count * ps;
	return unit->free_at;
}

static u64 carry(struct unit *unit, u64 at, u64 bytes)
{
	return occupy(unit, at, bytes, BITS_PER_BYTE * PSEC_PER_SEC / NIC_BITS_PER_SEC);
}

static u32 on_the_wire(u32 len)
{
	return len + PACKET_OVERHEAD * max(DIV_ROUND_UP(len, PACKET_PAYLOAD), 1U);
}

/* A WRITE has no answer: the last verb's stands for the whole chain. */
static u32 request_bytes(const struct yonder_verb *verb)
{
	return on_the_wire(verb->op == YONDER_VERB_WRITE ? verb->len :
			   verb->op == YONDER_VERB_CAS ? ATOMIC_BYTES : 0);
}

static u32 answer_bytes(const struct yonder_verb *verb)
{
	if (verb->op == YONDER_VERB_WRITE)
		return verb->next ? 0 : on_the_wire(0);
	return on_the_wire(verb->len);
}

static void flight_next(struct flight *flight, u64 at, void (*run)(struct event *event))
{
	flight->event.run = run;
	event_set(&flight->event, at);
}

static void wake(struct yonder_waiter *waiter, u64 at)
{
	struct thread *thread = waiter->wq.sleeper;

	if (thread && list_empty(&waiter->posted)) {
		waiter->wq.sleeper = NULL;
		event_set(&thread->resume, at);
	}
}

static void complete(struct event *event)
{
	struct flight *flight = container_of(event, struct flight, event);
	struct yonder_chain *chain = flight->chain;

	chain->status = 0;
	list_move_tail(&chain->waiter_node, &chain->waiter->done);
	wake(chain->waiter, now);
	flight->next_spare = spares;
	spares = flight;
}

static void execute(struct server *server, struct yonder_verb *verb)
{
	u64 *word;

	if (verb->op == YONDER_VERB_CAS) {
		word = &server->words[verb->raddr / sizeof(u64)];
		memcpy(verb->buf, word, sizeof(*word));
		if (*word == verb->compare)
			*word = verb->swap;
	} else if (verb->rkey == REDO_RKEY) {
		return;
	} else if (verb->op == YONDER_VERB_READ) {
		memcpy(verb->buf, segment_bytes(verb->rkey) + verb->raddr, verb->len);
	} else {
		memcpy(segment_bytes(verb->rkey) + verb->raddr, verb->buf, verb->len);
	}
}

static void answer(struct event *event)
{
	struct flight *flight = container_of(event, struct flight, event);
	struct link *link = flight->link;
	u64 at = now * PSEC_PER_NSEC, bytes = 0;

	for (struct yonder_verb *verb = flight->chain->first; verb; verb = verb->next) {
		execute(link->server, verb);
		link->lanes[flight->chain->lane].unflushed = verb->op == YONDER_VERB_WRITE;
		bytes += answer_bytes(verb);
	}
	at = max(carry(&link->server->nic.bytes_out, at, bytes),
		 carry(&link->host->nic.bytes_in, at, bytes));
	flight_next(flight, at / PSEC_PER_NSEC + FLIGHT_NS, complete);
}

static void arrive(struct event *event)
{
	struct flight *flight = container_of(event, struct flight, event);
	u64 *done_at = &flight->link->lanes[flight->chain->lane].done_at;
	struct server *server = flight->link->server;
	u64 at = now * PSEC_PER_NSEC, done = *done_at;
	struct nic *nic = &server->nic;
	struct unit *word;

	for (struct yonder_verb *verb = flight->chain->first; verb; verb = verb->next) {
		done = max(done, carry(&nic->bytes_in, at, request_bytes(verb)));
		done = max(done, occupy(&nic->verbs, at, 1, PSEC_PER_SEC / NIC_VERBS_PER_SEC));
		if (verb->op != YONDER_VERB_CAS)
			continue;
		done = max(done, occupy(&nic->atomics, at, 1, PSEC_PER_SEC / NIC_ATOMICS_PER_SEC));
		word = &server->word_atomics[verb->raddr / sizeof(u64)];
		done = max(done, occupy(word, at, 1, PSEC_PER_SEC / WORD_ATOMICS_PER_SEC));
	}
	*done_at = done;
	flight_next(flight, done / PSEC_PER_NSEC, answer);
}

/* Chains leave a host in the order posted, which keeps that of each lane. */
void yonder_chain_post(struct yonder_chain *chain)
{
	struct link *link = container_of(chain->link, struct link, face);
	struct flight *flight = spares ?: zalloc(sizeof(*flight));
	u64 at = now * PSEC_PER_NSEC, verbs = 0, bytes = 0;
	struct nic *nic = &link->host->nic;

	spares = flight->next_spare;
	flight->chain = chain;
	flight->link = link;
	list_add_tail(&chain->waiter_node, &chain->waiter->posted);

	for (struct yonder_verb *verb = chain->first; verb; verb = verb->next) {
		bytes += request_bytes(verb);
		verbs++;
	}
	current->busy_until = max(current->busy_until, now) + verbs * VERB_NS;
	at = max(occupy(&nic->verbs, at, verbs, PSEC_PER_SEC / NIC_VERBS_PER_SEC),
		 carry(&nic->bytes_out, at, bytes));
	flight_next(flight, at / PSEC_PER_NSEC + FLIGHT_NS, arrive);
}

u32 yonder_link_lane(const struct yonder_link *link)
{
	return current->cpu % link->nr_lanes;
}

bool yonder_lane_unflushed(struct yonder_link *link, u32 lane)
{
	return container_of(link, struct link, face)->lanes[lane].unflushed;
}

void yonder_link_fail(struct yonder_link *link, const char *why)
{
	errx(3, "the index ended a connection: %s", why);
}

void yonder_waiter_init(struct yonder_waiter *waiter)
{
	*waiter = (struct yonder_waiter){};
	INIT_LIST_HEAD(&waiter->posted);
	INIT_LIST_HEAD(&waiter->done);
}

void yonder_waiter_kick(struct yonder_waiter *waiter)
{
	waiter->kicked = true;
	wake(waiter, now + WAKE_NS);
}

int yonder_wait(struct yonder_waiter *waiter, u64 until, struct list_head *done)
{
	if (!list_empty(&waiter->posted) || (!waiter->kicked && list_empty(&waiter->done))) {
		waiter->wq.sleeper = current;
		thread_sleep_until(until);
		waiter->wq.sleeper = NULL;
	}
	if (current->busy_until > now)
		thread_sleep_until(current->busy_until);
	waiter->kicked = false;
	list_splice_tail_init(&waiter->done, done);
	return 0;
}
