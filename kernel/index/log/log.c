// SPDX-License-Identifier: GPL-2.0-only
/* The states of a write log, and how batches and notices wait for its worker. */
#include <yonder/wire/notice.h>

#include "index/engine/op.h"
#include "index/log/private.h"

#define STATE(name)	BIT(YONDER_LOG_##name)

#define DEMAND_NS	(NSEC_PER_SEC / 2)

/* Whatever has closed the log gets this long before it opens again. */
#define REOPEN_REST	(HZ / 2)

/*
 * The appliers do about as much as a few threads write straight to the tree. So when this
 * many, each with a CPU, wait for them at once, the log only holds them up and closes for a while.
 */
#define CROWD		4
#define CROWD_REST	(30 * HZ)

/* How long a notice, or the index's close, waits before it leaves the ring to a replay. */
#define PATIENCE_MS	(YONDER_WIRE_ACK_MS / 4)

void yonder_log_wake(struct yonder_log *log)
{
	unsigned long now = jiffies;

	lockdep_assert_held(&log->lock);

	if (!log->stopped)
		mod_delayed_work(log->tree->host->log_wq, &log->work,
				 time_after(log->retry_at, now) ? log->retry_at - now : 0);
}

/* Have the worker open the log or, if that is BARRED, replay it. */
static void want_worker(struct yonder_log *log)
{
	log->wanted = true;
	yonder_log_wake(log);
}

static void keep_closed(struct yonder_log *log, unsigned long ticks)
{
	if (time_before(log->reopen_at, jiffies + ticks))
		log->reopen_at = jiffies + ticks;
}

static bool change_state(struct yonder_log *log, enum yonder_log_state state)
{
	/* For each state, those that it may follow. */
	static const unsigned int legal_from[] = {
		[YONDER_LOG_CLOSED]	= STATE(OPENING) | STATE(CLOSING) | STATE(BARRED) |
					  STATE(REPLAYING),
		[YONDER_LOG_OPENING]	= STATE(CLOSED),
		[YONDER_LOG_OPEN]	= STATE(OPENING),
		[YONDER_LOG_CLOSING]	= STATE(OPEN),
		[YONDER_LOG_BARRED]	= STATE(CLOSED) | STATE(OPEN) | STATE(CLOSING) |
					  STATE(REPLAYING),
		[YONDER_LOG_REPLAYING]	= STATE(BARRED),
	};

	lockdep_assert_held(&log->lock);

	if (!(legal_from[state] & BIT(log->state)) || (state == YONDER_LOG_OPENING && log->notices))
		return false;
	WRITE_ONCE(log->state, state);
	if (state == YONDER_LOG_CLOSED) {
		log->wanted = false;
		keep_closed(log, REOPEN_REST);
	}
	if (state == YONDER_LOG_CLOSING)
		yonder_log_wake(log);
	return true;
}

bool yonder_log_change_state(struct yonder_log *log, enum yonder_log_state state)
{
	bool changed;

	spin_lock(&log->lock);
	changed = change_state(log, state);
	spin_unlock(&log->lock);
	return changed;
}

void yonder_log_bar(struct yonder_log *log)
{
	spin_lock(&log->lock);
	if (log->state != YONDER_LOG_CLOSED && change_state(log, YONDER_LOG_BARRED))
		want_worker(log);
	spin_unlock(&log->lock);
}

void yonder_log_set_lease(struct yonder_log *log)
{
	yonder_gate_assert_shut(log->object);

	log->whole = yonder_leases_are_whole(&log->tree->leases);
	if (log->whole)
		return;
	WRITE_ONCE(log->losses, log->losses + 1);
	yonder_log_bar(log);
}

bool yonder_log_is_open(const struct yonder_log *log)
{
	return BIT(READ_ONCE(log->state)) & ~(STATE(CLOSED) | STATE(BARRED));
}

/* Opening takes some requests and a few megabytes, which only many puts repay. */
static void note_demand(struct yonder_log *log, const struct yonder_batch *batch)
{
	u32 threshold = READ_ONCE(log->tree->host->log_threshold);
	u32 before = READ_ONCE(log->demand), demand;

	if (batch->now - READ_ONCE(log->demand_since) > DEMAND_NS) {
		WRITE_ONCE(log->demand_since, batch->now);
		before = 0;
	}
	if (before >= threshold)
		return;
	demand = before;
	for (u32 i = 0; i < batch->nr; i++)
		demand += yonder_req_is_small_put(&log->tree->fmt, &batch->ops[i].req);
	WRITE_ONCE(log->demand, demand);
	if (demand < threshold)
		return;

	spin_lock(&log->lock);
	if (log->state == YONDER_LOG_CLOSED && time_after_eq(jiffies, log->reopen_at))
		want_worker(log);
	spin_unlock(&log->lock);
}

