// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a job does: getting its requests through to one server.
 *
 * A request is like a long verb. It is made from inside the gate, after a flush,
 * and if it writes then with its stripes locked and out of the page cache.
 */
#include <linux/math64.h>
#include <linux/vmalloc.h>
#include <yonder/wire/notice.h>

#include "base/deadline.h"
#include "cluster/event.h"
#include "region/stripe_lock.h"
#include "region/task/private.h"

#define REPLY_MS	(YONDER_WIRE_TASK_MS + 2000)

static_assert(YONDER_STRIPE <= YONDER_WIRE_PIECE_MAX);
static_assert(YONDER_WIRE_PIECES <= BITS_PER_LONG_LONG);
static_assert(REPLY_MS < YONDER_WIRE_ACK_MS);

u32 yonder_task_stripes(const struct region_task *task, const struct yonder_wire_segment *segment,
			u64 *first)
{
	u64 start = round_down(task->start, (u64)YONDER_STRIPE), step = segment_stride(segment);
	u64 end = min(task->end, yonder_stripe_set_end(segment));

	*first = le64_to_cpu(segment->start) + (u64)le16_to_cpu(segment->column) * YONDER_STRIPE;
	if (*first < start)
		*first += DIV64_U64_ROUND_UP(start - *first, step) * step;
	return *first < end ? DIV64_U64_ROUND_UP(end - *first, step) : 0;
}

/* A region that names more servers than a host can list shares the last place out. */
u32 yonder_task_server(const struct region_task *task, const struct yonder_wire_segment *segment)
{
	u32 i = 0;

	while (i < min_t(u32, task->nr_servers, YONDER_SERVERS_MAX - 1) &&
	       task->servers[i].id != segment->server.id)
		i++;
	return i;
}

/* Inside the gate. NULL if the segment has to be reached first. */
static struct yonder_link *link_to(struct yonder_region *region, u32 nr)
{
	const struct yonder_segment *segment = yonder_object_segment(region->object, nr);

	yonder_gate_assert_entered(region->object);
	return segment && yonder_link_valid(segment->link) ? segment->link : NULL;
}

static __le32 generation_of(struct yonder_region *region, __le32 nr)
{
	u64 addr = yonder_object_segment(region->object, le32_to_cpu(nr))->addr;

	return cpu_to_le32(yonder_generation(addr));
}

/* Enter the gate with a link to segment @nr. -EAGAIN if it has only just been reached. */
static int enter_at(struct yonder_region *region, u32 nr, u64 deadline, struct yonder_link **link)
{
	int err = yonder_object_enter(region->object, deadline, link);

	if (err)
		return err;
	*link = link_to(region, nr);
	if (*link)
		return 0;
	yonder_object_leave(region->object);
	err = yonder_object_reach(region->object, nr, deadline);
	if (!err)
		return -EAGAIN;
	return err == -ENOENT ? -EIO : err;
}

/* Inside the gate. -EAGAIN if the request can be made again. */
static int ask(struct task_job *job, struct yonder_link *link)
{
	struct yonder_rpc rpc = YONDER_RPC(YONDER_REQ_TASK, &job->request,
					   yonder_deadline_ms(REPLY_MS));
	struct yonder_conn *conn = yonder_link_conn(link);
	u64 now = ktime_get_boottime_ns();
	const struct region_task *task = job->task;
	int err;

	yonder_gate_assert_entered(task->region->object);

	job->request.clock = yonder_conn_clock(conn, now);
	yonder_rpc_expect(&rpc, &job->outcome, sizeof(job->outcome));
	rpc.why = job->cause;
	job->asked_id = yonder_conn_info(conn)->server_id;
	rpc.flags = YONDER_RPC_ONCE;
	err = yonder_request(conn, &rpc);
	if (!err)
		memcpy(job->request.result, job->outcome.result, sizeof(job->request.result));
	/* A new connection brings new keys. */
	if (err == -EKEYREVOKED)
		yonder_link_fail(link, "a task had a stale key");
	if (err == -EKEYREVOKED || err == -EBUSY || err == -ENOTCONN)
		return -EAGAIN;
	if (rpc.answered)
		return err;

	/* Only fencing is sure to stop it now. */
	yonder_link_fail(link, "a task was not answered in time");
	if (!job->request.count || !(task->flags & YONDER_WIRE_TASK_WRITES))
		return -EAGAIN;
	yonder_link_set_unflushed(link);
	/* It may be waiting in the queue of a server that is frozen. */
	yonder_wait_stale(now);
	if (task->flags & YONDER_WIRE_TASK_IDEMPOTENT && !task->region->shared)
		return -EAGAIN;
	return -ECOMM;
}

