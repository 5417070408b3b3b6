// SPDX-License-Identifier: GPL-2.0-only

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <asm/byteorder.h>
#include <linux/kernel.h>
#include <linux/sizes.h>

#include "task/job.h"
#include "task/runner.h"

/* The server locks its memory, stacks too. */
#define STACK_SIZE	SZ_256K

/**
 * struct job - see job.h
 * @config: the server's
 * @thread: does the work
 * @wakeup: posted for each request, and on halting
 * @store_lock: held while the thread is in the store
 * @halted: it must not go there again
 * @hurried: it is to begin no further piece of this request
 * @answered: all from @cmd on is the control thread's to read
 * @ended: the thread is returning
 * @request: unchanged until it is answered, like @pieces
 * @pieces: one for each of the request's
 * @task: has code if it is built in
 * @runner: used if it is not
 * @cmd: the last call of the task
 * @started: the task has, and has given the next two
 * @edition: see struct yonder_wire_task_reply
 * @flags: YONDER_WIRE_TASK_* flags
 * @done: how many pieces are
 */
struct job {
	const struct job_config *config;
	pthread_t thread;
	sem_t wakeup;
	pthread_mutex_t store_lock;	/* never held across a wait */
	atomic_bool halted;
	atomic_bool hurried;
	atomic_bool answered;
	atomic_bool ended;

	struct yonder_wire_task request;
	struct job_piece pieces[YONDER_WIRE_PIECES];
	struct task task;
	struct runner runner;

	struct task_cmd cmd;
	bool started;
	u64 edition;
	u32 flags;
	u32 done;
};

static int execute(struct job *job, enum task_cmd_op op, void *data)
{
	job->cmd.op = op;
	if (job->task.code)
		task_execute(&job->task, &job->cmd, data);
	else
		runner_execute(&job->runner, &job->cmd);
	return job->cmd.status;
}

static int spawn(struct job *job)
{
	const char *dir = job->config->dir, *name = job->request.name;
	char path[PATH_MAX + YONDER_WIRE_NAME_SIZE + sizeof("/.so")];

	if (!dir)
		return task_cmd_fail(&job->cmd, ENOENT,
				  "it is not fill, copy or checksum, and the server has no --task-dir");
	snprintf(path, sizeof(path), "%s/%s.so", dir, name);
	if (access(path, F_OK) && errno == ENOENT)
		return task_cmd_fail(&job->cmd, ENOENT,
				  "it is not fill, copy or checksum, and there is no %s", path);
	return runner_spawn(&job->runner, path, &job->cmd);
}

static int start(struct job *job)
{
	const struct yonder_wire_task *request = &job->request;
	u32 args_len = le32_to_cpu(request->args_len);
	struct task_cmd *cmd = &job->cmd;
	char *args = stpcpy(cmd->text, request->name) + 1;
	int err;

	memcpy(args, request->args, args_len);
	cmd->len = args + args_len - cmd->text;
	err = job->task.code ? 0 : spawn(job);
	if (!err)
		err = execute(job, CMD_START, NULL);
	job->started = true;
	job->edition = cmd->edition;
	job->flags = cmd->flags;
	return err;
}

/* Takes the lock unless it fails. */
static int enter_store(struct job *job)
{
	pthread_mutex_lock(&job->store_lock);
	if (!job->halted)
		return 0;
	pthread_mutex_unlock(&job->store_lock);
	return task_cmd_fail(&job->cmd, ECANCELED, "it was halted");
}

static int copy_piece(struct job *job, void *to, const void *from, u32 len)
{
	int err = enter_store(job);

	if (err)
		return err;
	memmove(to, from, len);
	pthread_mutex_unlock(&job->store_lock);
	return 0;
}

static int map_in_place(struct job *job, const struct job_piece *piece)
{
	int err = enter_store(job);

	if (err)
		return err;
	if (piece->source)
		memmove(piece->memory, piece->source, job->cmd.len);
	err = execute(job, CMD_MAP, piece->memory);
	pthread_mutex_unlock(&job->store_lock);
	return err;
}

static int map_in_runner(struct job *job, const struct job_piece *piece)
{
	void *copy = runner_piece(&job->runner, job->cmd.offset);
	u32 len = job->cmd.len;
	int err = copy_piece(job, copy, piece->memory, len);

	if (!err)
		err = execute(job, CMD_MAP, NULL);
	if (err || !(job->flags & YONDER_WIRE_TASK_WRITES))
		return err;
	return copy_piece(job, piece->memory, copy, len);
}

