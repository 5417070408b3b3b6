// SPDX-License-Identifier: GPL-2.0-only
/* A thread of a program, with what the ioctl does for it: batches go in, history comes out. */
#include "index/ops/apply.h"
#include "index/ops/writeback.h"
#include "index/engine/op.h"
#include "reader.h"
#include "workload.h"
#include "world.h"

struct client {
	struct list_head node;
	struct world_host *host;
	u64 called;			/* when the batch that is running began, or zero */
	struct yonder_batch *batch;
	struct yonder_batch *loader;	/* during a load */
	struct yonder_writeback *writeback;	/* if it writes back */
	u32 slots;
	size_t heap;
	struct reader reader;
	struct yonder_req *reqs[WORKLOAD_OPS_MAX];	/* NULL for a hit in the record cache */
	u64 ended[WORKLOAD_OPS_MAX];
	struct yonder_batch *killed_in;	/* until it has been reaped */
	bool void_ops[WORKLOAD_OPS_MAX]; /* writes that must not land, as it has been reaped */
	struct workload_client work;
};

static struct workload *workload;
static struct history *history;
static u32 ops_run;
static u32 shift;			/* the part of the host whose turn it is */

/* A history's client number names the host and the thread, in decimal. */
#define CLIENTS_PER_HOST 10

void clients_start(struct workload *new_workload, struct history *new_history)
{
	workload = new_workload;
	history = new_history;
	ops_run = 0;
	shift = config.hosts - 1;
}

bool clients_finished(void)
{
	/* Commands should meet a load. */
	return main_is_lost() || ops_run >= config.ops * (operators_finished() ? 1 : 2);
}

void clients_settle(struct host *host)
{
	for (u32 i = 0; i < history->nr_batches; i++) {
		struct history_batch *batch = &history->batches[i];

		if (batch->client / CLIENTS_PER_HOST == host->nr)
			batch->settled = min(batch->settled, now);
	}
}

static struct yonder_req req_of(const struct yonder_op *op)
{
	return (struct yonder_req){
		.opcode = op->opcode,
		.flags = op->flags,
		.key_len = op->key_len,
		.value_len = op->value_len,
		.aux_len = op->aux_len,
		.limit = op->limit,
	};
}

/* The batch is no larger than it has to be, so that a heap overrun shows. */
static void make_room(struct client *client)
{
	size_t heap = 0;

	for (u32 i = 0; i < client->work.nr_ops; i++) {
		struct yonder_req req = req_of(&client->work.ops[i]);

		heap += yonder_req_room(client->host->index->tree, &req);
	}
	if (client->work.nr_ops <= client->slots && heap <= client->heap)
		return;
	yonder_batch_destroy(client->batch);
	client->slots = max(client->slots, client->work.nr_ops);
	client->heap = max(client->heap, heap);
	client->batch = yonder_batch_create(client->host->index->tree, client->slots, client->heap);
	if (!client->batch)
		fail("cannot create a batch");
}

static struct yonder_req *copy_in(struct client *client, const struct yonder_op *op)
{
	struct yonder_req wanted = req_of(op), *req = yonder_batch_add(client->batch, &wanted);

	if (!req)
		fail("a batch is full before it has used the room that it asked for");
	if (op->key_len)
		memcpy(req->key, op_buffer(op->key), op->key_len);
	if (op->aux_len)
		memcpy(req->aux, op_buffer(op->aux), op->aux_len);
	if (op->value_len && history_stores(op->opcode))
		memcpy(req->value, op_buffer(op->value), op->value_len);
	return req;
}

static void copy_out(struct yonder_op *op, const struct yonder_req *req)
{
	bool fills = op->opcode == YONDER_OP_GET || op->opcode == YONDER_OP_SCAN;

	op->status = req->status;
	op->result_len = req->result_len;
	op->count = req->count;
	op->result_flags = req->more ? YONDER_RESULT_MORE : 0;
	if (!fills || (op->status && op->status != -ERANGE))
		return;
	if (op->status != (op->result_len > op->value_len ? -ERANGE : 0))
		fail("status %d with %u bytes for a buffer of %u", op->status, op->result_len,
		     op->value_len);
	if (!op->status && op->result_len)
		memcpy(op_buffer(op->value), req->value, op->result_len);
}

