/* SPDX-License-Identifier: GPL-2.0-only */
/* Requests about regions. @region is a file of region/fs/file.h. */
#ifndef _YONDER_API_REGION_H
#define _YONDER_API_REGION_H

#include <linux/fs.h>
#include <linux/yonder.h>

struct io_uring_cmd;
struct yonder_descriptor;

/* @desc has its name, owner and mode. */
int yonder_api_region_create(struct yonder_descriptor *desc, struct yonder_create *create);
int yonder_api_region_resize(struct yonder_resize *resize);

/* The ioctls that need a descriptor bound to a region; @arg has been copied in. */
int yonder_api_region_ioctl(struct file *region, unsigned int cmd, void *arg);

/* Runs the batch; or with @cmd starts it, and gives -EIOCBQUEUED. */
int yonder_api_region_submit(struct file *region, const struct yonder_submit *submit,
			     struct io_uring_cmd *cmd);

#endif /* _YONDER_API_REGION_H */
