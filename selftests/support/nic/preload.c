// SPDX-License-Identifier: GPL-2.0-only
/*
 * The strict NIC's half in a program. A program posts and polls without the
 * kernel, so the module cannot see its work requests. Preloaded, this counts the
 * room in its send queues, and refuses atomics as Intel's driver does.
 */

#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "send_queue.h"

#define NIC_PARAMETER	"/sys/module/strict_nic/parameters/nic"
#define BUCKETS		256

/* The function of libibverbs that the one of this name hides. */
#define REAL(name)	((typeof(name) *)dlvsym(RTLD_NEXT, #name, "IBVERBS_1.1"))

struct strict_qp {
	struct strict_qp *next;
	struct ibv_qp *qp;
	bool signals_all;
	bool refuses_atomics;
	struct send_queue sq;
	__u64 signals[];
};

/* Queue pairs by their number. A bucket's lock also covers their send queues. */
static struct bucket {
	pthread_mutex_t lock;
	struct strict_qp *first;
} buckets[BUCKETS];

static struct ibv_context_ops rxe;

/* Locks the bucket, and gives the link to that queue pair, or the one at the bucket's end. */
static struct strict_qp **lock_qp(const struct ibv_context *context, __u32 number)
{
	struct strict_qp **link = &buckets[number % BUCKETS].first;

	pthread_mutex_lock(&buckets[number % BUCKETS].lock);
	while (*link && ((*link)->qp->context != context || (*link)->qp->qp_num != number))
		link = &(*link)->next;
	return link;
}

static void unlock_qp(__u32 number)
{
	pthread_mutex_unlock(&buckets[number % BUCKETS].lock);
}

static bool nic_is_intel(void)
{
	FILE *file = fopen(NIC_PARAMETER, "re");
	char name[16];

	if (!file || !fgets(name, sizeof(name), file)) {
		perror(NIC_PARAMETER);
		abort();
	}
	fclose(file);
	return !strcmp(name, "intel\n");
}

static int check_request(const struct strict_qp *strict, const struct ibv_send_wr *wr, __u32 ahead)
{
	if (strict->refuses_atomics &&
	    (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD))
		return -EINVAL;
	return ahead < send_queue_room(&strict->sq) ? 0 : -ENOMEM;
}

/* Posts the requests before the first that is refused, and counts those. */
static int post_checked(struct strict_qp *strict, struct ibv_send_wr *first,
			struct ibv_send_wr **bad)
{
	struct ibv_send_wr **link, *wr, *stop;
	int refusal = 0, err = 0;
	__u32 ahead = 0;

	for (link = &first; *link; link = &(*link)->next) {
		refusal = check_request(strict, *link, ahead++);
		if (refusal)
			break;
	}
	stop = *link;
	*link = NULL;
	if (first)
		err = rxe.post_send(strict->qp, first, bad);
	*link = stop;
	if (err)
		stop = *bad;
	else if (refusal)
		*bad = stop;

	for (wr = first; wr && wr != stop; wr = wr->next)
		send_queue_post(&strict->sq,
				strict->signals_all || wr->send_flags & IBV_SEND_SIGNALED);
	return err ? err : -refusal;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct strict_qp *strict = *lock_qp(qp->context, qp->qp_num);
	int err = strict ? post_checked(strict, wr, bad) : rxe.post_send(qp, wr, bad);

	unlock_qp(qp->qp_num);
	return err;
}

static int poll_cq(struct ibv_cq *cq, int entries, struct ibv_wc *wc)
{
	int i, count = rxe.poll_cq(cq, entries, wc);

	for (i = 0; i < count; i++) {
		struct strict_qp *strict = *lock_qp(cq->context, wc[i].qp_num);

		if (strict)
			send_queue_poll(&strict->sq, wc[i].status == IBV_WC_SUCCESS,
					wc[i].opcode & IBV_WC_RECV);
		unlock_qp(wc[i].qp_num);
	}
	return count;
}

/* Posting and polling are inline, and go through the context. */
struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = REAL(ibv_open_device)(device);

	if (context) {
		rxe = context->ops;
		context->ops.post_send = post_send;
		context->ops.poll_cq = poll_cq;
	}
	return context;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp *qp = REAL(ibv_create_qp)(pd, attr);
	struct strict_qp *strict;

	if (!qp)
		return NULL;
	strict = calloc(1, sizeof(*strict) + attr->cap.max_send_wr * sizeof(strict->signals[0]));
	if (!strict) {
		REAL(ibv_destroy_qp)(qp);
		errno = ENOMEM;
		return NULL;
	}
	strict->qp = qp;
	strict->signals_all = attr->sq_sig_all;
	strict->refuses_atomics = nic_is_intel();
	strict->sq.depth = attr->cap.max_send_wr;
	strict->sq.signals = strict->signals;

	*lock_qp(qp->context, qp->qp_num) = strict;
	unlock_qp(qp->qp_num);
	return qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	int err = REAL(ibv_modify_qp)(qp, attr, mask);
	struct strict_qp *strict = *lock_qp(qp->context, qp->qp_num);

	if (strict && !err && mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_RESET)
		send_queue_reset(&strict->sq);
	unlock_qp(qp->qp_num);
	return err;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct strict_qp **link = lock_qp(qp->context, qp->qp_num), *strict = *link;

	if (strict)
		*link = strict->next;
	unlock_qp(qp->qp_num);
	free(strict);
	return REAL(ibv_destroy_qp)(qp);
}
