/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Included ahead of each of the server's sources. What it allocates is its machine's, and
 * what it copies to or from its store can be seen half done.
 */
#ifndef _SIM_SERVER_LIBC_H
#define _SIM_SERVER_LIBC_H

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "../core/heap.h"

void *server_memcpy(void *to, const void *from, size_t len);

#define malloc(size)			machine_malloc(size)
#define calloc(count, size)		machine_calloc(count, size)
#define realloc(memory, size)		machine_realloc(memory, size)
#define reallocarray(memory, count, size)	machine_realloc(memory, (count) * (size))
#define aligned_alloc(align, size)	machine_aligned_alloc(align, size)
#define free(memory)			machine_free(memory)
#define memcpy(to, from, len)		server_memcpy(to, from, len)
/* No task runs here, and a server that is killed would leave a real descriptor open. */
#define eventfd(count, flags)		((void)(count), (void)(flags), INT_MAX)

#endif /* _SIM_SERVER_LIBC_H */
