/* SPDX-License-Identifier: GPL-2.0-only */
/* A program's memory, pinned so that the NIC can use it. */
#ifndef _YONDER_FS_BUFFER_H
#define _YONDER_FS_BUFFER_H

#include <linux/maple_tree.h>

struct scatterlist;
struct yonder_pinned_buffer;

/* The buffers of one descriptor, by address. */
struct yonder_buffers {
	struct maple_tree tree;
	atomic_t nr;
};

void yonder_buffers_init(struct yonder_buffers *buffers);
void yonder_buffers_destroy(struct yonder_buffers *buffers);

/* Pin @len bytes of the caller's memory at @addr, and register them. */
int yonder_buffer_add(struct yonder_buffers *buffers, u64 addr, u64 len, char *why);
/* Unregister the buffer at @addr. Batches that are using it keep it pinned until they end. */
int yonder_buffer_remove(struct yonder_buffers *buffers, u64 addr, char *why);

/* A reference to the caller's own buffer that holds all @len bytes at @addr, or NULL. */
struct yonder_pinned_buffer *yonder_buffer_get(struct yonder_buffers *buffers, u64 addr, u32 len);
/* Put a reference from yonder_buffer_get(). May sleep. */
void yonder_buffer_put(struct yonder_pinned_buffer *buffer);

/* Describe @len bytes at @addr in @sg, which has room for each page. Returns the entries. */
u32 yonder_buffer_describe(const struct yonder_pinned_buffer *buffer, u64 addr, u32 len,
			   struct scatterlist *sg);

#endif /* _YONDER_FS_BUFFER_H */
