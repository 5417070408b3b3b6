// SPDX-License-Identifier: GPL-2.0-only
/* The memory that servers have registered with their NICs. */
#include "net.h"

static struct net_mr *mrs;	/* by key, less one */
static u32 nr_mrs;
static u32 last_revoked[NET_SERVERS_MAX];

u32 net_mr_register(u32 server, void *bytes, u64 addr, u64 size, enum mr_kind kind)
{
	u32 rkey = last_revoked[server];

	if (rkey) {
		last_revoked[server] = mrs[rkey - 1].next_free;
		tally(reused_keys);
	} else {
		(void)array_push(mrs, nr_mrs);
		rkey = nr_mrs;
	}
	mrs[rkey - 1] = (struct net_mr){ bytes, addr, size, server, kind };
	return rkey;
}

void net_mr_revoke(u32 rkey)
{
	struct net_mr *mr = &mrs[rkey - 1];

	qps_flush_key(rkey);
	mr->bytes = NULL;
	mr->next_free = last_revoked[mr->server];
	last_revoked[mr->server] = rkey;
}

void net_mr_revoke_all(u32 server)
{
	for (u32 i = 0; i < nr_mrs; i++)
		if (mrs[i].bytes && mrs[i].server == server)
			net_mr_revoke(i + 1);
}

void net_mrs_destroy(void)
{
	free(mrs);
	mrs = NULL;
	nr_mrs = 0;
	memset(last_revoked, 0, sizeof(last_revoked));
}

const struct net_mr *net_mr_of(u32 rkey)
{
	if (rkey - 1 >= nr_mrs)
		fail("no server has given out key %u", rkey);
	return &mrs[rkey - 1];
}

u8 *net_mr_reach(u32 server, const struct wr *wr)
{
	const struct net_mr *mr = net_mr_of(wr->rkey);
	u64 offset = wr->addr - mr->addr;

	if (mr->server != server)
		fail("a verb for s%u went to s%u", mr->server, server);
	if (!mr->bytes || offset > mr->size || wr->len > mr->size - offset)
		return NULL;
	return mr->bytes + offset;
}
