// SPDX-License-Identifier: GPL-2.0-only

#include "core/server.h"

void workqueues_init(struct server *server)
{
	for (enum workqueue_id id = 0; id < WORKQUEUES; id++) {
		struct workqueue *queue = &server->workqueues[id];

		*queue = (struct workqueue){ .server = server, .id = id };
		for (u32 priority = 0; priority < WORK_PRIORITIES; priority++)
			INIT_LIST_HEAD(&queue->waiting[priority]);
	}
}

void work_queue(struct workqueue *queue, struct work *work, enum work_priority priority)
{
	list_move_tail(&work->node, &queue->waiting[priority]);
	if (!queue->running)
		server_wake_at(queue->server, queue->server->now);
}

void workqueue_execute(struct workqueue *queue)
{
	queue->running->func(queue->server, queue->running);
	__atomic_store_n(&queue->finished, true, __ATOMIC_RELEASE);
}

static void start_next(struct workqueue *queue)
{
	for (u32 priority = 0; priority < WORK_PRIORITIES && !queue->running; priority++)
		queue->running = list_first_entry_or_null(&queue->waiting[priority], struct work,
							  node);
	if (!queue->running)
		return;
	list_del_init(&queue->running->node);
	queue->finished = false;
	queue->server->ops->start_work(queue);
}

static bool workqueue_poll(struct workqueue *queue)
{
	bool ended = false;

	if (!queue->running)
		start_next(queue);
	while (queue->running && __atomic_load_n(&queue->finished, __ATOMIC_ACQUIRE)) {
		struct work *work = queue->running;

		queue->running = NULL;
		work->done(queue->server, work);
		start_next(queue);
		ended = true;
	}
	return ended;
}

bool workqueues_poll(struct server *server)
{
	bool ended = false;

	for (enum workqueue_id id = 0; id < WORKQUEUES; id++)
		ended |= workqueue_poll(&server->workqueues[id]);
	return ended;
}

void workqueue_flush(struct workqueue *queue)
{
	for (workqueue_poll(queue); queue->running; workqueue_poll(queue))
		queue->server->ops->wait_work(queue);
}
