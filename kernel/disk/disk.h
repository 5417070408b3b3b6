/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Regions as block devices. A disk pins the module only while it is open, so
 * unloading detaches those that are left.
 */
#ifndef _YONDER_DISK_H
#define _YONDER_DISK_H

#include <linux/yonder.h>

struct yonder_descriptor;

/*
 * Permissions are the caller's business. @timeout is in seconds, or zero for none.
 * Returns the N of /dev/yonderN.
 */
int yonder_disk_attach(const struct yonder_descriptor *desc, bool read_only, u32 timeout,
		       char *why);
/* As YONDER_IOC_DISK_DETACH. */
int yonder_disk_detach(const char *region, bool force, char *why);

/* Describe the first disk whose number is at least @from, if there is one. */
bool yonder_disk_next(u32 from, struct yonder_disk_info *info);

/* Detach the disks that are left, and undo yonder_disk_queues_init(). */
void yonder_disks_exit(void);

#endif /* _YONDER_DISK_H */
