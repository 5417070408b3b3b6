/* SPDX-License-Identifier: GPL-2.0-only */
/* The heap of the current machine, all of which is freed if that dies. */
#ifndef _SIM_HEAP_H
#define _SIM_HEAP_H

#include <stddef.h>

void *machine_aligned_alloc(size_t align, size_t size);
void *machine_malloc(size_t size);
void *machine_calloc(size_t count, size_t size);
void *machine_realloc(void *memory, size_t size);
void machine_free(void *memory);

#endif /* _SIM_HEAP_H */
