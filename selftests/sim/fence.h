/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Fencing a connection: stop it, finish what it left half written, and only
 * then free its locks.
 */
#ifndef _YONDERD_FENCE_H
#define _YONDERD_FENCE_H

#include <linux/types.h>
#include <yonder/redo.h>

/* The most lock words that one read_locks() is asked for. */
#define FENCE_READ_WORDS	8192

struct fence;

/**
 * struct fence_ops - what fencing needs of the server
 * @disconnect: Destroy the queue pairs, whose calls have ended. Nothing that
 *	the client sent takes effect afterwards.
 * @locate: The memory of those bytes of a segment, or NULL if it has none such.
 * @read_locks: Copy @count words of the lock table, as they lie in memory.
 * @free_lock: Swap a word to zero if it holds the connection's id, through the
 *	NIC. Returns 1 if it did and 0 if not.
 *
 * The last two may fail, with a negative error number.
 */
struct fence_ops {
	void (*disconnect)(struct fence *fence);
	void *(*locate)(struct fence *fence, u64 object, u32 segment, u32 offset, u32 len);
	int (*read_locks)(struct fence *fence, u32 first, u32 count, u64 *words);
	int (*free_lock)(struct fence *fence, u32 word);
};

/**
 * struct fence - one connection, as fencing sees it
 * @ops: the server
 * @connection: its id
 * @slots: its redo slots, YONDER_REDO_SLOT apart
 * @lanes: how many of those
 * @lock_words: the size of the lock table
 * @replays: out: redo records applied
 * @locks_freed: out
 */
struct fence {
	const struct fence_ops *ops;
	u64 connection;
	void *slots;
	u32 lanes;
	u32 lock_words;
	u32 replays;
	u32 locks_freed;
};

/* NICs differ in the byte order of atomics. The CAS sorts out a false match. */
static inline bool fence_word_names(u64 word, u64 connection)
{
	return word == connection || word == __builtin_bswap64(connection);
}

/* Disconnect, and replay. The connection is harmless afterwards, and its slots can go. */
void fence_stop(struct fence *fence);

/* After fence_stop(). An error means that some may still be held: call it until it succeeds. */
int fence_free_locks(struct fence *fence);

/* The replay alone, which needs only @locate. */
void fence_replay(struct fence *fence);

#endif /* _YONDERD_FENCE_H */
