/* SPDX-License-Identifier: GPL-2.0-only */
/* Modes as chmod(1) spells them: octal, or clauses such as "g+w,o=". */
#ifndef YONDER_CLI_MODE_H
#define YONDER_CLI_MODE_H

#include <stdbool.h>
#include <sys/types.h>

/*
 * Changes @mode as @text says, or returns false if that is no mode. A clause that
 * names nobody leaves out the bits of the process's umask.
 */
bool mode_apply(const char *text, mode_t *mode);

#endif
