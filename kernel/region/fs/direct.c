// SPDX-License-Identifier: GPL-2.0-only
/*
 * A batch is cut into pieces, one for each stripe that an operation touches, and
 * goes out in rounds of bounded size. A round ends early at a barrier. Once
 * created, a batch needs nothing of its program's address space until the end, so
 * any task can issue the next round.
 */
#include <linux/file.h>
#include <linux/scatterlist.h>
#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>

#include "base/deadline.h"
#include "cluster/event.h"
#include "cluster/reap.h"
#include "region/cache.h"
#include "region/fs/file.h"
#include "region/stripe_lock.h"

#define ROUND_PIECES	512
#define ROUND_PAGES	(SZ_64M / PAGE_SIZE)

struct piece {
	struct yonder_transfer transfer;
	struct yonder_direct *batch;
	struct yonder_io *io;
};

/**
 * struct yonder_direct - a batch
 * @file: keeps the region open
 * @region: the file's
 * @mm: the program's address space
 * @owner: its table of descriptors, for comparing only
 * @node: in the file's list of batches, from yonder_direct_start() until @done
 * @issuer: of its writes and atomics
 * @user: where the operations came from
 * @nr: how many operations there are
 * @next: the first that has not been issued whole
 * @issued: how many bytes of that operation have been issued
 * @writes: some operation is no read
 * @failed: some operation has failed
 * @late: some operation has timed out, so the rest get little time
 * @stuck: why the cache could not be written back in time, if it could not
 * @pending: pieces in flight, and one for the task that is issuing them
 * @waited_for: a task will issue the next round; whoever clears this takes over
 * @ended: wakes that task
 * @done: tells of the end of a batch that no task waits for; NULL if it was abandoned
 * @arg: for @done
 * @work: issues a round, or frees an abandoned batch
 * @max_pieces: room in @pieces
 * @max_pages: room in @sg
 * @pieces: those of this round
 * @sg: their memory
 * @buffers: for each operation, a reference or NULL
 * @ios: the operations
 */
struct yonder_direct {
	struct file *file;
	struct yonder_region *region;
	struct mm_struct *mm;
	fl_owner_t owner;
	struct list_head node;
	struct yonder_issuer issuer;
	struct yonder_io __user *user;
	u32 nr;
	u32 next;
	u32 issued;
	bool writes;
	bool failed;
	bool late;
	int stuck;
	atomic_t pending;
	atomic_t waited_for;
	struct completion ended;
	void (*done)(void *arg);
	void *arg;
	struct work_struct work;
	u32 max_pieces;
	u32 max_pages;
	struct piece *pieces;
	struct scatterlist *sg;
	struct yonder_pinned_buffer **buffers;
	struct yonder_io ios[];
};

static_assert(YONDER_IO_WRITE - YONDER_IO_READ == YONDER_TRANSFER_WRITE - YONDER_TRANSFER_READ);
static_assert(YONDER_IO_CAS - YONDER_IO_READ == YONDER_TRANSFER_CAS - YONDER_TRANSFER_READ);
static_assert(YONDER_IO_ADD - YONDER_IO_READ == YONDER_TRANSFER_ADD - YONDER_TRANSFER_READ);

static int io_check(struct yonder_direct *batch, const struct yonder_io *io)
{
	u64 size = yonder_region_size(batch->region);

	if (io->opcode < YONDER_IO_READ || io->opcode > YONDER_IO_ADD ||
	    io->flags & ~YONDER_IO_BARRIER || io->reserved || io->reserved2)
		return -EINVAL;
	if (io->opcode >= YONDER_IO_CAS &&
	    (io->len != sizeof(u64) || !IS_ALIGNED(io->offset | io->addr, sizeof(u64))))
		return -EINVAL;
	if (io->len > YONDER_IO_LEN_MAX)
		return -E2BIG;
	if (io->offset > size || io->len > size - io->offset)
		return -ERANGE;
	if (io->opcode == YONDER_IO_READ)
		return 0;
	if (!(batch->file->f_mode & FMODE_WRITE))
		return -EBADF;
	if (io->len && yonder_advice_on(batch->region, io->offset, io->offset + io->len) &
	    BIT(YONDER_ADVICE_IMMUTABLE))
		return -EPERM;
	return 0;
}

/* Check the operations, find their buffers, and make room for the largest round. */
static int batch_prepare(struct yonder_direct *batch)
{
	struct yonder_buffers *buffers = &yonder_region_file(batch->file)->buffers;
	u64 pieces = 0, pages = 0;
	u32 i;

	for (i = 0; i < batch->nr; i++) {
		struct yonder_io *io = &batch->ios[i];

		io->status = io_check(batch, io);
		if (io->status || !io->len)
			continue;
		batch->buffers[i] = yonder_buffer_get(buffers, io->addr, io->len);
		if (!batch->buffers[i]) {
			io->status = -EFAULT;
			continue;
		}
		batch->writes |= io->opcode != YONDER_IO_READ;
		pieces += DIV_ROUND_UP((io->offset & (YONDER_STRIPE - 1)) + io->len, YONDER_STRIPE);
		pages += DIV_ROUND_UP(offset_in_page(io->addr) + io->len, PAGE_SIZE);
	}

	/* Two pieces may share a page. */
	batch->max_pieces = min_t(u64, pieces, ROUND_PIECES);
	batch->max_pages = min_t(u64, pages + pieces, ROUND_PAGES);
	batch->pieces = kvmalloc(batch->max_pieces * sizeof(*batch->pieces) +
				 batch->max_pages * sizeof(*batch->sg), GFP_KERNEL_ACCOUNT);
	batch->sg = (struct scatterlist *)(batch->pieces + batch->max_pieces);
	return batch->pieces ? 0 : -ENOMEM;
}

