/* SPDX-License-Identifier: GPL-2.0-only */
/* The thread behind one of the control plane's workqueues. */
#ifndef _YONDERD_BACKGROUND_H
#define _YONDERD_BACKGROUND_H

#include <pthread.h>
#include <semaphore.h>

#include "core/workqueue.h"

struct background {
	pthread_t thread;
	sem_t started;
	struct workqueue *queue;	/* NULL tells the thread to end */
	int wake_fd;			/* an eventfd, written after each piece of work */
};

/* Logs why it fails. */
int background_create(struct background *background, const char *name, int wake_fd);

/* It must have no work. */
void background_destroy(struct background *background);

/* As start_work() and wait_work() in struct server_ops. */
void background_start(struct background *background, struct workqueue *queue);
void background_wait(struct background *background);

#endif /* _YONDERD_BACKGROUND_H */
