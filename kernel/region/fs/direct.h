/* SPDX-License-Identifier: GPL-2.0-only */
/* Batches that go straight between a program's buffers and the NIC. */
#ifndef _YONDER_FS_DIRECT_H
#define _YONDER_FS_DIRECT_H

#include <linux/fs.h>
#include <linux/yonder.h>

struct yonder_direct;

/* Take a batch from the caller, for a file of region/fs/file.h. May give an ERR_PTR(). */
struct yonder_direct *yonder_direct_create(struct file *file, struct yonder_io __user *ios, u32 nr);

/* Run it, and finish it. After -EINTR, none of its writes can land any more. */
int yonder_direct_run(struct yonder_direct *batch);

/* Start it, waiting for no server. @done is called once, in any context. */
void yonder_direct_start(struct yonder_direct *batch, void (*done)(void *arg), void *arg);

/* After @done: give the statuses to the program, if this is one of its tasks, and free it. */
int yonder_direct_finish(struct yonder_direct *batch);

/*
 * @owner closes a descriptor of @file, which is the last that the module hears of it.
 * Wait until the batches that it started can write no more. If it dies, cut them short.
 */
void yonder_direct_close(struct file *file, fl_owner_t owner);

#endif /* _YONDER_FS_DIRECT_H */
