/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * /dev/poster lets a test of the strict NIC post from the kernel. Each open file
 * has one queue pair, on rxe0, which is connected to a queue pair of this host.
 */

#ifndef STRICT_POSTER_H
#define STRICT_POSTER_H

#include <linux/ioctl.h>
#include <linux/types.h>

/* The size of the queue pair. */
#define POSTER_DEPTH	8
#define POSTER_SGES	2
#define POSTER_INLINE	32

/* Every byte that is written has this value. */
#define POSTER_BYTE	0x5a
#define POSTER_BYTES	256

struct poster_peer {
	__u8 gid[16];
	__u32 gid_index;
	__u32 qp_number;
	__u8 mac[6];
};

/* A WRITE of @length bytes from each of @sges entries, or an atomic that adds one. */
struct poster_request {
	__u64 address;
	__u32 rkey;
	__u32 length;
	__u32 sges;
	__u8 atomic;
	__u8 inlined;
	__u8 signaled;
};

/* Returns the number of the kernel's queue pair. */
#define POSTER_CONNECT	_IOW('p', 0, struct poster_peer)
/* Fails as ib_post_send() does. */
#define POSTER_POST	_IOW('p', 1, struct poster_request)
/* Returns the status of one completion, or fails with EAGAIN. */
#define POSTER_POLL	_IO('p', 2)

#endif
