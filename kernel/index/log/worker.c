// SPDX-License-Identifier: GPL-2.0-only
/*
 * The worker of a write log. It opens the log, rotates its generations, closes it, and replays a
 * ring that was left behind. Each run takes one such step, and one that fails is taken again.
 *
 * It freezes the active generation, applies it in the order of its keys, flushes, moves the
 * ring's tail past it, and only then drops it, which frees its half of the ring.
 */
#include <linux/math64.h>
#include <linux/printk.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <yonder/wire/log.h>

#include "index/engine/op.h"
#include "index/log/private.h"
#include "object/conn.h"

/* What applying one generation should take. A recall waits for two at most. */
#define APPLY_NS	(110 * NSEC_PER_MSEC)

#define POLL		(HZ / 4)
#define WRITE_AGE	(HZ / 2)	/* at which a generation is applied, however small */
#define IDLE_AGE	HZ		/* at which an empty log is closed */
#define RETRY_REST	(HZ / 10)

/* Whether @err says that some part of the index is lost or corrupt. */
static bool is_damage(const struct yonder_log *log, int err)
{
	return (err == -EIO || err == -EUCLEAN) && !READ_ONCE(log->object->error);
}

/*
 * Have the key of @write, which has met damage, give errors and not its old value. Fails if the
 * damage hides its leaf: a host that has cached the way there could still read that.
 */
static int spoil(struct yonder_log *log, const struct yonder_write *write)
{
	struct yonder_req shape = { .opcode = YONDER_OP_DELETE, .key_len = write->key_len };
	struct yonder_batch *batch = log->appliers->batch;
	struct yonder_req *req = yonder_batch_add(batch, &shape);
	int err;

	memcpy(req->key, write->key, write->key_len);
	req->spoils = true;
	yonder_batch_run(batch);
	err = is_damage(log, req->status) && !batch->ops->walk.level ? 0 : req->status;
	yonder_batch_reset(batch);
	return err;
}

/* A lost or corrupt leaf must not keep all other keys barred. Returns an error if @write stays. */
static int set_aside(struct yonder_log *log, const struct yonder_write *write)
{
	const char *name = log->object->desc.info.name;
	int err = spoil(log, write);

	if (is_damage(log, err) && READ_ONCE(log->repairs)) {
		pr_err_ratelimited("yonder: a repair of '%s' gives up a logged write whose leaf cannot be found\n",
				   name);
	} else if (is_damage(log, err)) {
		pr_err_ratelimited("yonder: a damaged inner node of '%s' hides the leaves of logged writes; 'yonder index check --repair' gives those up, and frees the index\n",
				   name);
		return err;
	} else if (err) {
		return err;
	} else if (!log->damaged) {
		pr_err("yonder: logged writes to '%s' have met %s data, and their keys now give errors\n",
		       name, write->status == -EIO ? "lost" : "corrupt");
	}
	log->damaged = true;
	return 0;
}

/* Apply the writes in hand, and keep those that are to be tried again. */
static int apply_in_hand(struct yonder_log *log, u32 flags)
{
	u32 kept = 0;
	int err = 0;

	yonder_appliers_run(log, flags);
	yonder_appliers_account(log);

	for (u32 i = 0; i < log->nr_writes; i++) {
		int status = log->writes[i].status;

		if (is_damage(log, status))
			status = set_aside(log, &log->writes[i]);
		if (!status)
			continue;
		log->writes[kept++] = log->writes[i];
		if (err != -ENOSPC && !is_damage(log, err))
			err = status;
	}
	log->nr_writes = kept;
	return err;
}

/*
 * Whether the active generation has acknowledged a later write of the key, which makes this one
 * needless. But a far value is freed from the tree.
 */
static bool is_superseded(const struct yonder_log *log, const struct yonder_write *write)
{
	struct yonder_key key = yonder_write_key(write);

	if (!log->frozen || write->far ||
	    !yonder_acked_in(log->active, key, yonder_key_hash(&log->tree->fmt, key)))
		return false;
	/* A sync from before that write is seen; pairs with the lock that both have taken. */
	smp_rmb();
	return log->frozen->number >= READ_ONCE(log->thorough_below);
}

/* Apply each key's last write in @gen. After a failure, another call goes on with the rest. */
static int apply(struct yonder_log *log, struct yonder_generation *gen, u32 flags)
{
	int err = 0;

	spin_lock(&log->order_lock);
	yonder_generation_sort(gen);
	spin_unlock(&log->order_lock);

	while (!err && (log->nr_writes || log->next < gen->nr_keys)) {
		while (log->nr_writes < YONDER_LOG_APPLIERS * log->part &&
		       log->next < gen->nr_keys) {
			struct yonder_write *write = &log->writes[log->nr_writes];
			u32 key = yonder_sorted_key(gen, log->next++);

			*write = yonder_logged_decode(yonder_acked_write(gen, key));
			log->nr_writes += !is_superseded(log, write);
		}
		err = apply_in_hand(log, flags);
	}
	if (err)
		return err;

	/* WRITEs whose connection has ended land before anybody reaches their server again. */
	mutex_lock(&log->object->lock);
	yonder_object_flush(log->object);
	mutex_unlock(&log->object->lock);
	return 0;
}