int yonder_log_enter(struct yonder_log *log, struct yonder_batch *batch)
{
	enum yonder_log_state state = READ_ONCE(log->state);

	yonder_gate_assert_entered(log->object);

	batch->log = NULL;
	if (unlikely(batch->applier))
		return yonder_log_in_use(state) || state == YONDER_LOG_REPLAYING ? 0 : -ESTALE;
	if (unlikely(state == YONDER_LOG_BARRED || state == YONDER_LOG_REPLAYING))
		return -EAGAIN;
	if (yonder_log_in_use(state))
		batch->log = log;
	return 0;
}

void yonder_log_leave(struct yonder_log *log, struct yonder_batch *batch)
{
	if (log->whole && READ_ONCE(log->state) == YONDER_LOG_CLOSED && !batch->unfinished &&
	    !batch->loader && READ_ONCE(log->tree->host->features) & YONDER_USE_WRITE_LOG)
		note_demand(log, batch);
}

/* Each of the following makes one attempt, under the lock, and gives -EAGAIN to wait. */

static int try_replay(struct yonder_log *log)
{
	if (log->error && time_before(jiffies, log->retry_at))
		return log->error;
	if (log->state == YONDER_LOG_BARRED && !log->wanted)
		want_worker(log);
	return -EAGAIN;
}

static int try_room(struct yonder_log *log)
{
	if (log->state == YONDER_LOG_OPEN)
		return log->full ? -EAGAIN : 0;
	if (log->state == YONDER_LOG_CLOSED || log->state == YONDER_LOG_OPENING)
		return 0;
	return try_replay(log);
}

/* Succeeds as well if the ring has been left to a replay. */
static int try_close(struct yonder_log *log)
{
	change_state(log, YONDER_LOG_CLOSING);
	return yonder_log_is_open(log) ? -EAGAIN : 0;
}

static int try_sync(struct yonder_log *log, u64 tail)
{
	if (!yonder_log_in_use(log->state))
		return try_room(log);
	if (log->tail >= tail)
		return 0;
	if (!log->due && log->active->number < tail) {
		log->due = true;
		yonder_log_wake(log);
	}
	return -EAGAIN;
}

#define locked(log, attempt) ({			\
	int __ret;				\
						\
	spin_lock(&(log)->lock);		\
	__ret = (attempt);			\
	spin_unlock(&(log)->lock);		\
	__ret;					\
})

int yonder_log_wait(struct yonder_log *log, u64 deadline)
{
	int err;

	yonder_gate_assert_outside(log->object);

	spin_lock(&log->lock);
	if (min(++log->waiters, num_online_cpus()) >= CROWD && log->full &&
	    change_state(log, YONDER_LOG_CLOSING))
		keep_closed(log, CROWD_REST);
	spin_unlock(&log->lock);

	err = yonder_object_retry(log->object, deadline, locked(log, try_room(log)));

	spin_lock(&log->lock);
	log->waiters--;
	spin_unlock(&log->lock);
	return err;
}

int yonder_log_close(struct yonder_log *log, u64 deadline)
{
	yonder_gate_assert_outside(log->object);

	return yonder_object_retry(log->object, deadline, locked(log, try_close(log)));
}

/* A log that an outage holds up goes on taking writes of its keys, which closing would stop. */
void yonder_log_return_space(struct yonder_log *log)
{
	bool stuck;

	spin_lock(&log->lock);
	stuck = yonder_log_in_use(log->state) && log->resets != READ_ONCE(log->tree->resets);
	spin_unlock(&log->lock);
	if (!stuck)
		yonder_log_close(log, yonder_deadline_ms(PATIENCE_MS));
}

void yonder_log_repair(struct yonder_log *log, bool repairing)
{
	spin_lock(&log->lock);
	log->repairs += repairing ? 1 : -1;
	log->error = 0;
	spin_unlock(&log->lock);
}

int yonder_log_sync(struct yonder_log *log, u64 deadline)
{
	u64 tail = 0;

	spin_lock(&log->lock);
	if (yonder_log_in_use(log->state)) {
		tail = log->active->number + !!log->active->used;
		WRITE_ONCE(log->thorough_below, tail);
	}
	spin_unlock(&log->lock);
	return yonder_object_retry(log->object, deadline, locked(log, try_sync(log, tail)));
}

int yonder_log_replay(struct yonder_log *log)
{
	int err;

	spin_lock(&log->lock);
	/* In any other state, the home's answer is out of date or is being seen to. */
	if (log->state == YONDER_LOG_CLOSED)
		change_state(log, YONDER_LOG_BARRED);
	err = try_replay(log);
	spin_unlock(&log->lock);
	return err;
}

/* The worker needs the gate, and the home sends one notice at a time: so this comes first. */
void yonder_log_before_notice(struct yonder_log *log, u32 op)
{
	spin_lock(&log->lock);
	log->notices++;
	spin_unlock(&log->lock);

	if (op != YONDER_NOTICE_FORGET && op != YONDER_NOTICE_RESUME && op != YONDER_NOTICE_DROPPED)
		yonder_log_close(log, yonder_deadline_ms(PATIENCE_MS));
}

void yonder_log_before_ack(struct yonder_log *log)
{
	spin_lock(&log->lock);
	log->notices--;
	spin_unlock(&log->lock);
}