/* The checker sees to the answers. This asks whether an error had a cause. */
static bool is_excused(const struct client *client, const struct yonder_op *op)
{
	/* Chains end a while after their queue pair, if a call of theirs could yet start. */
	bool link_failed = client->host->broke_at &&
			   client->host->broke_at + NSEC_PER_SEC + 4 * config.term > client->called;

	switch (op->status) {
	case -ECOMM:
		tally(unknown_outcomes);
		/* A get shares the fate of the write that it was combined with. */
		return link_failed && !history_is_range(op->opcode);
	case -ETIMEDOUT:
		tally(timeouts);
		return timeouts_are_excused();
	case -ESRCH:
		return liberties.signal_odds;
	case -ENOSPC:
		tally(pool_full);
		return history_stores(op->opcode) &&
		       (config.tight || config.move_weight || config.member_weight || disturbed());
	case -EIO:
		return main_is_lost();
	default:
		return history_is_answer(op->status);
	}
}

static void record(struct client *client)
{
	struct workload_client *work = &client->work;

	if (!history_add(history, work->id, client->called, ++now, work->ops, work->nr_ops))
		fail("a scan's buffer is malformed");
	for (u32 i = 0; i < work->nr_ops; i++) {
		struct history_op *op = &history->ops[history->nr_ops - work->nr_ops + i];
		bool excused = is_excused(client, &work->ops[i]);

		op->ended = client->ended[i];
		if (tracing || !excused) {
			trace_prefix();
			printf("ends #%u: ", i);
			history_print_op(history, op, stdout);
		}
		if (!excused)
			fail("nothing excuses status %s", strerrorname_np(-work->ops[i].status));
	}
}

static void trace_batch(const struct workload_client *work)
{
	struct history asked = {};

	history_add(&asked, work->id, now, HISTORY_NEVER, work->ops, work->nr_ops);
	for (u32 i = 0; i < asked.nr_ops; i++) {
		asked.ops[i].status = -EINPROGRESS;
		trace_prefix();
		printf("begins #%u: ", i);
		history_print_op(&asked, &asked.ops[i], stdout);
	}
	history_free(&asked);
}

static void add_counters(void *unused, u64 *counters)
{
	tally_add(splits, counters[YONDER_STAT_SPLITS]);
	tally_add(merges, counters[YONDER_STAT_MERGES]);
	tally_add(handovers, counters[YONDER_STAT_HANDOVERS]);
	tally_add(combined, counters[YONDER_STAT_COMBINED]);
	tally_add(leaf_hits, counters[YONDER_STAT_LEAF_HITS]);
	tally_add(logged_writes, counters[YONDER_STAT_LOGGED]);
	tally_add(retries, counters[YONDER_STAT_RETRIES]);
	tally_add(lock_retries, counters[YONDER_STAT_LOCK_RETRIES]);
	memset(counters, 0, YONDER_STAT_NR * sizeof(*counters));
}

/* After a fatal signal, a worker that takes none finishes the job. @doomed may be NULL. */
static int run_killably(int (*run)(struct client *client), struct client *client,
			struct yonder_batch *doomed)
{
	int error;

	running->killable = true;
	error = run(client);
	running->killable = false;
	current->killed = false;
	if (error != -EINTR)
		return error;
	if (doomed)
		yonder_batch_abandon(doomed);
	client->killed_in = doomed;
	trace("is killed");
	fiber_sleep(any_delay());
	return run(client);
}

/* A killed thread is reaped as soon as the module would let it go. */
static void try_reap(struct client *client)
{
	struct yonder_batch *batch = client->killed_in;

	/* In the middle of a step, a write that has landed may not be marked as done yet. */
	if (!batch || running->rcu_depth || yonder_batch_committing(batch))
		return;
	client->killed_in = NULL;
	tally(reaped);
	trace("is reaped");
	for (u32 i = 0; i < batch->nr; i++) {
		const struct yonder_index_op *op = &batch->ops[i];

		client->void_ops[i] = yonder_req_writes(&op->req) && !op->done && !op->combined;
	}
}

/* Returns whether the thread was killed, which uses its batch up. */
static bool judge_reaped(struct client *client, struct yonder_batch *batch)
{
	if (!batch->abandoned)
		return false;
	if (yonder_batch_committing(batch))
		fail("a batch has ended, and its killed caller still waits for it");
	for (u32 i = 0; i < batch->nr; i++) {
		const struct yonder_req *req = &batch->ops[i].req;
		bool stored = !req->status && (req->opcode != YONDER_OP_LOAD || req->count);

		if (client->void_ops[i] && (stored || req->status == -ECOMM))
			fail("write #%u went out after its caller had been reaped", i);
		tally_add(void_writes, client->void_ops[i]);
		client->void_ops[i] = false;
	}
	client->killed_in = NULL;
	return true;
}

