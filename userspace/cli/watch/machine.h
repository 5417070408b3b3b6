/* SPDX-License-Identifier: GPL-2.0-only */
/* What doctor, top and metrics ask of this host. Tests link a mock in its place. */
#ifndef YONDER_CLI_MACHINE_H
#define YONDER_CLI_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

/* What goes before "/sys", "/proc" and "/lib". */
extern const char *const machine_root;

bool machine_is_root(void);

/* The most memory that a program started from here could lock; UINT64_MAX for any. */
uint64_t machine_memlock(void);

/*
 * Whether the kernel reports that the port's GSI queue pair, which carries the
 * messages that set up connections, is in the error state.
 */
bool machine_gsi_failed(const char *device, unsigned int port);

#endif