/* Like ask(), for a request with pieces, which may write. */
static int ask_to_map(struct task_job *job, struct yonder_link *link)
{
	struct region_task *task = job->task;
	int err;

	if (!(task->flags & YONDER_WIRE_TASK_WRITES))
		return ask(job, link);
	if (!yonder_issuer_begin(&task->issuer))
		return -EINTR;
	err = ask(job, link);
	yonder_issuer_end(&task->issuer);
	return err;
}

/*
 * Put in the request what is left of @chunk. Of a copy that is only what also
 * has its source behind @link, and the caller is inside the gate of @from too.
 */
static void list_pieces(struct task_job *job, struct task_chunk *chunk, struct yonder_region *from,
			const struct yonder_link *link)
{
	const struct yonder_wire_segment *source;
	const struct region_task *task = job->task;
	u32 i, within, count = 0;
	u64 rest, offset;

	for_each_stripe(i, chunk->todo, rest) {
		struct yonder_wire_piece *piece = &job->request.pieces[count];

		piece->len = cpu_to_le32(yonder_chunk_piece(task, chunk, i, &offset));
		piece->offset = cpu_to_le64(offset);
		yonder_stripe_find(task->layout, YONDER_STRIPE, offset, &within);
		piece->within = cpu_to_le32(within);
		if (from) {
			source = yonder_stripe_find(from->layout, YONDER_STRIPE, offset, &within);
			if (link_to(from, le32_to_cpu(source->nr)) != link)
				continue;
			piece->source_nr = source->nr;
			piece->source_generation = generation_of(from, source->nr);
			piece->source_within = cpu_to_le32(within);
		}
		chunk->asked |= BIT_ULL(i);
		count++;
	}
	job->request.nr = chunk->segment->nr;
	job->request.generation = generation_of(task->region, chunk->segment->nr);
	job->request.count = cpu_to_le32(count);
}

/* Inside the gate, which is why it does not wait at the source's. */
static int ask_for_chunk(struct task_job *job, struct task_chunk *chunk, struct yonder_link *link)
{
	struct file *source = job->task->source;
	struct yonder_region *from = source ? yonder_file_region(source) : NULL;
	int err;

	if (from && !yonder_object_try_enter(from->object))
		return READ_ONCE(from->object->error) ?: -EAGAIN;
	chunk->asked = 0;
	list_pieces(job, chunk, from, link);
	err = chunk->asked ? ask_to_map(job, link) : 0;
	if (from)
		yonder_object_leave(from->object);
	return err;
}

/* Get one request through to the server of segment @nr. @chunk may be NULL. */
static int request(struct task_job *job, u32 nr, struct task_chunk *chunk)
{
	struct yonder_region *region = job->task->region;
	struct yonder_backoff backoff = YONDER_BACKOFF(yonder_io_deadline());
	struct yonder_link *link;
	int err;

	job->request.count = 0;
	do {
		job->cause[0] = '\0';
		err = READ_ONCE(job->task->error);
		if (!err)
			err = enter_at(region, nr, backoff.deadline, &link);
		if (!err) {
			err = chunk ? ask_for_chunk(job, chunk, link) : ask(job, link);
			yonder_object_leave(region->object);
		}
		if (err != -EAGAIN)
			return err;
		/* No message says when a server has a thread to spare. */
		err = yonder_backoff(&backoff);
	} while (!err);
	return err;
}

