// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reliable queue pairs: the sizes that anyone may ask for, and the requests that
 * the kernel may post. A queue pair gets just what it asked for, although a
 * driver may round that up.
 */

#include <linux/hashtable.h>
#include <linux/moduleparam.h>
#include <linux/slab.h>

#include "../send_queue.h"
#include "strict.h"

/* Soft-RoCE's own limits, which are lower than some drivers'. */
#define RXE_READS_MAX	128
#define RXE_INLINE_MAX	512

/* A queue pair of the kernel. */
struct strict_qp {
	struct hlist_node node;
	struct rcu_head rcu;
	struct ib_qp *qp;
	struct ib_qp_cap cap;
	bool signals_all;
	/* Covers @sq, and keeps it in the order of Soft-RoCE's queue. */
	spinlock_t lock;
	struct send_queue sq;
	u64 signals[];
};

union any_wr {
	struct ib_send_wr send;
	struct ib_rdma_wr rdma;
	struct ib_atomic_wr atomic;
	struct ib_reg_wr reg;
};

enum atomic_fault { ATOMICS_SOUND, ATOMICS_SWAPPED, ATOMICS_FATAL };

static unsigned int atomic_fault;
module_param(atomic_fault, uint, 0644);
MODULE_PARM_DESC(atomic_fault, "the kernel's atomics 1: swap their bytes; 2: break the queue pair");

/* By address, since a completion can outlive the queue pair that it names. */
static DEFINE_HASHTABLE(qps, 8);
static DEFINE_SPINLOCK(qps_lock);

/* The caller either owns @qp, or holds the RCU read lock while it uses the result. */
static struct strict_qp *find_qp(const struct ib_qp *qp)
{
	struct strict_qp *strict;

	rcu_read_lock();
	hash_for_each_possible_rcu(qps, strict, node, (unsigned long)qp)
		if (strict->qp == qp)
			break;
	rcu_read_unlock();
	return strict;
}

static int track_qp(struct ib_qp *qp, const struct ib_qp_init_attr *attr)
{
	struct strict_qp *strict;

	strict = kvzalloc(struct_size(strict, signals, attr->cap.max_send_wr), GFP_KERNEL);
	if (!strict)
		return -ENOMEM;
	strict->qp = qp;
	strict->cap = attr->cap;
	strict->signals_all = attr->sq_sig_type == IB_SIGNAL_ALL_WR;
	strict->sq.depth = attr->cap.max_send_wr;
	strict->sq.signals = strict->signals;
	spin_lock_init(&strict->lock);

	spin_lock(&qps_lock);
	hash_add_rcu(qps, &strict->node, (unsigned long)qp);
	spin_unlock(&qps_lock);
	return 0;
}

static void untrack_qp(struct ib_qp *qp)
{
	struct strict_qp *strict = find_qp(qp);

	if (!strict)
		return;
	spin_lock(&qps_lock);
	hash_del_rcu(&strict->node);
	spin_unlock(&qps_lock);
	kvfree_rcu(strict, rcu);
}

static int create_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr, struct ib_udata *udata)
{
	struct ib_qp_cap granted;
	int ret;

	if (attr->qp_type != IB_QPT_RC)
		return strict_rxe.create_qp(qp, attr, udata);

	ret = strict_driver->check_cap(strict_driver, &attr->cap);
	if (ret)
		return ret;
	attr->cap.max_inline_data = min_t(u32, attr->cap.max_inline_data, RXE_INLINE_MAX);
	granted = attr->cap;
	if (!udata) {
		ret = track_qp(qp, attr);
		if (ret)
			return ret;
	}
	ret = strict_rxe.create_qp(qp, attr, udata);
	if (ret)
		untrack_qp(qp);
	attr->cap = granted;
	return ret;
}

static int destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	int ret = strict_rxe.destroy_qp(qp, udata);

	if (!ret)
		untrack_qp(qp);
	return ret;
}

static int modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	const struct strict_driver *driver = strict_driver;
	struct strict_qp *strict = find_qp(qp);
	struct ib_qp_attr allowed = *attr;
	unsigned long flags;
	int ret;

	if (mask & IB_QP_MAX_DEST_RD_ATOMIC && attr->max_dest_rd_atomic > driver->max_reads_in)
		return -EINVAL;
	if (mask & IB_QP_MAX_QP_RD_ATOMIC) {
		if (attr->max_rd_atomic > driver->max_reads_out && !driver->clamps_reads_out)
			return -EINVAL;
		allowed.max_rd_atomic = min3((int)attr->max_rd_atomic, driver->max_reads_out,
					     RXE_READS_MAX);
	}
	ret = strict_rxe.modify_qp(qp, &allowed, mask, udata);
	if (!ret && strict && mask & IB_QP_STATE && attr->qp_state == IB_QPS_RESET) {
		spin_lock_irqsave(&strict->lock, flags);
		send_queue_reset(&strict->sq);
		spin_unlock_irqrestore(&strict->lock, flags);
	}
	return ret;
}

static bool is_atomic(const struct ib_send_wr *wr)
{
	return wr->opcode == IB_WR_ATOMIC_CMP_AND_SWP || wr->opcode == IB_WR_ATOMIC_FETCH_AND_ADD;
}

