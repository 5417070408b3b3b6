/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The strict NIC gives Soft-RoCE the limits and habits of a real NIC's driver, by
 * standing in front of some of each device's operations. docs/strict-nic.md has the
 * table of habits.
 */

#ifndef STRICT_H
#define STRICT_H

#include <rdma/ib_verbs.h>

/* What one driver advertises, and how it departs from Soft-RoCE. */
struct strict_driver {
	const char *name;
	int max_qp_wr;
	int max_send_sge;
	int max_recv_sge;
	/* Outstanding READs and atomics on a queue pair, as the requester. */
	int max_reads_out;
	/* Outstanding READs and atomics on a queue pair, as the responder. */
	int max_reads_in;
	/* Asking for more than @max_reads_out gets that many, and no error. */
	bool clamps_reads_out;
	enum { ATOMICS_NEVER, ATOMICS_WITH_PCIE, ATOMICS_ALWAYS } atomics;
	/* The error for an atomic that the kernel posts, or 0 if it is sent. */
	int kernel_atomic_error;
	/* The error for more inline bytes than the queue pair was made for. */
	int inline_error;
	/* An inline request from the kernel is sent with no bytes. */
	bool loses_inline;
	bool reuses_keys;
	/* Gives the error for a queue pair of this size, or 0. */
	int (*check_cap)(const struct strict_driver *driver, const struct ib_qp_cap *cap);
};

/* The driver that devices imitate. It changes only while there is no device. */
extern const struct strict_driver *strict_driver;
/* Soft-RoCE's own operations. */
extern struct ib_device_ops strict_rxe;

const struct strict_driver *strict_driver_find(const char *name);
bool strict_has_atomics(void);

void strict_keys_attach(struct ib_device_ops *ops);
void strict_qp_attach(struct ib_device_ops *ops);

#endif
