// SPDX-License-Identifier: GPL-2.0-only
/* The drivers that can be imitated. Paths are in Linux 6.12's drivers/infiniband/hw. */

#include <linux/log2.h>
#include <linux/string.h>

#include "strict.h"

/* mlx5 asks the firmware for these. The values are a ConnectX-5's. */
#define MLX5_QUEUE_ENTRIES	32768
#define MLX5_SEND_WQE_MAX	1024
#define MLX5_READS		16

/* The parts of a send request, in bytes: mlx5/qp.c, calc_send_wqe(). */
#define MLX5_BLOCK		64
#define MLX5_RC_OVERHEAD	132
#define MLX5_INLINE_HEADER	4
#define MLX5_SGE		16

/* bnxt_re/qplib_fp.h */
#define BNXT_INLINE_MAX		96

/* irdma/user.h and irdma/defs.h. Queues are measured in quanta of 32 bytes. */
#define IRDMA_INLINE_MAX	101
#define IRDMA_QUANTA		32768
#define IRDMA_SEND_RESERVED	258
#define IRDMA_RECV_RESERVED	1

/* mlx5/qp.c, set_rq_size() and calc_sq_size(): larger requests make for a shorter queue. */
static int mlx5_check_cap(const struct strict_driver *driver, const struct ib_qp_cap *cap)
{
	u64 payload = max((u64)cap->max_send_sge * MLX5_SGE,
			  (u64)cap->max_inline_data + MLX5_INLINE_HEADER);
	u64 wqe = ALIGN(MLX5_RC_OVERHEAD + payload, MLX5_BLOCK);

	if (cap->max_recv_wr > MLX5_QUEUE_ENTRIES || cap->max_recv_sge > driver->max_recv_sge ||
	    wqe > MLX5_SEND_WQE_MAX)
		return -EINVAL;
	if (cap->max_send_wr * wqe > MLX5_QUEUE_ENTRIES * MLX5_BLOCK ||
	    cap->max_send_sge > driver->max_send_sge)
		return -ENOMEM;
	return 0;
}

static bool too_many_sges(const struct strict_driver *driver, const struct ib_qp_cap *cap)
{
	return cap->max_send_sge > driver->max_send_sge || cap->max_recv_sge > driver->max_recv_sge;
}

/* bnxt_re/ib_verbs.c, bnxt_re_test_qp_limits() */
static int bnxt_check_cap(const struct strict_driver *driver, const struct ib_qp_cap *cap)
{
	if (max(cap->max_send_wr, cap->max_recv_wr) > driver->max_qp_wr ||
	    too_many_sges(driver, cap) || cap->max_inline_data > BNXT_INLINE_MAX)
		return -EINVAL;
	return 0;
}

/* irdma/uk.c, irdma_get_wqe_shift() */
static u64 irdma_quanta(u32 sges, u32 inline_bytes)
{
	if (sges >= 8)
		return 8;
	if (sges >= 4 || inline_bytes > 39)
		return 4;
	return sges > 1 || inline_bytes > 8 ? 2 : 1;
}

/* irdma/verbs.c, irdma_validate_qp_attrs(), and uk.c, irdma_get_sqdepth() */
static int irdma_check_cap(const struct strict_driver *driver, const struct ib_qp_cap *cap)
{
	/* Immediate data takes the place of one more entry. */
	u64 send = cap->max_send_wr * irdma_quanta(cap->max_send_sge + 1, cap->max_inline_data);
	u64 recv = cap->max_recv_wr * irdma_quanta(cap->max_recv_sge, 0);

	if (too_many_sges(driver, cap) || cap->max_inline_data > IRDMA_INLINE_MAX ||
	    send + IRDMA_SEND_RESERVED > IRDMA_QUANTA || recv + IRDMA_RECV_RESERVED > IRDMA_QUANTA)
		return -EINVAL;
	return 0;
}

static const struct strict_driver drivers[] = {
	{
		.name = "connectx",
		.max_qp_wr = 8192,
		.max_send_sge = 30,
		.max_recv_sge = 32,
		.max_reads_out = MLX5_READS,
		.max_reads_in = MLX5_READS,
		.atomics = ATOMICS_ALWAYS,
		.kernel_atomic_error = -EOPNOTSUPP,
		.inline_error = -ENOMEM,
		.reuses_keys = true,
		.check_cap = mlx5_check_cap,
	}, {
		/* Its chips have two formats of request. Each limit is the lower of the two. */
		.name = "broadcom",
		.max_qp_wr = 4351,
		.max_send_sge = 6,
		.max_recv_sge = 6,
		.max_reads_out = 126,
		.max_reads_in = 126,
		.clamps_reads_out = true,
		.atomics = ATOMICS_WITH_PCIE,
		.inline_error = -EINVAL,
		.loses_inline = true,
		.check_cap = bnxt_check_cap,
	}, {
		.name = "intel",
		.max_qp_wr = (IRDMA_QUANTA - IRDMA_SEND_RESERVED) / 8,
		.max_send_sge = 13,
		.max_recv_sge = 13,
		.max_reads_out = 255,
		.max_reads_in = 127,
		.atomics = ATOMICS_NEVER,
		.kernel_atomic_error = -EINVAL,
		.inline_error = -EINVAL,
		.check_cap = irdma_check_cap,
	},
};

const struct strict_driver *strict_driver_find(const char *name)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(drivers); i++)
		if (sysfs_streq(name, drivers[i].name))
			return &drivers[i];
	return NULL;
}
