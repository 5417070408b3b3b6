// SPDX-License-Identifier: GPL-2.0-only
/*
 * The I/O path of a disk. The block layer splits reads and writes at stripes, so
 * each request is one transfer, straight from its own pages, and ends where its
 * completion is found. Nothing here allocates, since the disk may be swap.
 *
 * Transfers ride out reconnects, and ask here whether to wait on. So there is no
 * time-out handler and nothing is ever requeued.
 */

#include <linux/backing-dev.h>
#include <linux/llist.h>
#include <linux/nmi.h>
#include <linux/scatterlist.h>
#include <linux/sched/mm.h>

#include "base/compat.h"
#include "base/deadline.h"
#include "disk/queue.h"

#define QUEUE_DEPTH		128
#define SEGMENTS_MAX		32

/* Zeroing is not split for us, and goes a stripe at a time. */
#define ZERO_MAX		(8 * YONDER_STRIPE)

/* Seconds that a request may wait on a disk that is forced off, or a host that is halting. */
#define GRACE_TIMEOUT		2U
/* Seconds that a request may wait while a program is trying to power the host off. */
#define POWEROFF_TIMEOUT	10U

/* The most of the kernel's dirty limit that one disk may take. */
#define DIRTY_PERCENT		25

/*
 * For this long after a request has timed out, none waits for a server that is down. md
 * repeats a failed write a sector at a time, and each would take the whole time-out.
 */
#define FAIL_FAST_MS		1000

#define FLUSH_TRY_MS		1000
#define REMIND_AFTER		(5 * NSEC_PER_SEC)
#define REMIND_EVERY_MS		(60 * MSEC_PER_SEC)

/**
 * struct disk_cmd - the driver's part of a request
 * @node: among those that wait for the last of their batch
 * @started: when the request came
 * @transfer: the one in flight
 * @flush_work: a flush sleeps
 * @sg: the request's pages
 */
struct disk_cmd {
	struct llist_node node;
	u64 started;
	struct yonder_transfer transfer;
	struct work_struct flush_work;
	struct scatterlist sg[SEGMENTS_MAX];
};

struct batch {
	struct llist_head commands;
} ____cacheline_aligned_in_smp;

static struct workqueue_struct *flush_wq;

static const char *explain(int err)
{
	switch (err) {
	case -ECANCELED:
		return "the disk has been given up";
	case -EROFS:
		return "the disk is attached read-only";
	default:
		return yonder_transfer_explain(err);
	}
}

static void end_request(struct request *rq, int err)
{
	struct yonder_disk_queue *queue = rq->q->queuedata;

	if (unlikely(err) && xchg(&queue->last_error, err) != err)
		pr_warn_ratelimited("%s: failing requests: %s (%pe)\n", queue->gendisk->disk_name,
				    explain(err), ERR_PTR(err));
	blk_mq_end_request(rq, err ? BLK_STS_IOERR : BLK_STS_OK);
}

/*
 * The tasks behind a waiting request sleep where no driver can wake them. They have
 * not hung, so the log hears of the wait from here, and the detector skips its turn.
 */
static void report_waiting(struct yonder_disk_queue *queue, u64 waited)
{
	s64 next = atomic64_read(&queue->next_reminder);

	if (waited < NSEC_PER_SEC)
		return;
	reset_hung_task_detector();
	if (waited >= REMIND_AFTER && ktime_get_boottime_ns() >= next &&
	    atomic64_try_cmpxchg(&queue->next_reminder, &next, yonder_deadline_ms(REMIND_EVERY_MS)))
		pr_warn("%s: requests are waiting for a server; 'yonder disk detach /dev/%s --force' fails them\n",
			queue->gendisk->disk_name, queue->gendisk->disk_name);
}

/*
 * Halting ends the connections for good. Writers must then not wait for long,
 * since the task that is at it may be one, in reclaim. Readers had better wait
 * than be killed for a page that cannot be swapped in.
 */
static bool outlasts_halt(struct request *rq, u64 waited)
{
	if (likely(system_state <= SYSTEM_RUNNING))
		return false;
	if (req_op(rq) == REQ_OP_READ)
		return waited >= yonder_io_deadline() - ktime_get_boottime_ns();
	return waited >= GRACE_TIMEOUT * NSEC_PER_SEC;
}

