/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Verbs, as the layers above see them. Nothing here names an RDMA type.
 *
 * A connection has several data queue pairs, called lanes. The verbs of a lane
 * take effect in the order posted, except that a WRITE or an atomic may pass an
 * earlier READ or atomic. A completed WRITE is sure to be
 * visible to other lanes only after a flush: a READ or atomic behind it, or
 * the answer to a call behind it. A call sees the WRITEs before it, but no verb
 * is ordered after a call. On a link with served locks, an atomic is a call.
 */
#ifndef _YONDER_FABRIC_VERB_H
#define _YONDER_FABRIC_VERB_H

#include <linux/compiler.h>
#include <linux/err.h>
#include <linux/ktime.h>
#include <linux/limits.h>
#include <linux/list.h>
#include <linux/types.h>
#include <linux/wait.h>

struct scatterlist;

/**
 * struct yonder_link - the public face of one connection
 * @id: never zero, never repeated by its server; what a held lock word holds
 * @valid_until: ktime_get_boottime_ns() before which the server will not give
 *	away what this connection holds: a lease term from the sending of the
 *	last heartbeat that it answered. Zero once the connection has failed.
 *	The one field that changes, so use READ_ONCE().
 * @nr_lanes: data queue pairs
 * @lock_rkey: the lock table, addressed from zero
 * @lock_groups: its size, in groups of words; the same for every client
 * @redo_rkey: this connection's redo slots
 * @redo_addr: lane 0's slot; the others follow, YONDER_REDO_SLOT apart
 * @can_call: the server has threads that answer YONDER_VERB_CALL
 * @served_locks: those threads own the lock table, which has no key
 * @can_atomic: YONDER_VERB_CAS and YONDER_VERB_ADD work: by the NIC or, with
 *	@served_locks and on regions alone, by the server's threads.
 *	Post none without it.
 */
struct yonder_link {
	u64 id;
	u64 valid_until;
	u32 nr_lanes;
	u32 lock_rkey;
	u32 lock_groups;
	u32 redo_rkey;
	u64 redo_addr;
	bool can_call;
	bool served_locks;
	bool can_atomic;
};

/* Whether there is a @link, and its lease term has not run out. */
static inline bool yonder_link_valid(const struct yonder_link *link)
{
	return link && ktime_get_boottime_ns() < READ_ONCE(link->valid_until);
}

/*
 * Memory that verbs can use on any device: virtually contiguous, page aligned
 * and zeroed at first. A verb of up to a page is one work request. From posting
 * to the end of the chain, the CPU may only read what a WRITE sends. A buffer that a verb
 * fills belongs to the device; where DMA is not coherent, so do the cache lines that it touches.
 *
 * Creating and destroying one sleeps and takes a global lock, so keep them.
 * Creating returns NULL when memory is short.
 */
struct yonder_arena {
	void *base;
	size_t size;
};

struct yonder_arena *yonder_arena_create(size_t size);
void yonder_arena_destroy(struct yonder_arena *arena);

/* The tracepoints know these by number. */
enum yonder_verb_op {
	YONDER_VERB_READ,
	YONDER_VERB_WRITE,
	YONDER_VERB_CAS,	/* @buf gets the 8 bytes that were there */
	YONDER_VERB_ADD,	/* adds @swap; @buf gets the 8 bytes that were there */
	YONDER_VERB_CALL,	/* sends @buf to the server's threads */
};

/* The most that a call sends, and the most that it gets back. */
#define YONDER_CALL_MAX		16376

/*
 * Any verb but a call may have no @buf and use the pages of @sg instead, which the
 * fabric maps for the time of the chain. Their lengths add up to @len. That of an
 * atomic is 8.
 *
 * A call is copied, so its @buf and @reply may be any kernel memory, which must
 * last until the chain ends. A lane has places for a few calls. With none free,
 * a @required call waits, as do the verbs behind it; any other is refused.
 */
struct yonder_verb {
	struct yonder_verb *next;
	void *buf;		/* in the chain's arena, unless this is a call */
	u64 raddr;
	u32 rkey;
	u32 len;
	union {
		struct {
			u64 compare;
			u64 swap;
		};
		struct {
			void *reply;
			u32 reply_len;	/* in: room; out: bytes, zero if refused */
		};
	};
	struct scatterlist *sg;
	u32 nents;
	u8 op;
	bool required;		/* a call waits for a place, and is not refused here */
};

/* Stands in for a thread that would sleep. */
struct yonder_waker {
	void (*wake)(struct yonder_waker *waker);	/* called with interrupts off */
	u64 until;	/* the ktime_get_boottime_ns() at which to look anyway, or U64_MAX */
};

