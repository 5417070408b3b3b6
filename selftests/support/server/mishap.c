// SPDX-License-Identifier: GPL-2.0-only
/*
 * Preloaded into yonderd, this has its device misbehave while a file of that name is in
 * the directory $MISHAPS:
 *
 *   slow     deregistering a MiB or more hangs, and makes the file "hanging"
 *   fatal    the next asynchronous event is DEVICE_FATAL, which deletes the file
 *   deaf     no asynchronous event tells of a change to its addresses
 *   unwarned the connection manager does not tell of its removal
 *   defunct  queue pairs and registrations cannot be destroyed
 *
 * It also logs how each queue pair was connected, and each completion queue's vector.
 */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The strict NIC's preload may come next, and has no versions. */
#define NEXT(name)	((typeof(name) *)dlsym(RTLD_NEXT, #name))

static const char *path_of(const char *name)
{
	static __thread char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", getenv("MISHAPS"), name);
	return path;
}

static bool befalls(const char *name)
{
	return !access(path_of(name), F_OK);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	while (mr->length >= 1 << 20 && befalls("slow")) {
		close(creat(path_of("hanging"), 0600));
		usleep(10000);
	}
	return befalls("defunct") ? EIO : NEXT(ibv_dereg_mr)(mr);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	return befalls("defunct") ? EIO : NEXT(ibv_destroy_qp)(qp);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	int err = NEXT(ibv_get_async_event)(context, event);

	if (!err && !unlink(path_of("fatal"))) {
		ibv_ack_async_event(event);
		event->event_type = IBV_EVENT_DEVICE_FATAL;
	}
	if (!err && event->event_type == IBV_EVENT_GID_CHANGE && befalls("deaf"))
		event->event_type = IBV_EVENT_SM_CHANGE;
	return err;
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	int err = NEXT(rdma_get_cm_event)(channel, event);

	if (!err && (*event)->event == RDMA_CM_EVENT_DEVICE_REMOVAL && befalls("unwarned"))
		(*event)->event = RDMA_CM_EVENT_TIMEWAIT_EXIT;
	return err;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	int err = NEXT(ibv_modify_qp)(qp, attr, mask);
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr now;

	if (!err && attr->qp_state == IBV_QPS_RTS &&
	    !ibv_query_qp(qp, &now, IBV_QP_AV | IBV_QP_TIMEOUT | IBV_QP_MIN_RNR_TIMER, &init))
		fprintf(stderr, "queue pair: tos=%u timeout=%u rnr=%u atomics=%d\n",
			now.ah_attr.grh.traffic_class, now.timeout, now.min_rnr_timer,
			!!(now.qp_access_flags & IBV_ACCESS_REMOTE_ATOMIC));
	return err;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	fprintf(stderr, "completion queue: vector=%d\n", comp_vector);
	return NEXT(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
}
