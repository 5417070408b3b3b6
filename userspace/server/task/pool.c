// SPDX-License-Identifier: GPL-2.0-only

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <linux/kernel.h>
#include <linux/ktime.h>

#include "task/pool.h"
#include "util/log.h"

/* A job that is not used for this long is ended. */
#define IDLE_NS	(2 * NSEC_PER_SEC)

void job_pool_end(struct job_pool *pool, struct job_slot *slot)
{
	job_halt(slot->job);
	list_move_tail(&slot->node, &pool->dying);
}

static void slot_free(struct job_slot *slot)
{
	job_destroy(slot->job);
	list_del(&slot->node);
	free(slot);
}

/* Jobs keep nothing that a later request needs, so an idle one can always make way. */
static bool make_room(struct job_pool *pool)
{
	struct job_slot *slot;

	if (list_count_nodes(&pool->dying) >= JOBS_MAX)
		return false;
	if (list_count_nodes(&pool->live) < JOBS_MAX)
		return true;
	list_for_each_entry(slot, &pool->live, node) {
		if (!slot->busy) {
			job_pool_end(pool, slot);
			return true;
		}
	}
	return false;
}

int job_pool_add(struct job_pool *pool, u64 connection, const struct yonder_wire_task *request,
		 struct job_slot **slot)
{
	struct job *job;
	int err;

	if (!make_room(pool))
		return -EBUSY;
	*slot = malloc(sizeof(**slot));
	err = *slot ? job_create(&pool->config, request, &job) : -ENOMEM;
	if (err) {
		free(*slot);
		return err;
	}
	**slot = (struct job_slot){ .connection = connection, .id = request->job, .job = job };
	list_add_tail(&(*slot)->node, &pool->live);
	return 0;
}

void job_pool_cancel(struct job_pool *pool, u64 connection)
{
	struct job_slot *slot, *ahead;

	list_for_each_entry_safe(slot, ahead, &pool->live, node)
		if (slot->connection == connection)
			job_pool_end(pool, slot);
}

void job_pool_halt_in(struct job_pool *pool, const void *memory, size_t len)
{
	struct job_slot *slot;

	list_for_each_entry(slot, &pool->live, node) {
		if (slot->busy && job_uses(slot->job, memory, len)) {
			job_halt(slot->job);
			slot->lost_memory = true;
		}
	}
}

u64 job_pool_poll(struct job_pool *pool, u64 now)
{
	struct job_slot *slot, *ahead;
	u64 due = U64_MAX;

	list_for_each_entry_safe(slot, ahead, &pool->live, node) {
		if (slot->busy)
			continue;
		if (now >= slot->since + IDLE_NS)
			job_pool_end(pool, slot);
		else
			due = min_t(u64, due, slot->since + IDLE_NS);
	}
	list_for_each_entry_safe(slot, ahead, &pool->dying, node)
		if (job_ended(slot->job))
			slot_free(slot);
	return due;
}

int job_pool_init(struct job_pool *pool, const char *dir)
{
	INIT_LIST_HEAD(&pool->live);
	INIT_LIST_HEAD(&pool->dying);
	pool->config = (struct job_config){ dir, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
	return pool->config.wake_fd < 0 ? log_error(errno, "cannot create an eventfd: %m") : 0;
}

void job_pool_exit(struct job_pool *pool)
{
	struct job_slot *slot, *ahead;

	list_for_each_entry_safe(slot, ahead, &pool->live, node)
		job_pool_end(pool, slot);
	list_for_each_entry_safe(slot, ahead, &pool->dying, node)
		slot_free(slot);
	if (pool->config.wake_fd >= 0)
		close(pool->config.wake_fd);
}