/* One thread's view of the chains that it has in flight. */
struct yonder_waiter {
	wait_queue_head_t wq;		/* its lock guards the rest */
	struct list_head posted;	/* to be polled for, newest first */
	struct list_head armed;		/* to end by interrupt */
	struct list_head overdue;	/* armed, and no longer waited for */
	struct list_head done;
	struct yonder_waker *waker;	/* to call, once, in place of waking a thread */
	u64 overdue_at;			/* for the armed chains, or zero */
	bool kicked;
	bool interrupted;		/* the thread has been told of its signal */
};

/**
 * struct yonder_chain - verbs that go to one lane behind one doorbell
 * @link: the connection, which the caller keeps alive until it has the chain back
 * @lane: which of its lanes
 * @arena: holds the verbs' buffers
 * @first: the verbs, any number of them
 * @status: zero; -ENOTCONN if nothing was sent; or -ECOMM if the connection
 *	failed with any part of the chain in flight. Also -ENOMEM, with nothing
 *	sent, if a scatterlist could not be mapped.
 * @waiter: who collects it, or NULL
 * @waiter_node: on the waiter's lists
 * @end: Without a waiter, called when the chain has ended, with bottom halves
 *	off and perhaps before yonder_chain_post() returns. It may post.
 *
 * No verb of another chain comes between two of this one. Every chain ends,
 * within the connection's time-out at worst, and the device has then let go of
 * its buffers. No server starts a call of a chain that has ended.
 */
struct yonder_chain {
	struct yonder_link *link;
	u32 lane;
	struct yonder_arena *arena;
	struct yonder_verb *first;
	int status;
	struct yonder_waiter *waiter;
	struct list_head waiter_node;
	void (*end)(struct yonder_chain *chain);

	/* private: set up by posting */
	struct list_head lane_node;
	u64 posted_at;
	u32 awaited;
	u32 flags;
};

/*
 * Post @chain. This never sleeps or allocates; a full send queue only delays the chain. Not for
 * use with interrupts off.
 */
void yonder_chain_post(struct yonder_chain *chain);

/*
 * For a task that is about to sleep until chains with no waiter have ended: poll
 * until lane @nr is idle, for no longer than yonder_wait() would.
 */
void yonder_link_poll(struct yonder_link *link, u32 nr);

/* The lane that suits this CPU. */
u32 yonder_link_lane(const struct yonder_link *link);

/* Whether a completed WRITE on @lane may still be hidden from other lanes. */
bool yonder_lane_unflushed(struct yonder_link *link, u32 lane);

/* End the connection, so that the server fences it. Safe in any context. */
void yonder_link_fail(struct yonder_link *link, const char *why);

void yonder_waiter_init(struct yonder_waiter *waiter);

/* Tell the waiter's thread that it has work. Safe in any context. */
void yonder_waiter_kick(struct yonder_waiter *waiter);

/**
 * yonder_wait() - poll, then sleep, for a round trip
 * @waiter: whose chains to wait for
 * @until: a ktime_get_boottime_ns() at which to give up, or U64_MAX
 * @done: gets the chains that have ended, by their @waiter_node
 *
 * Returns when the last chain in flight has ended or, with none in flight, on a
 * kick. So that one silent server does not hold up work on the others, it also
 * returns if an ended chain or a kick has been kept waiting for long. The
 * caller may free the waiter once it has collected all its chains.
 *
 * Return: zero, or -EINTR on a fatal signal. A thread that then calls again with
 * chains in flight means to see them out, and sleeps on regardless.
 */
int yonder_wait(struct yonder_waiter *waiter, u64 until, struct list_head *done);

/*
 * Like yonder_wait(), but neither poll nor sleep. False if it would have had to: then call
 * this again, from any task, once @waker has been called or waker->until has come.
 */
bool yonder_wait_async(struct yonder_waiter *waiter, struct yonder_waker *waker, u64 until,
		       struct list_head *done);

/*
 * Make @verb a flush on @link, which reads 8 bytes that nobody looks at into @sink. It
 * reads the redo slot, which is always there. A lock table in the NIC would flush nothing.
 */
static inline void yonder_verb_flush(struct yonder_verb *verb, const struct yonder_link *link,
				     void *sink)
{
	*verb = (struct yonder_verb) {
		.op = YONDER_VERB_READ,
		.buf = sink,
		.len = sizeof(u64),
		.raddr = link->redo_addr,
		.rkey = link->redo_rkey,
	};
}

#define YONDER_STALL_NS		(250 * NSEC_PER_MSEC)

/**
 * yonder_chains_run() - post chains, and wait until they have all ended
 * @chains: an array, whose @waiter fields this sets
 * @nr: how many
 * @stalled: NULL, or called with @chains whenever none has ended for YONDER_STALL_NS
 *
 * The device has the buffers until then, so even a task that is killed waits.
 *
 * Return: the status of a chain that failed; or else -EINTR if a fatal signal came, or zero.
 */
int yonder_chains_run(struct yonder_chain *chains, u32 nr,
		      void (*stalled)(struct yonder_chain *chains));

#endif /* _YONDER_FABRIC_VERB_H */
