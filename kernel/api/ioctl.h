/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The handlers of ioctls, by the file that has them. Each works on the kernel's copy of
 * its argument, and <linux/yonder.h> says what it does.
 */
#ifndef _YONDER_API_IOCTL_H
#define _YONDER_API_IOCTL_H

#include <linux/fs.h>

#include "api/file.h"

struct io_uring_cmd;
struct vm_area_struct;
struct yonder_descriptor;

/* Copy the argument in, call the handler of @cmd, and copy the argument out. */
int yonder_ioctl_dispatch(struct yonder_file *file, unsigned int cmd, void __user *user);

/* server.c */
int yonder_ioctl_server_change(struct yonder_server_change *change, bool add);
int yonder_ioctl_accept_loss(struct yonder_accept_loss *accept);
int yonder_ioctl_server_store(struct yonder_server_store *store, unsigned int cmd);
int yonder_ioctl_server_list(struct yonder_list *list);
int yonder_ioctl_loss_list(struct yonder_list *list);

/* drain.c: under the descriptor's lock. */
int yonder_ioctl_drain(struct yonder_file *file, struct yonder_drain *request);
int yonder_ioctl_rebalance(struct yonder_file *file, struct yonder_rebalance *request);

/* object.c */
int yonder_ioctl_create(struct yonder_create *create);
int yonder_ioctl_list(struct yonder_list *list);
int yonder_ioctl_info(struct yonder_info *info);
int yonder_ioctl_drop(struct yonder_drop *drop);
int yonder_ioctl_setattr(struct yonder_setattr *attr);

/* disk.c */
int yonder_ioctl_disk_attach(struct yonder_attach *attach);
int yonder_ioctl_disk_detach(struct yonder_attach *attach);
int yonder_ioctl_disk_list(struct yonder_list *list);

/* index.c: @file is bound to an index. */
int yonder_ioctl_lease(struct yonder_file *file, struct yonder_lease *lease);
int yonder_ioctl_apply_log(struct yonder_file *file);
int yonder_ioctl_check(struct yonder_file *file, struct yonder_check *check);

/* records.c: @file is bound to an index. */
int yonder_ioctl_records(struct yonder_file *file, struct yonder_records_info *info);
int yonder_records_mmap(struct yonder_file *file, struct vm_area_struct *vma);

/* sorted.c: it copies its own argument. */
int yonder_ioctl_put_sorted(struct yonder_file *file, const void __user *user);

/* region.c: @region is the file that a descriptor is bound to. */
int yonder_ioctl_resize(struct yonder_resize *resize);
int yonder_ioctl_span(struct file *region, unsigned int cmd, struct yonder_span *span);
int yonder_ioctl_buffer(struct file *region, unsigned int cmd, struct yonder_buffer *buffer);
int yonder_ioctl_run(struct file *region, struct yonder_run_task *run);
int yonder_ioctl_copy(struct yonder_file *file, struct yonder_copy_range *copy);

/* The rest of YONDER_IOC_CREATE for a region. @desc has its name, owner and mode. */
int yonder_region_create(struct yonder_descriptor *desc, struct yonder_create *create);

/* Run a region's batch; or with @cmd start it, and return -EIOCBQUEUED. */
int yonder_region_submit(struct file *region, const struct yonder_submit *submit,
			 struct io_uring_cmd *cmd);

#endif /* _YONDER_API_IOCTL_H */
