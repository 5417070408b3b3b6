/* SPDX-License-Identifier: GPL-2.0-only */
/* Batches of one descriptor, from user space and back. */
#ifndef _YONDER_API_BATCH_H
#define _YONDER_API_BATCH_H

#include <linux/types.h>
#include <linux/yonder.h>

struct file;
struct yonder_index;
struct yonder_submitter;

/*
 * Work that outlives its caller holds a reference to @filp, so by the time of
 * the release there is none to wait for. NULL if out of memory.
 */
struct yonder_submitter *yonder_submitter_create(struct yonder_index *index, u32 open_flags,
						 struct file *filp);
void yonder_submitter_destroy(struct yonder_submitter *submitter);

/*
 * @submit has from one to YONDER_BATCH_MAX operations. After -EINTR none of them
 * can land any more, but for puts that are held back until the caller's close.
 */
int yonder_submit(struct yonder_submitter *submitter, struct yonder_submit submit);

/* Write out the puts held back. Reports, once, any that have been lost. */
int yonder_submitter_sync(struct yonder_submitter *submitter);
/* Write out the puts for a close, which may be a child's: the next sync reports a loss too. */
int yonder_submitter_flush(struct yonder_submitter *submitter);

int yonder_submit_init(void);
void yonder_submit_exit(void);

#endif /* _YONDER_API_BATCH_H */
