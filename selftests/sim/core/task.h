/* SPDX-License-Identifier: GPL-2.0-only */
/* The part of a fiber that the module's code can see. */
#ifndef _SIM_TASK_H
#define _SIM_TASK_H

#include <stdbool.h>

#define HELD_LOCKS_MAX	16

struct task_struct {
	unsigned int state;
	unsigned int flags;
	bool killed;			/* a fatal signal is pending */
	struct kthread *kthread;
	unsigned int nr_held;
	struct held_lock {
		const struct lockdep_map *map;
		bool read;
	} held[HELD_LOCKS_MAX];		/* all but spinlocks */
};

#endif /* _SIM_TASK_H */