static void batch_free(struct yonder_direct *batch)
{
	u32 i;

	for (i = 0; i < batch->nr; i++)
		if (batch->buffers[i])
			yonder_buffer_put(batch->buffers[i]);
	mmdrop(batch->mm);
	fput(batch->file);
	kvfree(batch->pieces);
	kvfree(batch);
}

static void io_fail(struct yonder_direct *batch, struct yonder_io *io, int err)
{
	cmpxchg(&io->status, 0, err);
	WRITE_ONCE(batch->failed, true);
	if (err == -ETIMEDOUT)
		WRITE_ONCE(batch->late, true);
}

static void batch_done(struct yonder_direct *batch)
{
	struct yonder_region_file *open = yonder_region_file(batch->file);

	spin_lock_bh(&open->batches_lock);
	list_del(&batch->node);
	if (unlikely(open->batches_awaited)) {
		open->batches_awaited = false;
		yonder_event_signal();
	}
	spin_unlock_bh(&open->batches_lock);
	batch->done(batch->arg);
}

static void round_put(struct yonder_direct *batch)
{
	if (!atomic_dec_and_test(&batch->pending))
		return;
	if (atomic_xchg(&batch->waited_for, 0))
		complete(&batch->ended);
	else if (batch->done && batch->next == batch->nr)
		batch_done(batch);
	else
		queue_work(yonder_region_wq, &batch->work);
}

static void piece_end(struct yonder_transfer *transfer, int status)
{
	struct piece *piece = container_of(transfer, struct piece, transfer);
	struct yonder_direct *batch = piece->batch;

	if (unlikely(status))
		io_fail(batch, piece->io, status);
	if (transfer->op != YONDER_TRANSFER_READ)
		yonder_stripe_unlock(batch->region, transfer->offset);
	round_put(batch);
}

/* Get the page cache out of the way. On success, a write has its stripe locked. */
static int bypass_cache(struct yonder_direct *batch, const struct yonder_transfer *transfer)
{
	u64 start = transfer->offset, end = start + transfer->len;
	struct yonder_region *region = batch->region;

	/* Write-back has a time-out of its own, which one batch waits out only once. */
	if (batch->stuck && yonder_cache_unwritten(region, start, end))
		return batch->stuck;
	if (transfer->op == YONDER_TRANSFER_READ)
		return yonder_cache_write_back(region, start, end);
	return yonder_stripe_lock(region, start, end);
}

/* The next piece of the next operation, with its memory in @sg. */
static int piece_make(struct yonder_direct *batch, struct piece *piece, u32 len,
		      struct scatterlist *sg, u64 deadline)
{
	struct yonder_io *io = &batch->ios[batch->next];
	int err;

	piece->batch = batch;
	piece->io = io;
	piece->transfer = (struct yonder_transfer) {
		.op = io->opcode - YONDER_IO_READ + YONDER_TRANSFER_READ,
		.flush = true,
		.once = batch->region->shared,
		.issuer = io->opcode == YONDER_IO_READ ? NULL : &batch->issuer,
		.offset = io->offset + batch->issued,
		.len = len,
		.nents = yonder_buffer_describe(batch->buffers[batch->next],
						io->addr + batch->issued, len, sg),
		.sg = sg,
		.compare = io->compare,
		.swap = io->operand,
		.deadline = deadline,
		.end = piece_end,
	};
	err = bypass_cache(batch, &piece->transfer);
	if (err && !yonder_jiffies_until(deadline))
		batch->stuck = err;
	return err;
}

/* Returns how many pieces the round has. */
static u32 round_fill(struct yonder_direct *batch)
{
	u64 deadline = batch->late ? ktime_get_boottime_ns() + NSEC_PER_SEC : yonder_io_deadline();
	u32 nr = 0, used = 0, len;

	while (batch->next < batch->nr) {
		struct yonder_io *io = &batch->ios[batch->next];
		int err = io->status;

		if (io->flags & YONDER_IO_BARRIER && !batch->issued) {
			if (nr)
				break;
			while (batch->failed && batch->next < batch->nr)
				batch->ios[batch->next++].status = -ECANCELED;
			if (batch->failed)
				break;
		}

		len = min(io->len - batch->issued, yonder_stripe_left(io->offset + batch->issued));
		if (!err && len) {
			if (nr == batch->max_pieces ||
			    used + DIV_ROUND_UP(offset_in_page(io->addr + batch->issued) + len,
						PAGE_SIZE) > batch->max_pages)
				break;
			err = piece_make(batch, &batch->pieces[nr], len, batch->sg + used,
					 deadline);
			if (!err)
				used += batch->pieces[nr++].transfer.nents;
		}
		if (err)
			io_fail(batch, io, err);
		batch->issued += len;
		if (err || batch->issued == io->len) {
			batch->next++;
			batch->issued = 0;
		}
	}
	return nr;
}

