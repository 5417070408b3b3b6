/* SPDX-License-Identifier: GPL-2.0-only */
/* What a disk's requests need of it. */
#ifndef _YONDER_DISK_QUEUE_H
#define _YONDER_DISK_QUEUE_H

#include <linux/blk-mq.h>

#include "region/region.h"

/**
 * struct yonder_disk_queue - turns block requests into transfers
 * @handle: on the region, open for as long as requests can come
 * @timeout: seconds that a request waits for a server, or zero for no limit
 * @forced: an operator has asked that no request wait any more
 * @given_up: a request has failed for that reason, or for a power-off; so will all others
 * @fail_fast_until: until then, no request waits for a server that is down
 * @next_reminder: when the log is next told that requests wait
 * @last_error: the last that was logged
 * @gendisk: the device
 * @tags: each with all the memory that a request needs
 *
 * @timeout and @forced can change at any time, and bind requests that already wait.
 */
struct yonder_disk_queue {
	struct yonder_region_handle handle;
	u32 timeout;
	bool forced;
	bool given_up;
	u64 fail_fast_until;
	atomic64_t next_reminder;
	int last_error;
	struct gendisk *gendisk;
	struct blk_mq_tag_set tags;
};

/* Sets up @gendisk and @tags. Naming and adding the device is left to the caller. */
int yonder_disk_queue_init(struct yonder_disk_queue *queue);
void yonder_disk_queue_destroy(struct yonder_disk_queue *queue);

/*
 * Whether a program is trying to take this host down. Does not sleep. The answer is a
 * second old, so ask again for as long as it matters.
 */
bool yonder_poweroff_pending(void);
void yonder_poweroff_exit(void);

int yonder_disk_queues_init(void);
void yonder_disk_queues_exit(void);

#endif /* _YONDER_DISK_QUEUE_H */
