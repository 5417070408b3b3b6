/* SPDX-License-Identifier: GPL-2.0-only */
/* The kernel's small files. Paths are formats, and are taken from machine_root. */
#ifndef YONDER_CLI_FILES_H
#define YONDER_CLI_FILES_H

#include <glob.h>

#include "common/text.h"

/* Opens the file for reading. NULL if it cannot be read. */
__printf(1, 2) FILE *file_open(const char *format, ...);
__printf(1, 2) bool file_exists(const char *format, ...);

/* The file's first line, without its newline; empty if there is none. */
__printf(1, 2) struct phrase file_line(const char *format, ...);

/* The last parts of the paths that match, sorted. For globfree(). */
__printf(1, 2) glob_t file_names(const char *format, ...);

#endif
