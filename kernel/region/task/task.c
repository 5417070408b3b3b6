// SPDX-License-Identifier: GPL-2.0-only
/*
 * A task has a few jobs for each of the region's servers, and each job is a work
 * item. They begin, which changes nothing; then all map; then the first combines.
 * The caller only waits. If it is killed, it stays for the requests that write.
 */
#include <linux/file.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "base/deadline.h"
#include "region/cache.h"
#include "region/task/private.h"
#include "region/task/task.h"

/* A server gets a job, and so uses a core, for each this many stripes. */
#define JOB_STRIPES	(SZ_32M / YONDER_STRIPE)

static struct workqueue_struct *task_wq;
static atomic64_t last_job_id;

static void task_free(struct kref *ref)
{
	struct region_task *task = container_of(ref, struct region_task, ref);

	while (task->nr_jobs)
		kfree(task->jobs[--task->nr_jobs]);
	kvfree(task->layout);
	if (task->source)
		fput(task->source);
	fput(task->file);
	kfree(task);
}

static void job_explain(const struct task_job *job, int err, char *why)
{
	struct yonder_wire_server name = { .id = cpu_to_le64(job->asked_id) };
	struct yonder_peer peer;

	if (!job->cause[0])
		return;
	yonder_peer_find(&name, &peer);
	yonder_why(why, err, "server %s: %s", peer.server ? peer.server->name : "(removed)",
		   job->cause);
	yonder_peer_put(&peer);
}

static void job_work(struct work_struct *work)
{
	struct task_job *job = container_of(work, struct task_job, work);
	struct region_task *task = job->task;
	int err = task->phase(job);

	if (err && !cmpxchg(&task->error, 0, err))
		job_explain(job, err, task->why);
	if (atomic_dec_and_test(&task->pending))
		complete(&task->phase_done);
	kref_put(&task->ref, task_free);
}

/* Have the first @nr jobs do @phase. */
static int task_run_phase(struct region_task *task, int (*phase)(struct task_job *job), u32 nr,
			  char *why)
{
	u32 i;

	task->phase = phase;
	atomic_set(&task->pending, nr);
	for (i = 0; i < nr; i++) {
		kref_get(&task->ref);
		queue_work(task_wq, &task->jobs[i]->work);
	}
	if (wait_for_completion_killable(&task->phase_done)) {
		cmpxchg(&task->error, 0, -EINTR);
		yonder_reap(&task->issuer);
		return -EINTR;
	}
	/* A job's reference must not keep the region open after the caller has closed it. */
	for (i = 0; i < nr; i++)
		flush_work(&task->jobs[i]->work);
	return yonder_why(why, task->error, "%s", task->why);
}

static int add_job(struct region_task *task, u32 server, u32 rank, u32 nr_ranks,
		   const struct yonder_run_task *req)
{
	struct task_job *job = kzalloc(sizeof(*job), GFP_KERNEL_ACCOUNT);
	struct yonder_wire_task *wire;

	if (!job)
		return -ENOMEM;
	INIT_WORK(&job->work, job_work);
	job->task = task;
	job->server = server;
	job->rank = rank;
	job->nr_ranks = nr_ranks;
	task->jobs[task->nr_jobs++] = job;

	wire = &job->request;
	wire->object = yonder_object_wire_id(task->region->object);
	wire->job = cpu_to_le64(atomic64_inc_return(&last_job_id));
	strscpy(wire->name, req ? req->task : YONDER_WIRE_COPY, sizeof(wire->name));
	if (req) {
		wire->args_len = cpu_to_le32(req->args_len);
		memcpy(wire->args, req->args, req->args_len);
	} else {
		wire->source = yonder_object_wire_id(yonder_file_region(task->source)->object);
	}
	return 0;
}

static int copy_layout(struct region_task *task)
{
	struct yonder_region *region = task->region;
	size_t size;

	if (mutex_lock_killable(&region->lock))
		return -EINTR;
	size = struct_size(region->layout, segments, region->layout->nr);
	task->layout = kvmalloc(size, GFP_KERNEL_ACCOUNT);
	if (task->layout)
		memcpy(task->layout, region->layout, size);
	mutex_unlock(&region->lock);
	return task->layout ? 0 : -ENOMEM;
}

/* @req is NULL for a copy. */
static int create_jobs(struct region_task *task, const struct yonder_run_task *req)
{
	int err = copy_layout(task);
	u32 i, place, nr_ranks;
	u64 first;

	if (err)
		return err;
	for (i = 0; i < task->layout->nr; i++) {
		const struct yonder_wire_segment *segment = &task->layout->segments[i];
		u32 stripes = yonder_task_stripes(task, segment, &first);

		if (!stripes)
			continue;
		place = yonder_task_server(task, segment);
		task->nr_servers = max(task->nr_servers, place + 1);
		task->servers[place].id = segment->server.id;
		task->servers[place].nr = le32_to_cpu(segment->nr);
		task->servers[place].stripes += stripes;
	}
	for (place = 0; place < task->nr_servers; place++) {
		nr_ranks = clamp_t(u32, task->servers[place].stripes / JOB_STRIPES, 1, SERVER_JOBS);
		for (i = 0; i < nr_ranks && !err; i++)
			err = add_job(task, place, i, nr_ranks, req);
	}
	return task->nr_servers ? err : -EUCLEAN;
}

