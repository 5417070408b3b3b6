/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of the store share. */
#ifndef _YONDERD_STORE_PRIVATE_H
#define _YONDERD_STORE_PRIVATE_H

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <asm/byteorder.h>
#include <linux/kernel.h>
#include <linux/sizes.h>
#include <linux/xxhash.h>

#include "store/store.h"
#include "util/log.h"

#define DATA_UNIT	YONDER_WIRE_SEGMENT_ALIGN
#define STATE_OFFSET	offsetof(struct yonder_store_super, state)

/* super.c */
u64 host_memory(void);
u64 host_boot(void);
void super_plan(const struct store *store, u64 most, struct yonder_store_super *super);
void super_format(struct store *store, const struct yonder_store_super *plan, u64 reach);
bool super_is_unfinished(const struct yonder_store_super *super);
int super_check(const struct store *store, const struct yonder_store_super *super);
int state_check_stale(struct store *store, const struct yonder_store_state *state);
int state_check(struct store *store);

/* record.c */
__le64 record_sum(u64 server, u64 offset, const void *image, size_t len);
int journal_replay(struct store *store);
void journal_undo(struct store *store);
void journal_clear(struct store *store);

/* members.c */
u32 members_spare_page(u32 page);
void members_inherit(struct store *store);
bool members_slot_ok(u64 server, u32 page, const struct yonder_store_members *slot);
int members_check(const struct store *store);
int members_reserve(struct store *store);

/* block.c */
int blocks_load(struct store *store);
void blocks_begin(struct store *store);

/* store.c */
/* Put a sentence in @why, and return -@err. */
__printf(3, 4) int store_explain(struct phrase *why, int err, const char *format, ...);
int store_check(struct store *store);
int store_check_mapped(struct store *store);
int store_map_aligned(struct store *store, int flags, int fd);
int store_populate(void *memory, size_t len);

/* lock.c */
int store_lock(struct store *store, int flags);
int store_lock_last(struct store *store);
int store_open_file(struct store *store, struct yonder_store_super *super);

/* imagefile.c */
s64 imagefile_read(struct store *store, int fd, const struct yonder_store_super *super);
s64 imagefile_write(struct store *store, int fd);
int imagefile_put(int fd, const void *bytes, size_t len, off_t offset);
int imagefile_mark(const struct store *store, int fd, bool stale);
int imagefile_sync_name(const char *path);

/* shm.c */
int store_check_owner(const char *path, const struct stat *info, bool private);
int shm_open_file(struct store *store, struct yonder_store_super *super, bool private);
int shm_map(struct store *store);
u64 shm_room(const struct store *store);
int shm_provide(struct store *store, u64 size, u64 reach, struct phrase *why);
void shm_wipe(struct store *store, u64 offset, size_t len);
void shm_close(struct store *store);

/* heap.c */
int heap_map(struct store *store);
int heap_provide(struct store *store, u64 size, u64 reach, struct phrase *why);
void heap_wipe(struct store *store, u64 offset, size_t len);

#endif /* _YONDERD_STORE_PRIVATE_H */
