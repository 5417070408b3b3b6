/* SPDX-License-Identifier: GPL-2.0-only */
/* The hosts and the one object that most tests of the mock pool use. */
#ifndef _SELFTESTS_SERVER_POOL_H
#define _SELFTESTS_SERVER_POOL_H

#include "support/server/mock.h"

#define A	(&hosts[0])
#define B	(&hosts[1])
#define C	(&hosts[2])

/* The one object of most tests. */
#define ID	7
#define OBJECT	LE64(ID)

#define SEGMENT(kind, ...) \
	((struct yonder_wire_segment){ .object = OBJECT, .space = LE32(kind), __VA_ARGS__ })

static inline void make_index(u32 policy)
{
	make_object(A->home, ID, "index", YONDER_KIND_INDEX, policy);
}

static inline int alloc(struct client *client, u32 space, u32 len, u32 count, u64 epoch)
{
	return call(client, ALLOC, alloc, .object = OBJECT, .epoch = LE64(epoch),
		    .space = LE32(space), .len = LE32(len), .count = LE32(count));
}

static inline u64 lent_bytes(u32 server)
{
	mock_wait(0);
	return STORE_SIZE - store_free_bytes(&servers[server].store);
}

#endif /* _SELFTESTS_SERVER_POOL_H */