/* The pool is full. Keep all other writes out, and then draw on the reserve. */
static int spend_reserve(struct yonder_log *log)
{
	int err;

	yonder_object_shut_gate(log->object);
	yonder_log_change_state(log, YONDER_LOG_CLOSING);
	log->spending = true;
	yonder_object_open_gate(log->object);

	err = yonder_ring_request(log, YONDER_REQ_LOG_SPEND);
	yonder_alloc_note_free();
	return err;
}

/* A small generation says little of the rate, unless even that took too long. */
static void learn_rate(struct yonder_log *log, const struct yonder_generation *gen)
{
	u64 took = ktime_get_ns() - log->frozen_at + 1;
	u64 fits = div64_u64((u64)gen->nr_keys * APPLY_NS, took);

	if (fits > log->key_limit || took > APPLY_NS)
		log->key_limit = clamp_t(u64, fits, log->tree->host->log_threshold / 4 + 1,
					 2 * min(log->key_limit, yonder_ring_keys(log)));
}

static bool freeze_is_due(struct yonder_log *log)
{
	return READ_ONCE(log->active->used) &&
	       (READ_ONCE(log->due) || READ_ONCE(log->state) == YONDER_LOG_CLOSING ||
		time_after_eq(jiffies, log->busy_at + WRITE_AGE));
}

/* Drop the frozen generation, if there is one, and freeze the active one if that is due. */
static void rotate(struct yonder_log *log)
{
	struct yonder_generation *next = &log->generations[(log->active->number + 1) % 2];
	bool freeze;

	yonder_object_shut_gate(log->object);
	freeze = yonder_log_in_use(log->state) && freeze_is_due(log);
	if (freeze)
		yonder_generation_reset(next, le64_to_cpu(log->ring.incarnation),
					log->active->number + 1,
					min(log->key_limit, yonder_ring_keys(log)));

	spin_lock(&log->lock);
	log->tail = log->active->number;
	log->frozen = freeze ? log->active : NULL;
	if (freeze) {
		log->active = next;
		log->full = false;
		log->due = false;
	}
	/* Should the ring be lost, no key is to go back by much more than the ring held. */
	if (freeze && time_after_eq(jiffies, log->thorough_at + WRITE_AGE)) {
		WRITE_ONCE(log->thorough_below, next->number);
		log->thorough_at = jiffies;
	}
	spin_unlock(&log->lock);
	yonder_object_open_gate(log->object);

	log->next = 0;
	log->busy_at = jiffies;
	log->frozen_at = ktime_get_ns();
	yonder_event_signal();
}

static int apply_frozen(struct yonder_log *log)
{
	int err = apply(log, log->frozen, 0);

	if (err == -ENOSPC && !log->spending) {
		err = spend_reserve(log);
		if (!err)
			err = apply(log, log->frozen, 0);
	}
	if (is_damage(log, err))
		yonder_log_bar(log);
	if (!err)
		err = yonder_ring_trim(log, log->active->number);
	if (err)
		return err;

	learn_rate(log, log->frozen);
	if (log->damaged || log->resets != READ_ONCE(log->tree->resets) ||
	    !(READ_ONCE(log->tree->host->features) & YONDER_USE_WRITE_LOG))
		yonder_log_change_state(log, YONDER_LOG_CLOSING);
	rotate(log);
	return 0;
}

/* Whoever is inside the gate may still be looking at the generations. */
static void release(struct yonder_log *log, enum yonder_log_state state)
{
	yonder_object_shut_gate(log->object);
	yonder_log_change_state(log, state);
	yonder_object_open_gate(log->object);
	yonder_ring_release(log);
}

static int close_log(struct yonder_log *log)
{
	int err = yonder_ring_close(log);

	if (err)
		return err;
	release(log, YONDER_LOG_CLOSED);
	return 0;
}

/* Nothing is appended to a log that is CLOSING, so one that is then empty stays so. */
static bool close_is_due(struct yonder_log *log)
{
	bool due;

	if (!READ_ONCE(log->active->used) && time_after_eq(jiffies, log->busy_at + IDLE_AGE))
		yonder_log_change_state(log, YONDER_LOG_CLOSING);

	spin_lock(&log->lock);
	due = log->state == YONDER_LOG_CLOSING && !log->active->used;
	spin_unlock(&log->lock);
	return due;
}

static int advance(struct yonder_log *log)
{
	if (!log->frozen && freeze_is_due(log))
		rotate(log);
	if (log->frozen)
		return apply_frozen(log);
	return close_is_due(log) ? close_log(log) : 0;
}

/*
 * A replay frees no value, as the logger may have done so. It can therefore be cut off and
 * repeated, and what it leaks is left to a repair.
 */