/*
 * Any request might have been the last of its batch. So each is held to the time
 * at which the engine was done with it, which leaves a fault less room to hide.
 */
static void note_ends(void *arg)
{
	struct client *client = arg;

	for (u32 i = 0; i < client->work.nr_ops && client->batch->started; i++) {
		if (!client->ended[i] &&
		    container_of(client->reqs[i], struct yonder_index_op, req)->done)
			client->ended[i] = ++now;
	}
	try_reap(client);
}

static int run_batch(struct client *client)
{
	int error;

	try_reap(client);
	running->before_sleep = note_ends;
	running->arg = client;
	error = yonder_batch_run(client->batch);
	running->before_sleep = NULL;
	return error;
}

struct poller {
	struct yonder_waker waker;
	wait_queue_head_t wq;
	bool woken;
};

static void poller_wake(struct yonder_waker *waker)
{
	struct poller *poller = container_of(waker, struct poller, waker);

	poller->woken = true;
	wake_up(&poller->wq);
}

/* Run the batch as io_uring would, with this thread for both the task and the workers. */
static int poll_batch(struct client *client)
{
	struct poller poller = { .waker.wake = poller_wake };
	enum yonder_progress progress;

	init_waitqueue_head(&poller.wq);
	running->before_sleep = note_ends;
	running->arg = client;
	while ((progress = yonder_batch_poll(client->batch, &poller.waker)) != YONDER_BATCH_DONE) {
		if (progress == YONDER_BATCH_BLOCKED)
			yonder_batch_unblock(client->batch);
		else
			wait_event_timeout(poller.wq, poller.woken,
					   yonder_jiffies_until(poller.waker.until));
		poller.woken = false;
	}
	running->before_sleep = NULL;
	tally(polled_batches);
	return 0;
}

static int run_sync(struct client *client)
{
	return yonder_writeback_sync(client->writeback);
}

static void run_ops(struct client *client, struct yonder_op *ops, u32 nr)
{
	struct yonder_req **reqs = client->reqs;
	int error;

	if (!client->writeback)
		reader_answer(&client->reader, ops, nr, client->ended);
	yonder_batch_reset(client->batch);
	for (u32 i = 0; i < nr; i++)
		reqs[i] = client->ended[i] ? NULL : copy_in(client, &ops[i]);
	if (client->writeback)
		error = yonder_writeback_run(client->writeback, client->batch);
	else if (one_in(4))
		error = poll_batch(client);
	else
		error = run_killably(run_batch, client, client->batch);
	if (error || running->atomic || running->rcu_depth)
		fail("a batch ended with %d, or with a lock held", error);
	for (u32 i = 0; i < nr; i++)
		if (reqs[i])
			copy_out(&ops[i], reqs[i]);
	add_counters(NULL, yonder_batch_counters(client->batch));
	if (judge_reaped(client, client->batch))
		client->slots = 0;
}

/* Whether a write-back handle may hold this operation back, or answer it from what it holds. */
static bool is_plain(const struct workload_client *work, u32 i)
{
	return work->ops[i].opcode <= YONDER_OP_PUT && !work->ops[i].flags &&
	       (i + 1 == work->nr_ops || !(work->ops[i + 1].flags & YONDER_OP_LINKED));
}

/*
 * To the history, all from one sync to the next is one batch: each key's
 * operations take effect in order, at some time before the sync returns.
 */
static int run_write_back(struct client *client)
{
	struct workload_client *work = &client->work;
	u32 first = 0;

	work->ops[0].flags &= ~YONDER_OP_LINKED;
	for (u32 end = 1; end <= work->nr_ops; end++) {
		if (end < work->nr_ops &&
		    (work->ops[end].flags & YONDER_OP_LINKED ||
		     (is_plain(work, end) == is_plain(work, end - 1) && !one_in(3))))
			continue;
		run_ops(client, &work->ops[first], end - first);
		fault_point(AT_CPU, &client->host->net, SERVERS_MAX);
		fiber_check_alive();
		fiber_sleep(any_delay());
		first = end;
	}
	tally(syncs);
	return run_killably(run_sync, client, NULL);
}