static bool loses_bytes(const struct ib_send_wr *wr)
{
	return strict_driver->loses_inline && wr->send_flags & IB_SEND_INLINE;
}

static bool is_spoilt(const struct ib_send_wr *wr)
{
	return is_atomic(wr) && atomic_fault != ATOMICS_SOUND;
}

static void spoil(struct ib_atomic_wr *wr)
{
	if (atomic_fault == ATOMICS_FATAL) {
		wr->rkey ^= 0xff;
	} else {
		swab64s(&wr->compare_add);
		swab64s(&wr->swap);
	}
}

static u64 payload_size(const struct ib_send_wr *wr)
{
	u64 size = 0;
	int i;

	for (i = 0; i < wr->num_sge; i++)
		size += wr->sg_list[i].length;
	return size;
}

/* Gives the driver's error for @wr, if @ahead requests are posted before it. */
static int check_request(const struct strict_qp *strict, const struct ib_send_wr *wr, u32 ahead)
{
	if (wr->num_sge > strict->cap.max_send_sge)
		return -EINVAL;
	if (ahead >= send_queue_room(&strict->sq))
		return -ENOMEM;
	if (is_atomic(wr))
		return strict_driver->kernel_atomic_error;
	if (wr->send_flags & IB_SEND_INLINE && payload_size(wr) > strict->cap.max_inline_data)
		return strict_driver->inline_error;
	return 0;
}

static bool passes_unchanged(const struct strict_qp *strict, const struct ib_send_wr *wr)
{
	u32 ahead = 0;

	for (; wr; wr = wr->next)
		if (check_request(strict, wr, ahead++) || loses_bytes(wr) || is_spoilt(wr))
			return false;
	return true;
}

/* Counts the list first: once a request is posted, its completion may free it. */
static int post_list(struct strict_qp *strict, const struct ib_send_wr *first,
		     const struct ib_send_wr **bad)
{
	const struct ib_send_wr *wr;
	int ret;

	for (wr = first; wr; wr = wr->next)
		send_queue_post(&strict->sq,
				strict->signals_all || wr->send_flags & IB_SEND_SIGNALED);
	ret = strict_rxe.post_send(strict->qp, first, bad);
	for (wr = ret ? *bad : NULL; wr; wr = wr->next)
		send_queue_unpost(&strict->sq,
				  strict->signals_all || wr->send_flags & IB_SEND_SIGNALED);
	return ret;
}

static void copy_request(union any_wr *copy, const struct ib_send_wr *wr)
{
	if (is_atomic(wr))
		copy->atomic = *atomic_wr(wr);
	else if (wr->opcode == IB_WR_REG_MR)
		copy->reg = *reg_wr(wr);
	else if (wr->opcode == IB_WR_RDMA_READ || wr->opcode == IB_WR_RDMA_READ_WITH_INV ||
		 wr->opcode == IB_WR_RDMA_WRITE || wr->opcode == IB_WR_RDMA_WRITE_WITH_IMM)
		copy->rdma = *rdma_wr(wr);
	else
		copy->send = *wr;
	copy->send.next = NULL;
}

static int post_singly(struct strict_qp *strict, const struct ib_send_wr *wr,
		       const struct ib_send_wr **bad)
{
	const struct ib_send_wr *next;
	union any_wr copy;
	int ret;

	for (; wr; wr = next) {
		next = wr->next;
		ret = check_request(strict, wr, 0);
		if (ret)
			goto refuse;
		copy_request(&copy, wr);
		if (loses_bytes(wr))
			copy.send.num_sge = 0;
		if (is_spoilt(wr))
			spoil(&copy.atomic);
		ret = post_list(strict, &copy.send, bad);
		if (ret)
			goto refuse;
	}
	return 0;

refuse:
	*bad = wr;
	return ret;
}

static int post_send(struct ib_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct strict_qp *strict = find_qp(qp);
	unsigned long flags;
	int ret;

	/* A program's doorbell comes here too, with no request. */
	if (!strict)
		return strict_rxe.post_send(qp, wr, bad);

	spin_lock_irqsave(&strict->lock, flags);
	if (passes_unchanged(strict, wr))
		ret = post_list(strict, wr, bad);
	else
		ret = post_singly(strict, wr, bad);
	spin_unlock_irqrestore(&strict->lock, flags);
	return ret;
}

static int poll_cq(struct ib_cq *cq, int entries, struct ib_wc *wc)
{
	int i, count = strict_rxe.poll_cq(cq, entries, wc);
	unsigned long flags;

	rcu_read_lock();
	for (i = 0; i < count; i++) {
		struct strict_qp *strict = find_qp(wc[i].qp);

		if (!strict)
			continue;
		spin_lock_irqsave(&strict->lock, flags);
		send_queue_poll(&strict->sq, wc[i].status == IB_WC_SUCCESS,
				wc[i].opcode & IB_WC_RECV);
		spin_unlock_irqrestore(&strict->lock, flags);
	}
	rcu_read_unlock();
	return count;
}

void strict_qp_attach(struct ib_device_ops *ops)
{
	ops->create_qp = create_qp;
	ops->modify_qp = modify_qp;
	ops->destroy_qp = destroy_qp;
	ops->post_send = post_send;
	ops->poll_cq = poll_cq;
}
