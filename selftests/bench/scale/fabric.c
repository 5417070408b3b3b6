// SPDX-License-Identifier: GPL-2.0-only
/*
 * Posting and waiting, over NICs that queue. A chain waits its turn at the host's
 * NIC, flies, waits at the server's, takes effect all at once, and flies back. One
 * with calls also waits for the server's thread that has its lane.
 *
 * The linker sends the module's calls here. Those of other fibers than a struct
 * thread's go on to kernel/fabric/.
 */
#include <yonder/wire/call.h>

#include "offload/serve.h"
#include "scale.h"

#define PSEC_PER_NSEC	1000
#define PSEC_PER_SEC	((u64)NSEC_PER_SEC * PSEC_PER_NSEC)
#define VERB_PS		(PSEC_PER_SEC / NIC_VERBS_PER_SEC)

/* The operands of an atomic. */
#define ATOMIC_BYTES	16

struct flight {
	struct agenda_item item;
	struct yonder_chain *chain;
	u32 server;
	struct host_nic *host;
	struct nic_lane *lane;
	struct server_thread *thread;
	struct flight *next_spare;
};

struct server_nic server_nics[SERVERS_MAX];
struct host_nic host_nics[HOSTS_MAX];

static struct flight *spares;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
typeof(yonder_chain_post) __wrap_yonder_chain_post, __real_yonder_chain_post;
typeof(yonder_lane_unflushed) __wrap_yonder_lane_unflushed, __real_yonder_lane_unflushed;
typeof(yonder_waiter_kick) __wrap_yonder_waiter_kick, __real_yonder_waiter_kick;
typeof(yonder_wait) __wrap_yonder_wait, __real_yonder_wait;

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

/* A call's answer is a SEND of its own. */
static u32 nic_verbs(const struct yonder_verb *verb)
{
	return verb->op == YONDER_VERB_CALL ? 2 : 1;
}

/* A WRITE has no answer: the last verb's stands for the whole chain. */
static u32 request_bytes(const struct yonder_verb *verb)
{
	if (verb->op == YONDER_VERB_CAS)
		return on_the_wire(ATOMIC_BYTES);
	if (verb->op == YONDER_VERB_CALL)
		return on_the_wire(sizeof(struct yonder_wire_call) + verb->len);
	return on_the_wire(verb->op == YONDER_VERB_WRITE ? verb->len : 0);
}

static u32 answer_bytes(const struct yonder_verb *verb)
{
	if (verb->op == YONDER_VERB_WRITE)
		return verb->next ? 0 : on_the_wire(0);
	if (verb->op == YONDER_VERB_CALL)
		return on_the_wire(sizeof(struct yonder_wire_call) + verb->reply_len);
	return on_the_wire(verb->len);
}

static void flight_next(struct flight *flight, u64 at, void (*run)(struct agenda_item *item))
{
	flight->item.run = run;
	agenda_add(&flight->item, at);
}

static void wake(struct yonder_waiter *waiter, u64 at)
{
	wait_queue_entry_t *wait;

	/* Fibers never run at once, so this needs no barrier. */
	if (!waitqueue_active(&waiter->wq) || !list_empty(&waiter->posted))
		return;
	wait = list_first_entry(&waiter->wq.head, wait_queue_entry_t, entry);
	remove_wait_queue(&waiter->wq, wait);
	fiber_wake_at(container_of(wait->task, struct fiber, task), at);
}

static void complete_chain(struct agenda_item *item)
{
	struct flight *flight = container_of(item, struct flight, item);
	struct yonder_chain *chain = flight->chain;

	chain->status = 0;
	list_move_tail(&chain->waiter_node, &chain->waiter->done);
	wake(chain->waiter, now);
	flight->next_spare = spares;
	spares = flight;
}

static void execute(u32 server, struct yonder_verb *verb)
{
	struct wr wr = { .addr = verb->raddr, .rkey = verb->rkey, .len = verb->len };
	void *bytes = net_mr_reach(server, &wr);

	if (!bytes)
		fail("s%u refuses %u bytes at %#llx", server, wr.len, wr.addr);
	if (verb->op == YONDER_VERB_WRITE)
		memcpy(bytes, verb->buf, verb->len);
	else
		memcpy(verb->buf, bytes, verb->len);
	if (verb->op == YONDER_VERB_CAS && *(u64 *)bytes == verb->compare)
		*(u64 *)bytes = verb->swap;
}

static void serve(const struct flight *flight, struct yonder_verb *verb)
{
	static u8 reply[YONDER_CALL_MAX];
	struct yonder_served_call call = {
		.connection = flight->chain->link->id,
		.request = verb->buf,
		.len = verb->len,
		.reply = reply,
		.room = verb->reply_len,
		.overloaded = flight->thread->calls-- > SERVED_QUEUE,
	};

	verb->reply_len = sim_server_call(flight->server, &call);
	memcpy(verb->reply, reply, verb->reply_len);
}

