/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The threads that answer calls. Each lane belongs to one of them, which takes
 * calls straight off the lane's completion queue and answers on the spot.
 *
 * A worker may be starved of CPU at any instruction, so it shares no lock with
 * the control thread. The control thread owns a lane's queue pair, and destroys
 * it only while the worker is outside the lane. The worker frees the rest.
 */
#ifndef _YONDERD_WORKER_H
#define _YONDERD_WORKER_H

#include <pthread.h>

#include "core/mr.h"
#include "offload/snapshot.h"
#include "rdma/nic.h"

/* Only one send in so many is signalled, so the send queue is longer than the calls. */
#define CALL_SEND_DEPTH	64

struct call_lane;

struct worker {
	pthread_t thread;
	struct snapshots *snapshots;
	struct snapshot_reader *reader;
	struct ibv_comp_channel *channels[SERVER_DEVICES_MAX];	/* by device, if it had a lane */
	u32 leaving;			/* a bit for each channel that the worker is to destroy */
	u32 asked;			/* the bits that the control thread has set in @leaving */
	u32 dead;			/* a bit for each that reports only errors */
	int control_fd;			/* an eventfd that wakes the control thread */
	int wake_fd;
	bool stopping;
	struct call_lane *arrivals;	/* a stack, from the control thread */
	struct list_head lanes;
};

struct workers {
	u32 count;
	u32 next;
	struct worker threads[READERS_MAX];
};

/* Start a worker for each reader of @snapshots. Logs why it fails. */
int workers_start(struct workers *workers, struct snapshots *snapshots, int control_fd);

/* Wait for the threads to end. Their lanes can then be closed at once. */
void workers_stop(struct workers *workers);

/* Free the workers, once all lanes have been released. */
void workers_free(struct workers *workers);

/* Have the workers let go of @nic, whose lanes have been released. False until they have. */
bool workers_leave(struct workers *workers, const struct nic *nic);

/* Give a worker a new lane, whose queue pair must use call_lane_cq() for both directions. */
struct call_lane *call_lane_create(struct workers *workers, struct nic *nic);
struct ibv_cq *call_lane_cq(const struct call_lane *lane);
int call_lane_open(struct call_lane *lane, struct ibv_qp *qp, u64 connection);

/* Begin no more calls. False, for now, if the worker is still inside. */
bool call_lane_close(struct call_lane *lane);

/* Hand @lane to its worker to free, once it is closed and its queue pair destroyed. */
void call_lane_release(struct call_lane *lane);

#endif /* _YONDERD_WORKER_H */
