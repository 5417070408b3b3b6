// SPDX-License-Identifier: GPL-2.0-only
/* Copying stripes whose source is on another server than their target. */

#include <linux/mm.h>
#include <linux/scatterlist.h>
#include <linux/vmalloc.h>

#include "base/deadline.h"
#include "fabric/copier.h"
#include "region/task/private.h"

#define SLOTS		4
#define STRIPE_PAGES	(YONDER_STRIPE / PAGE_SIZE)

/* Room for one stripe, and the transfer that is filling or emptying it. */
struct copy_slot {
	struct region_copy *copy;
	struct yonder_transfer transfer;
	struct scatterlist sg[STRIPE_PAGES];
	u8 bytes[YONDER_STRIPE] __aligned(PAGE_SIZE);
};

struct region_copy {
	struct yonder_copier copier;
	struct region_task *task;
	struct task_chunk *chunk;
	struct copy_slot slots[SLOTS];
};

static void transfer_end(struct yonder_transfer *transfer, int status)
{
	struct copy_slot *slot = container_of(transfer, struct copy_slot, transfer);

	yonder_copier_end(&slot->copy->copier, slot - slot->copy->slots, status);
}

static int read_stripe(struct yonder_copier *copier, unsigned int nr)
{
	struct region_copy *copy = container_of(copier, struct region_copy, copier);
	struct task_chunk *chunk = copy->chunk;
	struct copy_slot *slot = &copy->slots[nr];
	u32 i, len, nents;
	u64 offset;

	if (!chunk->todo)
		return 0;
	len = yonder_chunk_piece(copy->task, chunk, __ffs64(chunk->todo), &offset);
	chunk->todo &= chunk->todo - 1;
	atomic64_add(len, &copy->task->via_host);

	nents = DIV_ROUND_UP(len, PAGE_SIZE);
	sg_init_table(slot->sg, nents);
	for (i = 0; i < nents; i++)
		sg_set_page(&slot->sg[i], vmalloc_to_page(slot->bytes + i * PAGE_SIZE),
			    min_t(u32, len - i * PAGE_SIZE, PAGE_SIZE), 0);
	slot->copy = copy;
	slot->transfer = (struct yonder_transfer) {
		.op = YONDER_TRANSFER_READ,
		.offset = offset,
		.len = len,
		.nents = nents,
		.sg = slot->sg,
		.deadline = yonder_io_deadline(),
		.end = transfer_end,
	};
	yonder_transfer_submit(yonder_file_region(copy->task->source), &slot->transfer, NULL);
	return 1;
}

static int write_stripe(struct yonder_copier *copier, unsigned int nr)
{
	struct region_copy *copy = container_of(copier, struct region_copy, copier);
	struct yonder_transfer *transfer = &copy->slots[nr].transfer;

	transfer->op = YONDER_TRANSFER_WRITE;
	transfer->flush = true;
	transfer->once = copy->task->region->shared;
	transfer->issuer = &copy->task->issuer;
	yonder_transfer_submit(copy->task->region, transfer, NULL);
	return 1;
}

int yonder_job_copy_via_host(struct task_job *job, struct task_chunk *chunk)
{
	struct region_copy *copy = job->copy ?: vzalloc(sizeof(*copy));

	if (!copy)
		return -ENOMEM;
	job->copy = copy;
	copy->copier = (struct yonder_copier) { .read = read_stripe, .write = write_stripe };
	copy->task = job->task;
	copy->chunk = chunk;
	return yonder_copier_run(&copy->copier, SLOTS);
}
