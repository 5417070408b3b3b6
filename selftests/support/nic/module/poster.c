// SPDX-License-Identifier: GPL-2.0-only
/* Posts work requests from the kernel for selftests/support/nic/habits.c; see poster.h. */

#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>
#include <rdma/ib_verbs.h>

#include "../poster.h"

struct poster {
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *qp;
	/* Soft-RoCE's DMA addresses are pointers, so these need no mapping. */
	u64 fetched;
	u8 bytes[POSTER_BYTES];
};

/* The test closes its files before it deletes the device. */
static struct ib_device *device;

static int poster_release(struct inode *inode, struct file *file)
{
	struct poster *poster = file->private_data;

	if (!IS_ERR_OR_NULL(poster->qp))
		ib_destroy_qp(poster->qp);
	if (!IS_ERR_OR_NULL(poster->cq))
		ib_destroy_cq(poster->cq);
	if (!IS_ERR_OR_NULL(poster->pd))
		ib_dealloc_pd(poster->pd);
	kfree(poster);
	return 0;
}

static int create_qp(struct poster *poster)
{
	struct ib_cq_init_attr cq_attr = { .cqe = 4 * POSTER_DEPTH };
	struct ib_qp_init_attr attr = {
		.qp_type = IB_QPT_RC,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.cap.max_send_wr = POSTER_DEPTH,
		.cap.max_send_sge = POSTER_SGES,
		.cap.max_inline_data = POSTER_INLINE,
		.cap.max_recv_wr = 1,
		.cap.max_recv_sge = 1,
	};

	poster->pd = ib_alloc_pd(device, 0);
	if (IS_ERR(poster->pd))
		return PTR_ERR(poster->pd);
	poster->cq = ib_create_cq(device, NULL, NULL, NULL, &cq_attr);
	if (IS_ERR(poster->cq))
		return PTR_ERR(poster->cq);
	attr.send_cq = poster->cq;
	attr.recv_cq = poster->cq;
	poster->qp = ib_create_qp(poster->pd, &attr);
	return PTR_ERR_OR_ZERO(poster->qp);
}

static int poster_open(struct inode *inode, struct file *file)
{
	struct poster *poster;
	int ret;

	if (!device)
		return -ENODEV;
	poster = kzalloc(sizeof(*poster), GFP_KERNEL);
	if (!poster)
		return -ENOMEM;
	memset(poster->bytes, POSTER_BYTE, sizeof(poster->bytes));
	file->private_data = poster;
	ret = create_qp(poster);
	if (ret)
		poster_release(inode, file);
	return ret;
}

static int connect_qp(struct poster *poster, const void __user *arg)
{
	struct ib_qp_attr attr = {
		.qp_state = IB_QPS_INIT,
		.port_num = 1,
		.path_mtu = IB_MTU_1024,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.timeout = 17,
		.retry_cnt = 7,
		.ah_attr.type = RDMA_AH_ATTR_TYPE_ROCE,
		.ah_attr.port_num = 1,
	};
	struct poster_peer peer;
	int ret;

	if (copy_from_user(&peer, arg, sizeof(peer)))
		return -EFAULT;
	attr.dest_qp_num = peer.qp_number;
	rdma_ah_set_grh(&attr.ah_attr, NULL, 0, peer.gid_index, 1, 0);
	rdma_ah_set_dgid_raw(&attr.ah_attr, peer.gid);
	memcpy(attr.ah_attr.roce.dmac, peer.mac, sizeof(peer.mac));

	ret = ib_modify_qp(poster->qp, &attr,
			   IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS);
	if (ret)
		return ret;
	attr.qp_state = IB_QPS_RTR;
	ret = ib_modify_qp(poster->qp, &attr,
			   IB_QP_STATE | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
			   IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER);
	if (ret)
		return ret;
	attr.qp_state = IB_QPS_RTS;
	ret = ib_modify_qp(poster->qp, &attr,
			   IB_QP_STATE | IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
			   IB_QP_SQ_PSN | IB_QP_MAX_QP_RD_ATOMIC);
	return ret ? ret : poster->qp->qp_num;
}

static int post(struct poster *poster, const void __user *arg)
{
	struct ib_atomic_wr add = { .wr.opcode = IB_WR_ATOMIC_FETCH_AND_ADD, .compare_add = 1 };
	struct ib_rdma_wr write = { .wr.opcode = IB_WR_RDMA_WRITE };
	struct ib_sge sges[POSTER_SGES + 1];
	struct poster_request request;
	struct ib_send_wr *wr;
	int i;

	if (copy_from_user(&request, arg, sizeof(request)))
		return -EFAULT;
	if (request.sges > ARRAY_SIZE(sges) || request.length > POSTER_BYTES)
		return -E2BIG;
	for (i = 0; i < request.sges; i++) {
		sges[i].addr = request.atomic ? (uintptr_t)&poster->fetched :
						(uintptr_t)poster->bytes;
		sges[i].length = request.length;
		sges[i].lkey = poster->pd->local_dma_lkey;
	}
	add.remote_addr = request.address;
	add.rkey = request.rkey;
	write.remote_addr = request.address;
	write.rkey = request.rkey;

	wr = request.atomic ? &add.wr : &write.wr;
	wr->sg_list = sges;
	wr->num_sge = request.sges;
	wr->send_flags = (request.inlined ? IB_SEND_INLINE : 0) |
			 (request.signaled ? IB_SEND_SIGNALED : 0);
	return ib_post_send(poster->qp, wr, NULL);
}

static long poster_ioctl(struct file *file, unsigned int command, unsigned long arg)
{
	struct poster *poster = file->private_data;
	struct ib_wc wc;

	switch (command) {
	case POSTER_CONNECT:
		return connect_qp(poster, (void __user *)arg);
	case POSTER_POST:
		return post(poster, (void __user *)arg);
	case POSTER_POLL:
		return ib_poll_cq(poster->cq, 1, &wc) == 1 ? (long)wc.status : -EAGAIN;
	default:
		return -ENOTTY;
	}
}

static const struct file_operations poster_fops = {
	.owner = THIS_MODULE,
	.open = poster_open,
	.release = poster_release,
	.unlocked_ioctl = poster_ioctl,
};

static struct miscdevice poster_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "poster",
	.fops = &poster_fops,
};

static int add_device(struct ib_device *new)
{
	if (strcmp(dev_name(&new->dev), "rxe0") != 0)
		return -EOPNOTSUPP;
	device = new;
	return 0;
}

static void remove_device(struct ib_device *old, void *data)
{
	device = NULL;
}

static struct ib_client client = {
	.name = KBUILD_MODNAME,
	.add = add_device,
	.remove = remove_device,
};

static int __init poster_init(void)
{
	int ret = ib_register_client(&client);

	if (ret)
		return ret;
	ret = misc_register(&poster_device);
	if (ret)
		ib_unregister_client(&client);
	return ret;
}
module_init(poster_init);

static void __exit poster_exit(void)
{
	misc_deregister(&poster_device);
	ib_unregister_client(&client);
}
module_exit(poster_exit);

MODULE_DESCRIPTION("Posts work requests from the kernel, to test the strict NIC");
MODULE_LICENSE("GPL");