/* @rq cannot be sent now. Zero if it is to wait on, or else the error to end it with. */
static int check_waiting(struct request *rq)
{
	struct disk_cmd *command = blk_mq_rq_to_pdu(rq);
	struct yonder_disk_queue *queue = rq->q->queuedata;
	u64 now = ktime_get_boottime_ns(), waited = now - command->started;
	bool fail_fast = now < READ_ONCE(queue->fail_fast_until) && req_op(rq) != REQ_OP_FLUSH;
	u64 timeout = READ_ONCE(queue->timeout);

	if ((READ_ONCE(queue->forced) && waited >= GRACE_TIMEOUT * NSEC_PER_SEC) ||
	    (waited >= POWEROFF_TIMEOUT * NSEC_PER_SEC && yonder_poweroff_pending()))
		WRITE_ONCE(queue->given_up, true);
	if (READ_ONCE(queue->given_up))
		return -ECANCELED;
	if (timeout && (waited >= timeout * NSEC_PER_SEC ||
			(fail_fast && yonder_transfer_server_down(&command->transfer)))) {
		WRITE_ONCE(queue->fail_fast_until, yonder_deadline_ms(FAIL_FAST_MS));
		return -ETIMEDOUT;
	}
	if (outlasts_halt(rq, waited))
		return -ETIMEDOUT;
	report_waiting(queue, waited);
	return 0;
}

static int transfer_give_up(struct yonder_transfer *transfer)
{
	return check_waiting(blk_mq_rq_from_pdu(container_of(transfer, struct disk_cmd, transfer)));
}

/* In short tries: when memory is short, one worker serves the flushes of all disks. */
static void flush(struct work_struct *work)
{
	struct disk_cmd *command = container_of(work, struct disk_cmd, flush_work);
	struct request *rq = blk_mq_rq_from_pdu(command);
	struct yonder_disk_queue *queue = rq->q->queuedata;
	unsigned int noio = memalloc_noio_save();
	int err = yonder_region_flush(queue->handle.region, yonder_deadline_ms(FLUSH_TRY_MS));

	memalloc_noio_restore(noio);
	if (err == -ETIMEDOUT || err == -ENOMEM) {
		err = check_waiting(rq);
		if (!err) {
			queue_work(flush_wq, work);
			return;
		}
	}
	end_request(rq, err);
}

/* Send what @rq has in the stripe at @offset. */
static void send_piece(struct request *rq, u64 offset, u64 left, struct yonder_plug *plug)
{
	struct disk_cmd *command = blk_mq_rq_to_pdu(rq);
	struct yonder_disk_queue *queue = rq->q->queuedata;

	command->transfer.offset = offset;
	command->transfer.len = min_t(u64, left, yonder_stripe_left(offset));
	yonder_transfer_submit(queue->handle.region, &command->transfer, plug);
}

static void transfer_ended(struct yonder_transfer *transfer, int status)
{
	struct request *rq = blk_mq_rq_from_pdu(container_of(transfer, struct disk_cmd, transfer));
	u64 end = (blk_rq_pos(rq) << SECTOR_SHIFT) + blk_rq_bytes(rq);
	u64 done = transfer->offset + transfer->len;

	if (unlikely(!status && done < end))
		send_piece(rq, done, end - done, NULL);
	else
		end_request(rq, status);
}

static int prepare_transfer(struct yonder_disk_queue *queue, struct request *rq)
{
	struct disk_cmd *command = blk_mq_rq_to_pdu(rq);
	struct yonder_transfer *transfer = &command->transfer;

	/* The block layer only warns of a write to a read-only disk. */
	if (unlikely(op_is_write(req_op(rq)) && !(queue->handle.flags & YONDER_OPEN_WRITE)))
		return -EROFS;
	transfer->flush = rq->cmd_flags & REQ_FUA;

	switch (req_op(rq)) {
	case REQ_OP_READ:
	case REQ_OP_WRITE:
		if (WARN_ON_ONCE(blk_rq_bytes(rq) >
				 yonder_stripe_left(blk_rq_pos(rq) << SECTOR_SHIFT)))
			return -EINVAL;
		transfer->op = rq_data_dir(rq) ? YONDER_TRANSFER_WRITE : YONDER_TRANSFER_READ;
		transfer->sg = command->sg;
		transfer->nents = blk_rq_map_sg(rq, command->sg);
		return 0;
	case REQ_OP_DISCARD:
	case REQ_OP_WRITE_ZEROES:
		transfer->op = YONDER_TRANSFER_ZERO;
		return 0;
	default:
		return -EOPNOTSUPP;
	}
}

static void issue(struct request *rq, struct yonder_plug *plug)
{
	struct disk_cmd *command = blk_mq_rq_to_pdu(rq);
	struct yonder_disk_queue *queue = rq->q->queuedata;
	int err;

	blk_mq_start_request(rq);
	if (unlikely(READ_ONCE(queue->given_up))) {
		end_request(rq, -ECANCELED);
		return;
	}
	command->started = ktime_get_boottime_ns();
	if (req_op(rq) == REQ_OP_FLUSH) {
		queue_work(flush_wq, &command->flush_work);
		return;
	}
	err = prepare_transfer(queue, rq);
	if (unlikely(err))
		end_request(rq, err);
	else
		send_piece(rq, blk_rq_pos(rq) << SECTOR_SHIFT, blk_rq_bytes(rq), plug);
}