static int replay_generation(struct yonder_log *log, struct yonder_generation *gen)
{
	struct yonder_backoff backoff = YONDER_BACKOFF(yonder_io_deadline());
	int err;

	log->next = 0;
	do {
		err = apply(log, gen, YONDER_APPLY_NO_FREE);
	} while (err && !is_damage(log, err) && READ_ONCE(log->state) == YONDER_LOG_REPLAYING &&
		 !yonder_backoff(&backoff));
	if (!err)
		log->appliers->batch->counters[YONDER_STAT_REPLAYED] += gen->nr_keys;
	yonder_appliers_account(log);
	return err;
}

/* Any key may be out of date, so only a repair may lift the bar. */
static int replay_nothing(struct yonder_log *log, int err)
{
	const char *name = log->object->desc.info.name, *what = err == -EIO ? "lost" : "corrupt";

	if (READ_ONCE(log->repairs)) {
		pr_err("yonder: the write log of '%s' is %s, and a repair gives its writes up\n",
		       name, what);
		return close_log(log);
	}
	pr_err_ratelimited("yonder: the write log of '%s' is %s; 'yonder index check --repair' gives up its writes, and frees the index\n",
			   name, what);
	return err;
}

static int replay_claimed(struct yonder_log *log)
{
	u64 tail = le64_to_cpu(log->ring.tail);
	int err = yonder_ring_read(log);

	/* Another host may then have replayed the ring, and freed it. */
	if (READ_ONCE(log->state) != YONDER_LOG_REPLAYING)
		return -ESTALE;
	if (is_damage(log, err))
		return replay_nothing(log, err);
	for (u32 i = 0; i < 2 && !err; i++)
		err = replay_generation(log, &log->generations[(tail + i) % 2]);
	return err ?: close_log(log);
}

static int replay(struct yonder_log *log)
{
	struct yonder_backoff backoff = YONDER_BACKOFF(yonder_io_deadline());
	int err;

	do {
		err = yonder_ring_claim(log);
	} while (err == -EAGAIN && !READ_ONCE(log->stopped) && !yonder_backoff(&backoff));

	if (!err && !log->ring.incarnation) {
		yonder_log_change_state(log, YONDER_LOG_CLOSED);
		return 0;
	}
	if (!err)
		err = replay_claimed(log);
	if (err) {
		release(log, YONDER_LOG_BARRED);
		yonder_ring_request(log, YONDER_REQ_LOG_UNCLAIM);
	}
	return err;
}

/* If it fails, more puts will ask again. */
static void open_log(struct yonder_log *log)
{
	log->key_limit = log->key_limit ?: log->tree->host->log_threshold;
	log->busy_at = jiffies;
	log->thorough_at = jiffies;
	if (!log->damaged)
		yonder_ring_open(log);
}

static void log_work(struct work_struct *work)
{
	struct yonder_log *log = container_of(work, struct yonder_log, work.work);
	unsigned int noio = memalloc_noio_save();
	enum yonder_log_state state;
	bool wanted;
	int err = 0;

	spin_lock(&log->lock);
	state = log->state;
	wanted = log->wanted;
	log->wanted = false;
	spin_unlock(&log->lock);

	if (state == YONDER_LOG_BARRED && log->arena)
		release(log, YONDER_LOG_BARRED);
	if (yonder_log_in_use(state))
		err = advance(log);
	else if (wanted && state == YONDER_LOG_BARRED)
		err = replay(log);
	else if (wanted)
		open_log(log);

	spin_lock(&log->lock);
	log->error = is_damage(log, err) && !log->repairs ? err : 0;
	if (err)
		log->retry_at = jiffies + RETRY_REST;
	if (log->state == YONDER_LOG_CLOSING || (log->state == YONDER_LOG_OPEN && log->frozen))
		yonder_log_wake(log);
	else if (log->state == YONDER_LOG_OPEN && !log->stopped)
		queue_delayed_work(log->tree->host->log_wq, &log->work, POLL);
	spin_unlock(&log->lock);

	yonder_event_signal();
	memalloc_noio_restore(noio);
}

void yonder_log_stop(struct yonder_log *log)
{
	yonder_log_before_notice(log, 0);

	spin_lock(&log->lock);
	log->stopped = true;
	spin_unlock(&log->lock);
	yonder_log_bar(log);
	cancel_delayed_work_sync(&log->work);
	yonder_ring_release(log);
}

struct yonder_log *yonder_log_create(struct yonder_tree *tree,
				     void (*account)(void *arg, u64 *counters), void *arg)
{
	struct yonder_log *log = kzalloc(sizeof(*log), GFP_KERNEL_ACCOUNT);

	if (!log)
		return NULL;
	spin_lock_init(&log->lock);
	spin_lock_init(&log->order_lock);
	INIT_DELAYED_WORK(&log->work, log_work);
	log->retry_at = jiffies;
	log->reopen_at = jiffies;
	log->tree = tree;
	log->object = tree->object;
	log->account = account;
	log->arg = arg;
	tree->log = log;
	return log;
}

void yonder_log_destroy(struct yonder_log *log)
{
	kfree(log);
}