static void serve(struct job *job)
{
	const struct yonder_wire_task *request = &job->request;
	u32 flags = le32_to_cpu(request->flags), count = le32_to_cpu(request->count);
	struct task_cmd *cmd = &job->cmd;

	job->done = 0;
	if (!job->started && start(job))
		return;
	if (request->edition && le64_to_cpu(request->edition) != job->edition) {
		task_cmd_fail(cmd, ENOEXEC, "it has been replaced during the run");
		return;
	}
	if (count && job->flags & ~flags & YONDER_WIRE_TASK_WRITES) {
		task_cmd_fail(cmd, EBADF, "it writes, and the region is open read-only");
		return;
	}

	memcpy(cmd->result, request->result, sizeof(cmd->result));
	if (flags & YONDER_WIRE_TASK_COMBINE) {
		memcpy(cmd->other, request->other, sizeof(cmd->other));
		execute(job, CMD_COMBINE, NULL);
	}
	while (job->done < count && !(job->done && job->hurried)) {
		cmd->offset = le64_to_cpu(request->pieces[job->done].offset);
		cmd->len = le32_to_cpu(request->pieces[job->done].len);
		if ((job->task.code ? map_in_place : map_in_runner)(job, &job->pieces[job->done]))
			return;
		job->done++;
	}
}

static void *work(void *arg)
{
	struct job *job = arg;

	while (!TEMP_FAILURE_RETRY(sem_wait(&job->wakeup)) && !job->halted) {
		serve(job);
		job->answered = true;
		eventfd_write(job->config->wake_fd, 1);
	}
	runner_kill(&job->runner);
	job->ended = true;
	eventfd_write(job->config->wake_fd, 1);
	return NULL;
}

static int start_thread(struct job *job)
{
	pthread_attr_t attr;
	int err;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, STACK_SIZE);
	err = pthread_create(&job->thread, &attr, work, job);
	pthread_attr_destroy(&attr);
	if (!err)
		pthread_setname_np(job->thread, "yonderd-job");
	return -err;
}

static void job_free(struct job *job)
{
	if (job->task.code)
		task_end(&job->task);
	else
		runner_destroy(&job->runner);
	pthread_mutex_destroy(&job->store_lock);
	sem_destroy(&job->wakeup);
	free(job);
}

int job_create(const struct job_config *config, const struct yonder_wire_task *request,
	       struct job **out)
{
	struct job *job = calloc(1, sizeof(*job));
	int err;

	if (!job)
		return -ENOMEM;
	job->config = config;
	job->request = *request;
	job->task.code = builtin_find(request->name);
	err = job->task.code ? 0 : runner_init(&job->runner);
	if (err) {
		free(job);
		return err;
	}
	sem_init(&job->wakeup, 0, 0);
	pthread_mutex_init(&job->store_lock, NULL);
	err = start_thread(job);
	if (err)
		job_free(job);
	else
		*out = job;
	return err;
}

bool job_suits(const struct job *job, const struct yonder_wire_task *request)
{
	return !strcmp(job->request.name, request->name) &&
	       job->request.args_len == request->args_len &&
	       !memcmp(job->request.args, request->args, le32_to_cpu(request->args_len));
}

void job_submit(struct job *job, const struct yonder_wire_task *request,
		const struct job_piece *pieces)
{
	job->request = *request;
	memcpy(job->pieces, pieces, le32_to_cpu(request->count) * sizeof(*pieces));
	job->hurried = false;
	job->answered = false;
	sem_post(&job->wakeup);
}

void job_hurry(struct job *job)
{
	job->hurried = true;
}

int job_answer(struct job *job, struct yonder_wire_task_reply *reply)
{
	const struct task_cmd *cmd = &job->cmd;

	if (!job->answered)
		return -EINPROGRESS;
	*reply = (struct yonder_wire_task_reply){
		.edition = cpu_to_le64(job->edition),
		.flags = cpu_to_le32(job->flags),
		.done = cpu_to_le32(job->done),
	};
	memcpy(reply->result, cmd->result, sizeof(reply->result));
	memcpy(reply->report, cmd->text, strnlen(cmd->text, sizeof(reply->report) - 1));
	return cmd->status;
}

bool job_uses(const struct job *job, const void *memory, size_t len)
{
	for (u32 i = 0; i < le32_to_cpu(job->request.count); i++)
		if ((uintptr_t)job->pieces[i].memory - (uintptr_t)memory < len ||
		    (uintptr_t)job->pieces[i].source - (uintptr_t)memory < len)
			return true;
	return false;
}

void job_halt(struct job *job)
{
	job->halted = true;
	/* Wait for the last one who saw it running. */
	pthread_mutex_lock(&job->store_lock);
	pthread_mutex_unlock(&job->store_lock);
	if (!job->task.code)
		runner_interrupt(&job->runner);
	sem_post(&job->wakeup);
}

bool job_ended(const struct job *job)
{
	return job->ended;
}

void job_destroy(struct job *job)
{
	pthread_join(job->thread, NULL);
	job_free(job);
}
