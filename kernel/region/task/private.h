/* SPDX-License-Identifier: GPL-2.0-only */
/* A task, its jobs, and the chunks that they work on. */
#ifndef _YONDER_TASK_PRIVATE_H
#define _YONDER_TASK_PRIVATE_H

#include <linux/completion.h>
#include <linux/kref.h>
#include <yonder/wire/task.h>

#include "cluster/reap.h"
#include "region/private.h"

#define SERVER_JOBS	4

#define for_each_stripe(i, bits, rest) \
	for (rest = (bits); rest && (i = __ffs64(rest), true); rest &= rest - 1)

/**
 * struct task_chunk - stripes that follow each other in one segment
 * @segment: that segment
 * @first: where the first is in the region
 * @todo: a bit for each that is not done
 * @asked: those of them that are in the request
 */
struct task_chunk {
	const struct yonder_wire_segment *segment;
	u64 first;
	u64 todo;
	u64 asked;
};

/**
 * struct task_job - a share of one server's part in a task
 * @work: does the task's phase
 * @task: whose job it is
 * @server: its place in the task's list
 * @rank: of every @nr_ranks chunks of that server, which one is this job's
 * @nr_ranks: how many jobs the server has
 * @copy: NULL until a copy has to go through this host
 * @request: between requests, has the result so far
 * @outcome: the last reply
 * @asked_id: the server that was asked last
 * @cause: the server's sentence, if it has refused
 */
struct task_job {
	struct work_struct work;
	struct region_task *task;
	u32 server;
	u32 rank;
	u32 nr_ranks;
	struct region_copy *copy;
	struct yonder_wire_task request;
	struct yonder_wire_task_reply outcome;
	u64 asked_id;
	char cause[YONDER_WHY_SIZE];
};

/**
 * struct region_task - a task on a range of a region
 * @ref: for the caller, and for each job that is queued
 * @file: keeps @region open
 * @source: keeps the source of a copy open; else NULL
 * @region: the region
 * @start: of the range
 * @end: of the range
 * @layout: as it was at the start. Segments may move since, which only slows it.
 * @servers: those that have some of the range, each with the number of a segment there
 * @nr_servers: how many
 * @flags: the task's YONDER_WIRE_TASK_* flags, once the jobs have begun
 * @issuer: of its requests and transfers that write
 * @phase: what the jobs are to do
 * @pending: how many jobs are in @phase
 * @phase_done: wakes the caller
 * @via_host: bytes that have come through this host
 * @error: the first, which stops all jobs
 * @why: the cause of @error
 * @nr_jobs: how many there are
 * @jobs: the jobs
 */
struct region_task {
	struct kref ref;
	struct file *file;
	struct file *source;
	struct yonder_region *region;
	u64 start;
	u64 end;
	struct yonder_region_layout *layout;
	struct {
		__le64 id;
		u32 nr;
		u32 stripes;
	} servers[YONDER_SERVERS_MAX];
	u32 nr_servers;
	u32 flags;

	struct yonder_issuer issuer;
	int (*phase)(struct task_job *job);
	atomic_t pending;
	struct completion phase_done;
	atomic64_t via_host;
	int error;
	char why[YONDER_WHY_SIZE];
	u32 nr_jobs;
	struct task_job *jobs[YONDER_SERVERS_MAX * SERVER_JOBS];
};

/* From one of a segment's stripes to its next, in the region. */
static inline u64 segment_stride(const struct yonder_wire_segment *segment)
{
	return (u64)le16_to_cpu(segment->width) * YONDER_STRIPE;
}

/* The bytes of a chunk's stripe @i that are in the range. */
static inline u32 yonder_chunk_piece(const struct region_task *task, const struct task_chunk *chunk,
				     u32 i, u64 *offset)
{
	u64 stripe = chunk->first + i * segment_stride(chunk->segment);

	*offset = max(stripe, task->start);
	return min(stripe + YONDER_STRIPE, task->end) - *offset;
}

/* How many of @segment's stripes reach into the range, and where the first of them is. */
u32 yonder_task_stripes(const struct region_task *task, const struct yonder_wire_segment *segment,
			u64 *first);
/* The place of @segment's server in the task's list; the next free one if it has none. */
u32 yonder_task_server(const struct region_task *task, const struct yonder_wire_segment *segment);

/* The three phases: ask what the task is, run it on the job's chunks, and merge all results. */
int yonder_job_begin(struct task_job *job);
int yonder_job_map(struct task_job *job);
int yonder_job_combine(struct task_job *job);

/* Copy the rest of @chunk, whose stripes are locked, through this host. Fails like a transfer. */
int yonder_job_copy_via_host(struct task_job *job, struct task_chunk *chunk);

#endif /* _YONDER_TASK_PRIVATE_H */
