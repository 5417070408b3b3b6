// SPDX-License-Identifier: GPL-2.0-only
/* An index through the interfaces that `yonder bench ycsb` does not use. It takes no lease. */
#include <errno.h>
#include <liburing.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "peers.h"

struct client {
	int fd;
	struct io_uring ring;
};

static struct plan plan;
static const char *name;
static uint32_t batch;

static const char *index_connect(void **connection)
{
	struct client *client = allocate(1, sizeof(*client));

	*connection = client;
	client->fd = yonder_open(name, YONDER_OPEN_WRITE);
	return client->fd < 0 ? yonder_error() : NULL;
}

static const char *index_sync(void *connection)
{
	return yonder_apply_log(((struct client *)connection)->fd) ? yonder_error() : NULL;
}

static void index_disconnect(void *connection)
{
	yonder_close(((struct client *)connection)->fd);
	free(connection);
}

static const char *ioctl_submit(void *connection, struct yonder_op *ops, size_t nr)
{
	struct yonder_submit submit = { .ops = (uintptr_t)ops, .nr = nr };
	const struct client *client = connection;

	return ioctl(client->fd, YONDER_IOC_SUBMIT, &submit) ? strerror(errno) : NULL;
}

static const char *uring_connect(void **connection)
{
	const char *error = index_connect(connection);
	struct client *client = *connection;
	int err;

	if (error)
		return error;
	err = io_uring_queue_init(PEER_DEPTH_MAX, &client->ring, 0);
	return err ? strerror(-err) : NULL;
}

/* The driver's loads and warm-ups come in batches of their own size. */
static const char *uring_submit(void *connection, struct yonder_op *ops, size_t nr)
{
	size_t part = nr > plan.batch ? nr : batch;
	struct client *client = connection;
	unsigned int posted = 0;
	struct io_uring_cqe *cqe;
	int err;

	for (size_t at = 0; at < nr; at += part, posted++)
		yonder_prep_uring(io_uring_get_sqe(&client->ring), client->fd, ops + at,
				  MIN(part, nr - at));
	err = io_uring_submit_and_wait(&client->ring, posted);
	while (err >= 0 && posted--) {
		err = io_uring_wait_cqe(&client->ring, &cqe);
		if (err)
			break;
		err = cqe->res;
		io_uring_cqe_seen(&client->ring, cqe);
	}
	return err < 0 ? strerror(-err) : NULL;
}

static void uring_disconnect(void *connection)
{
	io_uring_queue_exit(&((struct client *)connection)->ring);
	index_disconnect(connection);
}

int ioctl_main(const struct args *args)
{
	static const struct ycsb_store store = {
		index_connect, ioctl_submit, index_sync, index_disconnect
	};

	plan_parse(args, &plan);
	name = args->operand[0];
	return peer_run(args, &plan, &store);
}

int uring_main(const struct args *args)
{
	static const struct ycsb_store store = {
		uring_connect, uring_submit, index_sync, uring_disconnect
	};

	plan_parse(args, &plan);
	name = args->operand[0];
	batch = peer_deepen(args, &plan);
	return peer_run(args, &plan, &store);
}
