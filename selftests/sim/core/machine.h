/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A machine is a host, or one run of a server's process: some fibers and events, a clock
 * and a heap. A host also has a copy of the module's global variables. The linker gathers
 * those in one section, whose contents are exchanged whenever another host gets to run.
 */
#ifndef _SIM_MACHINE_H
#define _SIM_MACHINE_H

#include "fiber.h"
#include "heap.h"

/**
 * struct machine - something that can freeze or die as a whole
 * @name: for traces
 * @dead: none of it runs again
 * @frozen_until: none of it runs before then
 * @clock_lead: its clock less the simulation's
 * @clock_gaps: how often that has stood still
 * @blocks: what it has allocated
 * @globals: of the module, while they are not in place; NULL for a server
 * @reap: frees what it has, after its death
 */
struct machine {
	char name[8];
	bool dead;
	u64 frozen_until;
	u64 clock_lead;
	u32 clock_gaps;
	struct list_head blocks;
	void *globals;
	struct event reap;
};

/* The module's variables, from globals.ld. They include the sanitizer's red zones. */
extern char globals_start[], globals_end[];

/* The machine that is running, or NULL. */
extern struct machine *here;

/* @kind is 'h' for a host, which gets the module's variables as they are when it is loaded. */
void machine_init(struct machine *machine, char kind, u32 nr);
/* Make @machine, which may be NULL, the current one. For the scheduler. */
void machine_enter(struct machine *machine);
/* If it is the current machine, the caller goes on to fiber_check_alive(). */
void machine_kill(struct machine *machine);
/* Stop its CPUs for @ns. If they are @paused, so is its clock. */
void machine_freeze(struct machine *machine, u64 ns, bool paused);
/* Fail the run if the current machine has memory, timers, or fibers other than this one. */
void machine_assert_empty(void);

/* The time of the simulation at which the current machine's clock shows @clock. */
static inline u64 machine_time(u64 clock)
{
	return clock == NEVER ? NEVER : clock > here->clock_lead ? clock - here->clock_lead : 0;
}

#endif /* _SIM_MACHINE_H */