static void round_issue(struct yonder_direct *batch)
{
	u32 i, nr = yonder_stripe_locks_yield(batch->region) ? 0 : round_fill(batch);
	struct yonder_plug plug;

	atomic_set(&batch->pending, nr + 1);
	yonder_plug_init(&plug);
	for (i = 0; i < nr; i++)
		yonder_transfer_submit(batch->region, &batch->pieces[i].transfer, &plug);
	if (atomic_read(&batch->waited_for))
		yonder_unplug_and_poll(&plug);
	else
		yonder_unplug(&plug);
	round_put(batch);
}

static void batch_work(struct work_struct *work)
{
	struct yonder_direct *batch = container_of(work, struct yonder_direct, work);

	if (batch->done)
		round_issue(batch);
	else
		batch_free(batch);
}

struct yonder_direct *yonder_direct_create(struct file *file, struct yonder_io __user *ios, u32 nr)
{
	struct yonder_direct *batch;
	int err;

	batch = kvzalloc(struct_size(batch, ios, nr) + nr * sizeof(*batch->buffers),
			 GFP_KERNEL_ACCOUNT);
	if (!batch)
		return ERR_PTR(-ENOMEM);
	batch->file = get_file(file);
	batch->region = yonder_file_region(file);
	mmgrab(current->mm);
	batch->mm = current->mm;
	batch->user = ios;
	batch->nr = nr;
	batch->buffers = (struct yonder_pinned_buffer **)(batch->ios + nr);
	init_completion(&batch->ended);
	INIT_WORK(&batch->work, batch_work);

	/* Find out before anything is done that its status could not be told. */
	if (copy_from_user(batch->ios, ios, nr * sizeof(*ios)) ||
	    copy_to_user(ios, batch->ios, nr * sizeof(*ios)))
		err = -EFAULT;
	else
		err = batch_prepare(batch);
	if (!err)
		return batch;
	batch_free(batch);
	return ERR_PTR(err);
}

int yonder_direct_finish(struct yonder_direct *batch)
{
	int err = 0;

	if (current->mm != batch->mm ||
	    copy_to_user(batch->user, batch->ios, batch->nr * sizeof(*batch->ios)))
		err = -EFAULT;
	batch_free(batch);
	return err;
}

int yonder_direct_run(struct yonder_direct *batch)
{
	while (batch->next < batch->nr && !fatal_signal_pending(current)) {
		atomic_set(&batch->waited_for, 1);
		round_issue(batch);
		if (!wait_for_completion_killable(&batch->ended))
			continue;
		yonder_reap(&batch->issuer);
		if (atomic_xchg(&batch->waited_for, 0))
			return -EINTR;
		wait_for_completion(&batch->ended);
	}
	if (batch->next == batch->nr)
		return yonder_direct_finish(batch);
	batch_free(batch);
	return -EINTR;
}

void yonder_direct_start(struct yonder_direct *batch, void (*done)(void *arg), void *arg)
{
	struct yonder_region_file *open = yonder_region_file(batch->file);
	struct yonder_region *region = batch->region;

	batch->done = done;
	batch->arg = arg;
	batch->owner = current->files;
	spin_lock_bh(&open->batches_lock);
	list_add_tail(&batch->node, &open->batches);
	spin_unlock_bh(&open->batches_lock);

	/* Clearing the way may have to wait for the cache's own transfers. */
	if (READ_ONCE(region->inode->i_mapping->nrpages) || atomic_read(&region->stripe_waiters))
		queue_work(yonder_region_wq, &batch->work);
	else
		round_issue(batch);
}

struct closer {
	struct yonder_region_file *open;
	fl_owner_t owner;
	bool dying;
};

/* Whether any of the closer's batches may yet write. Those of one that is dying are abandoned. */
static bool batches_may_write(void *arg)
{
	const struct closer *closer = arg;
	struct yonder_direct *batch;
	bool any = false;

	spin_lock_bh(&closer->open->batches_lock);
	list_for_each_entry(batch, &closer->open->batches, node)
		if (batch->owner == closer->owner && batch->writes)
			any |= !closer->dying || yonder_issuer_abandon(&batch->issuer);
	closer->open->batches_awaited |= any;
	spin_unlock_bh(&closer->open->batches_lock);
	return any;
}

void yonder_direct_close(struct file *file, fl_owner_t owner)
{
	struct closer closer = { yonder_region_file(file), owner };

	if (!yonder_dying() && !wait_event_killable(yonder_event_wq, !batches_may_write(&closer)))
		return;
	closer.dying = true;
	yonder_reap_wait(batches_may_write, &closer);
}
