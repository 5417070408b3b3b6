// SPDX-License-Identifier: GPL-2.0-only
/*
 * The I/O path of a disk. The block layer splits reads and writes at stripes, so
 * each request is one transfer, straight from its own pages, and ends where its
 * completion is found. Nothing here allocates, since the disk may be swap.
 *
 * Transfers keep their own deadlines and ride out reconnects, so there is no
 * time-out handler and nothing is ever requeued.
 */

#include <linux/llist.h>
#include <linux/scatterlist.h>
#include <linux/sched/mm.h>

#include "compat.h"
#include "region/disk_queue.h"

#define QUEUE_DEPTH		128
#define SEGMENTS_MAX		32

/* Zeroing is not split for us, and goes a stripe at a time. */
#define ZERO_MAX		(8 * YONDER_STRIPE)

#define SHUTDOWN_TIMEOUT	2U

/**
 * struct command - the driver's part of a request
 * @node: among those that wait for the last of their batch
 * @transfer: the one in flight; for a flush, only its deadline counts
 * @flush_work: a flush sleeps
 * @sg: the request's pages
 */
struct command {
	struct llist_node node;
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
	case -ETIMEDOUT:
		return "a server has been out of reach for the disk's time-out";
	case -EIO:
		return "a server has lost its data";
	case -ESTALE:
		return "this host was cut off, and another has had the region since";
	case -EIDRM:
		return "the region has been dropped";
	case -EROFS:
		return "the disk is attached read-only";
	default:
		return "the transfer failed";
	}
}

static void end_request(struct request *rq, int err)
{
	struct yonder_queue *queue = rq->q->queuedata;

	if (unlikely(err) && xchg(&queue->last_error, err) != err)
		pr_warn_ratelimited("%s: failing requests: %s (%pe)\n", queue->gendisk->disk_name,
				    explain(err), ERR_PTR(err));
	blk_mq_end_request(rq, err ? BLK_STS_IOERR : BLK_STS_OK);
}

static void flush(struct work_struct *work)
{
	struct command *command = container_of(work, struct command, flush_work);
	struct request *rq = blk_mq_rq_from_pdu(command);
	struct yonder_queue *queue = rq->q->queuedata;
	unsigned int noio = memalloc_noio_save();
	int err = yonder_region_flush(queue->handle.region, command->transfer.deadline);

	memalloc_noio_restore(noio);
	end_request(rq, err);
}

/* Send what @rq has in the stripe at @offset. */
static void send_piece(struct request *rq, u64 offset, u64 left, struct yonder_plug *plug)
{
	struct command *command = blk_mq_rq_to_pdu(rq);
	struct yonder_queue *queue = rq->q->queuedata;

	command->transfer.offset = offset;
	command->transfer.len = min_t(u64, left, yonder_stripe_left(offset));
	yonder_transfer_submit(queue->handle.region, &command->transfer, plug);
}

static void transfer_ended(struct yonder_transfer *transfer, int status)
{
	struct request *rq = blk_mq_rq_from_pdu(container_of(transfer, struct command, transfer));
	u64 end = (blk_rq_pos(rq) << SECTOR_SHIFT) + blk_rq_bytes(rq);
	u64 done = transfer->offset + transfer->len;

	if (unlikely(!status && done < end))
		send_piece(rq, done, end - done, NULL);
	else
		end_request(rq, status);
}

/*
 * Shutting down ends the connections for good. Writers must then not wait for
 * long, since the task that is at it may be one, in reclaim. Readers had better
 * wait than be killed for a page that cannot be swapped in.
 */
static u64 deadline(struct yonder_queue *queue, struct request *rq)
{
	u32 seconds = READ_ONCE(queue->timeout);

	if (unlikely(system_state > SYSTEM_RUNNING) && req_op(rq) != REQ_OP_READ)
		seconds = min(seconds, SHUTDOWN_TIMEOUT);
	return ktime_get_boottime_ns() + (u64)seconds * NSEC_PER_SEC;
}

static int prepare_transfer(struct yonder_queue *queue, struct request *rq)
{
	struct command *command = blk_mq_rq_to_pdu(rq);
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
	struct command *command = blk_mq_rq_to_pdu(rq);
	struct yonder_queue *queue = rq->q->queuedata;
	int err;

	blk_mq_start_request(rq);
	command->transfer.deadline = deadline(queue, rq);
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
	struct command *command, *next;
	struct yonder_plug plug;

	yonder_plug_init(&plug);
	llist_for_each_entry_safe(command, next, llist_del_all(&batch->commands), node)
		issue(blk_mq_rq_from_pdu(command), &plug);
	yonder_unplug(&plug);
}

/* Those that come one by one, as from md or a scheduler, share doorbells too. */
static blk_status_t queue_rq(struct blk_mq_hw_ctx *hctx, const struct blk_mq_queue_data *data)
{
	struct command *command = blk_mq_rq_to_pdu(data->rq);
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
	struct command *command = blk_mq_rq_to_pdu(rq);

	command->transfer = (struct yonder_transfer){ .end = transfer_ended };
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

int yonder_queue_init(struct yonder_queue *queue)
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
		.cmd_size = sizeof(struct command),
		.numa_node = NUMA_NO_NODE,
		.flags = BLK_MQ_F_NO_SCHED_BY_DEFAULT,
	};
	err = blk_mq_alloc_tag_set(&queue->tags);
	if (err)
		return err;

	/* A WRITE that has completed is, until flushed, like one in a drive's cache. */
	queue->gendisk = yonder_alloc_cached_disk(&queue->tags, &limits, queue);
	if (IS_ERR(queue->gendisk))
		blk_mq_free_tag_set(&queue->tags);
	return PTR_ERR_OR_ZERO(queue->gendisk);
}

void yonder_queue_destroy(struct yonder_queue *queue)
{
	put_disk(queue->gendisk);
	blk_mq_free_tag_set(&queue->tags);
}

int yonder_queues_init(void)
{
	flush_wq = alloc_workqueue("yonder_disk", WQ_PERCPU | WQ_MEM_RECLAIM | WQ_HIGHPRI, 0);
	return flush_wq ? 0 : -ENOMEM;
}

void yonder_queues_exit(void)
{
	destroy_workqueue(flush_wq);
}
