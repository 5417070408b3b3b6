/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Copying from one server to another, through this host.
 *
 * The caller has a few buffers, called slots. Each takes a piece at a time, and turns from
 * reading it to writing it as soon as it has come, so both links stay busy. The caller says
 * how a piece is read and written. The copier allocates nothing.
 */
#ifndef _YONDER_FABRIC_COPIER_H
#define _YONDER_FABRIC_COPIER_H

#include <linux/wait.h>

/**
 * struct yonder_copier - one copy
 * @read: start reading the next piece into @slot
 * @write: start writing the piece that @slot has read
 *
 * The task that runs the copy calls @read and @write. They return one if they have started
 * something, which then ends by yonder_copier_end(); zero if there is nothing to read, or no
 * need to write; or an error.
 */
struct yonder_copier {
	int (*read)(struct yonder_copier *copier, unsigned int slot);
	int (*write)(struct yonder_copier *copier, unsigned int slot);

	/* private: the lock of @wq guards the rest */
	wait_queue_head_t wq;
	unsigned long ended;
	int error;
};

/* The read or write of @slot has ended with @status. Safe in any context. */
void yonder_copier_end(struct yonder_copier *copier, unsigned int slot, int status);

/* Copy until nothing is left or something fails. Returns with every slot idle. */
int yonder_copier_run(struct yonder_copier *copier, unsigned int nr_slots);

#endif /* _YONDER_FABRIC_COPIER_H */
