// SPDX-License-Identifier: GPL-2.0-only

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "rdma/background.h"
#include "util/log.h"

static void *thread_main(void *arg)
{
	struct background *background = arg;

	while (!TEMP_FAILURE_RETRY(sem_wait(&background->started)) && background->queue) {
		workqueue_execute(background->queue);
		eventfd_write(background->wake_fd, 1);
	}
	return NULL;
}

int background_create(struct background *background, const char *name, int wake_fd)
{
	int err;

	background->wake_fd = wake_fd;
	sem_init(&background->started, 0, 0);
	err = pthread_create(&background->thread, NULL, thread_main, background);
	if (err)
		return log_error(err, "cannot start a thread: %s", strerror(err));
	pthread_setname_np(background->thread, name);
	return 0;
}

void background_destroy(struct background *background)
{
	background_start(background, NULL);
	pthread_join(background->thread, NULL);
}

void background_start(struct background *background, struct workqueue *queue)
{
	background->queue = queue;
	sem_post(&background->started);
}

void background_wait(struct background *background)
{
	struct pollfd wake = { background->wake_fd, POLLIN };
	eventfd_t count;

	poll(&wake, 1, -1);
	eventfd_read(background->wake_fd, &count);
}