static void answer(struct agenda_item *item)
{
	struct flight *flight = container_of(item, struct flight, item);
	u64 at = now * PSEC_PER_NSEC, bytes = 0;

	for (struct yonder_verb *verb = flight->chain->first; verb; verb = verb->next) {
		if (verb->op == YONDER_VERB_CALL)
			serve(flight, verb);
		else
			execute(flight->server, verb);
		flight->lane->unflushed = verb->op == YONDER_VERB_WRITE;
		bytes += answer_bytes(verb);
	}
	at = max(carry(&server_nics[flight->server].nic.bytes_out, at, bytes),
		 carry(&flight->host->nic.bytes_in, at, bytes));
	flight_next(flight, at / PSEC_PER_NSEC + FLIGHT_NS, complete_chain);
}

static u64 queue_call(struct server_thread *thread, u64 at, const struct yonder_verb *verb)
{
	thread->calls++;
	return occupy(&thread->ns, at, call_ns(verb), PSEC_PER_NSEC);
}

static void arrive(struct agenda_item *item)
{
	struct flight *flight = container_of(item, struct flight, item);
	struct server_nic *server = &server_nics[flight->server];
	u64 at = now * PSEC_PER_NSEC, done = flight->lane->done_at;
	struct nic *nic = &server->nic;
	struct unit *word;

	for (struct yonder_verb *verb = flight->chain->first; verb; verb = verb->next) {
		done = max(done, carry(&nic->bytes_in, at, request_bytes(verb)));
		done = max(done, occupy(&nic->verbs, at, nic_verbs(verb), VERB_PS));
		if (verb->op == YONDER_VERB_CALL)
			done = max(done, queue_call(flight->thread, at, verb));
		if (verb->op != YONDER_VERB_CAS)
			continue;
		done = max(done, occupy(&nic->atomics, at, 1, PSEC_PER_SEC / NIC_ATOMICS_PER_SEC));
		word = &server->word_atomics[verb->raddr / sizeof(u64)];
		done = max(done, occupy(word, at, 1, PSEC_PER_SEC / WORD_ATOMICS_PER_SEC));
	}
	flight->lane->done_at = done;
	flight_next(flight, done / PSEC_PER_NSEC, answer);
}

static u32 server_of(const struct yonder_link *link)
{
	return net_mr_of(link->redo_rkey)->server;
}

static struct nic_lane *lane_of(const struct yonder_link *link, u32 lane)
{
	return &host_nics[this_host()->nr].lanes[server_of(link)][lane];
}

/* Chains leave a host in the order posted, which keeps that of each lane. */
static void post(struct thread *thread, struct yonder_chain *chain)
{
	struct flight *flight = spares ?: must_alloc(1, sizeof(*flight));
	struct host_nic *host = &host_nics[thread->host->net.nr];
	u64 at = now * PSEC_PER_NSEC, verbs = 0, bytes = 0;
	u32 lane_nr = thread->host->net.nr * LANES + chain->lane;
	struct nic *nic = &host->nic;

	spares = flight->next_spare;
	flight->chain = chain;
	flight->server = server_of(chain->link);
	flight->host = host;
	flight->lane = lane_of(chain->link, chain->lane);
	flight->thread = &server_nics[flight->server].threads[lane_nr % SERVER_THREADS];
	list_add_tail(&chain->waiter_node, &chain->waiter->posted);

	for (struct yonder_verb *verb = chain->first; verb; verb = verb->next) {
		bytes += request_bytes(verb);
		verbs += nic_verbs(verb);
	}
	thread->busy_until = max(thread->busy_until, now) + verbs * VERB_NS;
	at = max(occupy(&nic->verbs, at, verbs, VERB_PS), carry(&nic->bytes_out, at, bytes));
	flight_next(flight, at / PSEC_PER_NSEC + FLIGHT_NS, arrive);
}

void __wrap_yonder_chain_post(struct yonder_chain *chain)
{
	if (running->arg)
		post(running->arg, chain);
	else
		__real_yonder_chain_post(chain);
}

bool __wrap_yonder_lane_unflushed(struct yonder_link *link, u32 lane)
{
	return running->arg ? lane_of(link, lane)->unflushed :
			      __real_yonder_lane_unflushed(link, lane);
}

void __wrap_yonder_waiter_kick(struct yonder_waiter *waiter)
{
	if (!running->arg) {
		__real_yonder_waiter_kick(waiter);
		return;
	}
	waiter->kicked = true;
	wake(waiter, now + WAKE_NS);
}

int __wrap_yonder_wait(struct yonder_waiter *waiter, u64 until, struct list_head *done)
{
	struct thread *thread = running->arg;
	DEFINE_WAIT(wait);

	if (!thread)
		return __real_yonder_wait(waiter, until, done);
	if (!list_empty(&waiter->posted) || (!waiter->kicked && list_empty(&waiter->done))) {
		add_wait_queue(&waiter->wq, &wait);
		fiber_wait(&running->sleeping, machine_time(until));
		remove_wait_queue(&waiter->wq, &wait);
	}
	if (thread->busy_until > now)
		fiber_sleep(thread->busy_until - now);
	waiter->kicked = false;
	list_splice_tail_init(&waiter->done, done);
	return 0;
}

/* NOLINTEND(bugprone-reserved-identifier) */