/* Now that the servers have said what the task is. */
static int admit(struct region_task *task, char *why)
{
	const struct task_job *first = task->jobs[0];
	const char *name = first->request.name;
	u32 i;

	for (i = 1; i < task->nr_jobs; i++)
		if (task->jobs[i]->outcome.edition != first->outcome.edition)
			return yonder_why(why, -ENOEXEC,
					  "the servers have different versions of task '%s'", name);
	task->flags = le32_to_cpu(first->outcome.flags);
	if (task->source)
		task->flags |= YONDER_WIRE_TASK_WRITES;
	if (!(task->flags & YONDER_WIRE_TASK_WRITES))
		return 0;
	if (!(task->file->f_mode & FMODE_WRITE))
		return yonder_why(why, -EBADF, "task '%s' writes, and '%s' is open read-only", name,
				  task->region->object->desc.info.name);
	if (yonder_advice_on(task->region, task->start, task->end) & BIT(YONDER_ADVICE_IMMUTABLE))
		return yonder_why(why, -EPERM, "the range has been declared immutable");
	return 0;
}

/* Let the servers' CPUs see all that this host has written to the range. */
static int publish(const struct region_task *task, struct yonder_region *region)
{
	int err;

	if (yonder_region_read_only(region))
		return 0;
	err = yonder_cache_write_back(region, task->start, task->end);
	if (err)
		return err;
	return yonder_region_flush(region, yonder_io_deadline());
}

static int execute(struct region_task *task, const struct yonder_run_task *req, char *why)
{
	struct yonder_region *read = yonder_file_region(task->source ?: task->file);
	int err = create_jobs(task, req);

	if (!err)
		err = task_run_phase(task, yonder_job_begin, task->nr_jobs, why);
	if (!err)
		err = admit(task, why);
	if (!err)
		err = publish(task, read);
	if (!err)
		err = task_run_phase(task, yonder_job_map, task->nr_jobs, why);
	if (!err && task->flags & YONDER_WIRE_TASK_COMBINE)
		err = task_run_phase(task, yonder_job_combine, 1, why);

	/* Only now is it known that no other host could have written meanwhile. */
	if (!err)
		err = yonder_region_wait_held(read, yonder_io_deadline());
	if (!err)
		err = yonder_region_wait_held(task->region, yonder_io_deadline());
	return err;
}

static int check_range(struct file *file, u64 offset, u64 len, char *why)
{
	struct yonder_region *region = yonder_file_region(file);
	u64 size = yonder_region_size(region);

	if (offset < size && len <= size - offset)
		return 0;
	return yonder_why(why, -ERANGE, "the range reaches past the end of '%s', at %llu",
			  region->object->desc.info.name, size);
}

static struct region_task *task_create(struct file *file, struct file *source, u64 offset, u64 len,
				       char *why)
{
	struct file *read = source ?: file;
	int err = check_range(read, offset, len, why);
	struct region_task *task;

	len = len ?: yonder_region_size(yonder_file_region(read)) - offset;
	if (!err)
		err = check_range(file, offset, len, why);
	if (err)
		return ERR_PTR(err);
	task = kzalloc(sizeof(*task), GFP_KERNEL_ACCOUNT);
	if (!task)
		return ERR_PTR(-ENOMEM);
	kref_init(&task->ref);
	task->file = get_file(file);
	task->source = source ? get_file(source) : NULL;
	task->region = yonder_file_region(file);
	task->start = offset;
	task->end = offset + len;
	init_completion(&task->phase_done);
	return task;
}

int yonder_region_run_task(struct file *file, struct yonder_run_task *req)
{
	struct region_task *task = task_create(file, NULL, req->offset, req->len, req->why);
	int err;

	if (IS_ERR(task))
		return PTR_ERR(task);
	err = execute(task, req, req->why);
	memset(req->report, 0, sizeof(req->report));
	if (!err && task->flags & YONDER_WIRE_TASK_COMBINE)
		strscpy(req->report, task->jobs[0]->outcome.report, sizeof(req->report));
	kref_put(&task->ref, task_free);
	return err;
}

int yonder_region_copy_range(struct file *file, struct file *source, struct yonder_copy_range *req)
{
	struct region_task *task;
	int err;

	if (yonder_file_region(file) == yonder_file_region(source))
		return yonder_why(req->why, -EINVAL, "a region cannot be copied to itself");
	task = task_create(file, source, req->offset, req->len, req->why);
	if (IS_ERR(task))
		return PTR_ERR(task);
	err = execute(task, NULL, req->why);
	req->ferried = atomic64_read(&task->via_host);
	kref_put(&task->ref, task_free);
	return err;
}

int yonder_region_tasks_init(void)
{
	task_wq = alloc_workqueue("yonder_run", WQ_UNBOUND, 0);
	return task_wq ? 0 : -ENOMEM;
}

void yonder_region_tasks_exit(void)
{
	destroy_workqueue(task_wq);
}
