/* SPDX-License-Identifier: GPL-2.0-only */
/* Batches that go straight between a program's buffers and the NIC. */
#ifndef _YONDER_REGION_DIRECT_H
#define _YONDER_REGION_DIRECT_H

#include <linux/yonder.h>

struct file;
struct yonder_direct;

/* Take a batch from the caller, for a file of region/file.h. May give an ERR_PTR(). */
struct yonder_direct *yonder_direct_create(struct file *file, struct yonder_io __user *ios, u32 nr);

/* Run it, and finish it. After a fatal signal, what was begun ends in the background. */
int yonder_direct_run(struct yonder_direct *batch);

/* Start it, waiting for no server. @done is called once, in any context. */
void yonder_direct_start(struct yonder_direct *batch, void (*done)(void *arg), void *arg);

/* After @done: give the statuses to the program, if this is one of its tasks, and free it. */
int yonder_direct_finish(struct yonder_direct *batch);

#endif /* _YONDER_REGION_DIRECT_H */