/* A task's plugged requests. */
static void queue_rqs(yonder_rq_list_t *list)
{
	struct yonder_plug plug;
	struct request *rq;

	yonder_plug_init(&plug);
	while ((rq = yonder_rq_list_pop(list)))
		issue(rq, &plug);
	yonder_unplug(&plug);
}

static void commit_rqs(struct blk_mq_hw_ctx *hctx)
{
	struct batch *batch = hctx->driver_data;
	struct disk_cmd *command, *next;
	struct yonder_plug plug;

	yonder_plug_init(&plug);
	llist_for_each_entry_safe(command, next, llist_del_all(&batch->commands), node)
		issue(blk_mq_rq_from_pdu(command), &plug);
	yonder_unplug(&plug);
}

/* Those that come one by one, as from md or a scheduler, share doorbells too. */
static blk_status_t queue_rq(struct blk_mq_hw_ctx *hctx, const struct blk_mq_queue_data *data)
{
	struct disk_cmd *command = blk_mq_rq_to_pdu(data->rq);
	struct batch *batch = hctx->driver_data;

	if (data->last && llist_empty(&batch->commands)) {
		issue(data->rq, NULL);
		return BLK_STS_OK;
	}
	llist_add(&command->node, &batch->commands);
	if (data->last)
		commit_rqs(hctx);
	return BLK_STS_OK;
}

static int init_hctx(struct blk_mq_hw_ctx *hctx, void *data, unsigned int nr)
{
	struct batch *batch = kzalloc_node(sizeof(*batch), GFP_KERNEL, hctx->numa_node);

	hctx->driver_data = batch;
	return batch ? 0 : -ENOMEM;
}

static void exit_hctx(struct blk_mq_hw_ctx *hctx, unsigned int nr)
{
	kfree(hctx->driver_data);
}

static int init_request(struct blk_mq_tag_set *tags, struct request *rq, unsigned int hctx,
			yonder_request_node_t node)
{
	struct disk_cmd *command = blk_mq_rq_to_pdu(rq);

	command->transfer = (struct yonder_transfer){
		.deadline = U64_MAX,
		.give_up = transfer_give_up,
		.end = transfer_ended,
	};
	INIT_WORK(&command->flush_work, flush);
	sg_init_table(command->sg, SEGMENTS_MAX);
	return 0;
}

static const struct blk_mq_ops queue_ops = {
	.queue_rq = queue_rq,
	.commit_rqs = commit_rqs,
	.queue_rqs = queue_rqs,
	.init_hctx = init_hctx,
	.exit_hctx = exit_hctx,
	.init_request = init_request,
};

int yonder_disk_queue_init(struct yonder_disk_queue *queue)
{
	struct queue_limits limits = {
		.logical_block_size = SECTOR_SIZE,
		.physical_block_size = SECTOR_SIZE,
		.chunk_sectors = YONDER_STRIPE >> SECTOR_SHIFT,
		.max_hw_sectors = YONDER_STRIPE >> SECTOR_SHIFT,
		.max_segments = SEGMENTS_MAX,
		.max_segment_size = YONDER_STRIPE,
		.discard_granularity = SECTOR_SIZE,
		.max_hw_discard_sectors = ZERO_MAX >> SECTOR_SHIFT,
		.max_write_zeroes_sectors = ZERO_MAX >> SECTOR_SHIFT,
	};
	int err;

	queue->tags = (struct blk_mq_tag_set){
		.ops = &queue_ops,
		.nr_hw_queues = num_possible_cpus(),
		.queue_depth = QUEUE_DEPTH,
		.cmd_size = sizeof(struct disk_cmd),
		.numa_node = NUMA_NO_NODE,
		.flags = BLK_MQ_F_NO_SCHED_BY_DEFAULT,
	};
	err = blk_mq_alloc_tag_set(&queue->tags);
	if (err)
		return err;

	/* A WRITE that has completed is, until flushed, like one in a drive's cache. */
	queue->gendisk = yonder_alloc_cached_disk(&queue->tags, &limits, queue);
	if (IS_ERR(queue->gendisk)) {
		blk_mq_free_tag_set(&queue->tags);
		return PTR_ERR(queue->gendisk);
	}

	/* A disk that waits would otherwise take all of the limit, and stop every other writer. */
	queue->gendisk->bdi->capabilities |= BDI_CAP_STRICTLIMIT;
	bdi_set_max_ratio(queue->gendisk->bdi, DIRTY_PERCENT);
	return 0;
}

void yonder_disk_queue_destroy(struct yonder_disk_queue *queue)
{
	put_disk(queue->gendisk);
	blk_mq_free_tag_set(&queue->tags);
}

int yonder_disk_queues_init(void)
{
	flush_wq = alloc_workqueue("yonder_disk", WQ_PERCPU | WQ_MEM_RECLAIM | WQ_HIGHPRI, 0);
	return flush_wq ? 0 : -ENOMEM;
}

void yonder_disk_queues_exit(void)
{
	destroy_workqueue(flush_wq);
	yonder_poweroff_exit();
}