/* A sync has failed: any put that was held may be lost, though the handle's gets saw it. */
static void doubt_held_puts(struct client *client, int error)
{
	struct history_op *ops = &history->ops[history->nr_ops - client->work.nr_ops];
	struct yonder_op put = { YONDER_OP_PUT, .status = error == -EIO ? -ECOMM : error };

	trace("sync: %d", error);
	if (!main_is_lost() && !is_excused(client, &put))
		fail("nothing excuses a sync that gives %s", strerrorname_np(-error));
	tally(failed_syncs);
	for (u32 i = 0; i < client->work.nr_ops; i++)
		if (is_plain(&client->work, i))
			ops[i].status = -ECOMM;
}

static void submit(struct client *client)
{
	struct workload_client *work = &client->work;
	int sync_error = 0;

	apply_timeout();
	make_room(client);
	if (tracing)
		trace_batch(work);
	memset(client->ended, 0, sizeof(client->ended));
	client->called = ++now;
	if (client->writeback)
		sync_error = run_write_back(client);
	else
		run_ops(client, work->ops, work->nr_ops);
	record(client);
	if (sync_error)
		doubt_held_puts(client, sync_error);
	client->called = 0;
	tally_add(operations, work->nr_ops);
	sim_progress();
}

static void pack_record(u8 *to, const struct yonder_op *put)
{
	struct yonder_record record = { put->key_len, put->value_len };

	to = mempcpy(to, &record, sizeof(record));
	to = mempcpy(to, op_buffer(put->key), put->key_len);
	memcpy(to, op_buffer(put->value), put->value_len);
}

static int run_load(struct client *client)
{
	try_reap(client);
	return yonder_batch_run(client->loader);
}

static void end_load(struct client *client)
{
	memset(client->ended, 0, sizeof(client->ended));
	if (client->work.nr_ops)
		record(client);
	client->called = 0;
	add_counters(NULL, yonder_batch_counters(client->loader));
	yonder_batch_destroy(client->loader);
	sim_progress();
}

/* To the history, a load is the puts that it stored or, if it failed, may have. */
static void submit_load(struct client *client)
{
	struct yonder_req shape = { .opcode = YONDER_OP_LOAD }, *req;
	struct workload_client *work = &client->work;
	struct world_host *host = client->host;
	u32 used = 0;

	workload_ascend(workload, work);
	client->called = ++now;
	for (u32 i = 0; i < work->nr_ops; i++)
		shape.value_len += YONDER_RECORD_SIZE(work->ops[i].key_len, work->ops[i].value_len);
	client->loader = yonder_batch_create(host->index->tree, 1,
					     yonder_req_room(host->index->tree, &shape));
	req = client->loader ? yonder_batch_add(client->loader, &shape) : NULL;
	if (!req)
		fail("cannot create a batch for a load");
	for (u32 i = 0; i < work->nr_ops; i++) {
		pack_record(req->value + used, &work->ops[i]);
		used += YONDER_RECORD_SIZE(work->ops[i].key_len, work->ops[i].value_len);
	}

	trace("loads %u records", work->nr_ops);
	if (run_killably(run_load, client, client->loader) || running->atomic || running->rcu_depth)
		fail("a load did not end, or ended with a lock held");
	judge_reaped(client, client->loader);
	if (!req->status)
		work->nr_ops = req->count;
	for (u32 i = 0; i < work->nr_ops; i++) {
		work->ops[i].status = req->status;
		tally_add(loaded_far_values, !req->status &&
			  yonder_value_is_far(&host->index->tree->fmt, work->ops[i].key_len,
					      work->ops[i].value_len));
	}
	tally_add(loads, !!req->count);
	tally_add(loaded_records, req->count);
	tally_add(unknown_loads, req->status == -ECOMM);
	end_load(client);
}

