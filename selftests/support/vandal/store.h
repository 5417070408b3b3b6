/* SPDX-License-Identifier: GPL-2.0-only */
/* One index in a server's store, reached behind the server's back. */
#ifndef _SELFTESTS_VANDAL_STORE_H
#define _SELFTESTS_VANDAL_STORE_H

#include <stddef.h>

/* Finds it by the store's labels, or dies. */
void store_find(const char *path, const char *index);

/* Spoil a node and a value, as these random bytes say. */
void store_scribble(const void *choices, size_t len);

/* Make every node a root whose one child is itself. */
void store_tie_in_a_knot(void);

#endif /* _SELFTESTS_VANDAL_STORE_H */
