/* SPDX-License-Identifier: GPL-2.0-only */
/* The server's side of offload. It is built into yonderd, with the node code. */
#ifndef _YONDER_SERVE_H
#define _YONDER_SERVE_H

#include <linux/types.h>

/* Bytes of a node segment on this server. */
struct yonder_spot {
	u64 object;
	u32 segment;
	u32 offset;
	u32 len;
};

/**
 * struct yonder_serve_ops - the server's memory
 * @read: Copy out a spot, which verbs may be changing. False if it is not there.
 * @write: Replace a spot that has just been read, all or nothing even if the
 *	server dies. False if nothing was done.
 */
struct yonder_serve_ops {
	bool (*read)(void *arg, const struct yonder_spot *spot, void *buf);
	bool (*write)(void *arg, const struct yonder_spot *spot, const void *buf);
};

/* One thread's scratch memory. */
struct yonder_servant;

struct yonder_servant *yonder_servant_create(const struct yonder_serve_ops *ops, void *arg);
void yonder_servant_destroy(struct yonder_servant *servant);

/* Any bytes are safe. Returns the reply's length; zero if it refused and did nothing. */
u32 yonder_serve(struct yonder_servant *servant, const void *call, u32 len, void *reply, u32 room);

#endif /* _YONDER_SERVE_H */