/* Sorted puts, as their ioctl's worker applies them. It passes over those with far values. */
static void submit_sorted(struct client *client)
{
	struct yonder_tree *tree = client->host->index->tree;
	struct workload_client *work = &client->work;
	struct yonder_write writes[WORKLOAD_OPS_MAX];
	u32 nr = 0;

	workload_ascend(workload, work);
	for (u32 i = 0; i < work->nr_ops; i++) {
		const struct yonder_op *put = &work->ops[i];

		if (yonder_value_is_far(&tree->fmt, put->key_len, put->value_len))
			continue;
		writes[nr] = (struct yonder_write){
			op_buffer(put->key), op_buffer(put->value), put->key_len, put->value_len
		};
		work->ops[nr++] = *put;
	}
	work->nr_ops = nr;
	if (!nr)
		return;

	client->called = ++now;
	client->loader = yonder_load_batch_create(tree);
	if (!client->loader)
		fail("cannot create a batch for sorted puts");
	trace("puts %u sorted records", nr);
	yonder_apply(client->loader, writes, nr, 0);
	for (u32 i = 0; i < nr; i++)
		work->ops[i].status = writes[i].status;
	end_load(client);
}

static struct client *client_create(struct world_host *host)
{
	struct client *client = must_alloc(1, sizeof(*client));

	client->host = host;
	reader_init(&client->reader, host->index->tree);
	list_add_tail(&client->node, &host->clients);
	client->work.id = host->net.nr * CLIENTS_PER_HOST + host->threads_started++;
	client->work.part = host->part;
	client->work.reader = host->part < config.readers;
	return client;
}

static void client_destroy(struct client *client)
{
	reader_exit(&client->reader);
	yonder_writeback_destroy(client->writeback);
	yonder_batch_destroy(client->batch);
	list_del(&client->node);
	free(client);
}

void clients_bury(struct world_host *host)
{
	struct client *client, *next;

	list_for_each_entry_safe(client, next, &host->clients, node) {
		if (client->called)
			history_add(history, client->work.id, client->called, HISTORY_NEVER,
				    client->work.ops, client->work.nr_ops);
		free(client);
	}
}

static void rest(struct client *client)
{
	struct world_host *host = client->host;

	if (!client->work.reader && host->rest_until < now && one_in(3))
		host->rest_until = now + between(2 * config.term, 6 * config.term);
	fiber_sleep(max(host->rest_until, now) - now + spread(config.term / 32, config.term / 2));
}

/* Now and then a thread works out of turn, or ends its host's shift. */
static void await_shift(struct client *client)
{
	struct world_host *host = client->host;
	char why[YONDER_WHY_SIZE] = "";

	while (shift != host->part && !clients_finished() && !host->leaving && !one_in(200))
		fiber_sleep(spread(config.term / 32, config.term / 4));
	if (shift != host->part)
		return;
	if (one_in(40) || client->work.reader)
		shift = below(config.hosts);
	else if (one_in(4))
		yonder_lease_set(host->index->object, &ALL_KEYS, YONDER_LEASE_EXCLUSIVE, why);
	else if (one_in(10))
		yonder_log_sync(host->index->log, yonder_io_deadline());
}

void client_main(struct world_host *host)
{
	struct client *client = client_create(host);
	u32 nap_odds = one_of(0, 30, 5);

	snprintf(running->name, sizeof(running->name), "client%u",
		 client->work.id % CLIENTS_PER_HOST);
	if (one_in(8))
		client->writeback = yonder_writeback_create(host->index->tree, one_of(128, 512),
							    add_counters, NULL);
	while (!clients_finished() && !host->leaving) {
		if (config.shifts)
			await_shift(client);
		/* Loads need gaps, and at first there are many. */
		if (!client->work.reader && config.load_odds &&
		    one_in(ops_run < WORKLOAD_OPS_MAX ? 2 : config.load_odds)) {
			if (ops_run < WORKLOAD_OPS_MAX || ops_run % 2)
				submit_load(client);
			else
				submit_sorted(client);
		}
		workload_next(workload, &client->work);
		ops_run += client->work.nr_ops;
		submit(client);
		host_do_chore(host, workload);
		fault_point(AT_CPU, &host->net, SERVERS_MAX);
		fiber_check_alive();
		if (config.rests)
			rest(client);
		fiber_sleep(one_in(nap_odds) ? spread(liberties.step, config.term / 2) :
					       any_delay());
	}
	client_destroy(client);
}

u64 client_read_all(struct world_host *host)
{
	struct client *client = client_create(host);
	struct workload_client *work = &client->work;
	u64 records = 0;

	workload_scan_all(work);
	do {
		submit(client);
		if (work->ops[0].status)
			fail("the last scan failed with %d", work->ops[0].status);
		records += work->ops[0].count;
	} while (workload_resume(work));
	client_destroy(client);
	return records;
}
