/* SPDX-License-Identifier: GPL-2.0-only */
/* Stores that outlast their server, as files that a test can look at. */
#ifndef _SELFTESTS_SERVER_LASTING_H
#define _SELFTESTS_SERVER_LASTING_H

#include "mock.h"

#define LASTING_SIZE	(4 * SZ_1M)

/* Have @server open such a store from now on. Returns its path, which is of this process alone. */
const char *lasting_choose(u32 server, const struct store_kind *kind);

/* Remove them, and go back to heaps. */
void lasting_remove(void);

/* Store a list of members that is told from others by its @epoch. */
int members_store(struct store *store, u64 epoch);

/* The epoch of the stored list, or zero. */
u64 members_epoch(const struct store *store);

/* Holes stay holes. A file that is absent is copied as an empty one. */
void file_copy(const char *from, const char *to);

/* Of the length and of all bytes, whether zeros are holes or not. */
u64 file_sum(const char *path);

void file_poke(const char *path, u64 offset, const void *bytes, size_t len);

#endif /* _SELFTESTS_SERVER_LASTING_H */