/* Do some of what is left of @chunk. */
static int map_some(struct task_job *job, struct task_chunk *chunk)
{
	int err = request(job, le32_to_cpu(chunk->segment->nr), chunk);
	u32 done = le32_to_cpu(job->outcome.done);

	if (err)
		return err;
	if (!chunk->asked)
		return yonder_job_copy_via_host(job, chunk);
	if (!done || done > hweight64(chunk->asked))
		return -EPROTO;
	for (; done; done--, chunk->asked &= chunk->asked - 1)
		chunk->todo &= ~BIT_ULL(__ffs64(chunk->asked));
	return 0;
}

/* Like map_some(), for a task that writes. The server's CPU must not overtake a write-back. */
static int write_some(struct task_job *job, struct task_chunk *chunk)
{
	struct yonder_region *region = job->task->region;
	int err = yonder_stripe_locks_yield(region);
	u64 locked = 0, rest, start;
	u32 i, len;

	if (err)
		return err;
	for_each_stripe(i, chunk->todo, rest) {
		len = yonder_chunk_piece(job->task, chunk, i, &start);
		err = yonder_stripe_lock(region, start, start + len);
		if (err)
			goto unlock;
		locked |= BIT_ULL(i);
	}
	err = yonder_region_flush(region, yonder_io_deadline());
	if (!err)
		err = map_some(job, chunk);
unlock:
	for_each_stripe(i, locked, rest) {
		yonder_chunk_piece(job->task, chunk, i, &start);
		yonder_stripe_unlock(region, start);
	}
	return err;
}

/* @seen counts the chunks of the job's server. */
static int map_segment(struct task_job *job, const struct yonder_wire_segment *segment, u32 *seen)
{
	bool writes = job->task->flags & YONDER_WIRE_TASK_WRITES;
	struct task_chunk chunk = { .segment = segment };
	u32 count, left = yonder_task_stripes(job->task, segment, &chunk.first);
	int err = 0;

	for (; left && !err; left -= count, chunk.first += count * segment_stride(segment)) {
		count = min_t(u32, left, YONDER_WIRE_PIECES);
		if ((*seen)++ % job->nr_ranks == job->rank)
			chunk.todo = GENMASK_ULL(count - 1, 0);
		while (chunk.todo && !err)
			err = writes ? write_some(job, &chunk) : map_some(job, &chunk);
	}
	return err;
}

int yonder_job_begin(struct task_job *job)
{
	return request(job, job->task->servers[job->server].nr, NULL);
}

int yonder_job_map(struct task_job *job)
{
	const struct yonder_region_layout *layout = job->task->layout;
	u32 i, seen = 0;
	int err = 0;

	job->request.edition = job->outcome.edition;
	job->request.flags = cpu_to_le32(job->task->flags & YONDER_WIRE_TASK_WRITES);
	for (i = 0; i < layout->nr && !err; i++)
		if (yonder_task_server(job->task, &layout->segments[i]) == job->server)
			err = map_segment(job, &layout->segments[i], &seen);
	vfree(job->copy);
	return err;
}

/* A job that is alone combines its result with zeros, to have it reported. */
int yonder_job_combine(struct task_job *job)
{
	struct yonder_wire_task *wire = &job->request;
	const struct region_task *task = job->task;
	u32 i = 1;
	int err;

	wire->flags = cpu_to_le32(YONDER_WIRE_TASK_COMBINE);
	memset(wire->other, 0, sizeof(wire->other));
	do {
		if (i < task->nr_jobs)
			memcpy(wire->other, task->jobs[i]->request.result, sizeof(wire->other));
		err = request(job, job->task->servers[job->server].nr, NULL);
	} while (!err && ++i < task->nr_jobs);
	return err;
}
