/* SPDX-License-Identifier: GPL-2.0-only */
/* Tasks that run on a region's servers. Files are those of region/fs/file.h. */
#ifndef _YONDER_REGION_TASK_H
#define _YONDER_REGION_TASK_H

#include <linux/fs.h>
#include <linux/yonder.h>

/* As YONDER_IOC_RUN and YONDER_IOC_COPY, with the requests well-formed. */
int yonder_region_run_task(struct file *file, struct yonder_run_task *req);
int yonder_region_copy_range(struct file *file, struct file *source, struct yonder_copy_range *req);

int yonder_region_tasks_init(void);
void yonder_region_tasks_exit(void);

#endif /* _YONDER_REGION_TASK_H */
