/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The arithmetic of an even pool, in which each server that takes part has the
 * same fraction of its memory in use.
 *
 * A segment moves only from a server that is fuller than the pool, and only if
 * that lowers the sum over the servers of used^2 / size. So no sequence of moves
 * comes back to where it began, and a pool in which none is left stays as it is.
 */
#ifndef _YONDER_ADMIN_BALANCE_H
#define _YONDER_ADMIN_BALANCE_H

#include <yonder/wire/session.h>

/**
 * struct yonder_balance - how full the servers are, each under its place among the members
 * @servers: a bit for each that takes part
 * @size: bytes that it lends
 * @used: bytes of @size that are in use
 * @total_size: the sum of @size
 * @total_used: the sum of @used
 */
struct yonder_balance {
	u64 servers;
	u64 size[YONDER_SERVERS_MAX];
	u64 used[YONDER_SERVERS_MAX];
	u64 total_size;
	u64 total_used;
};

/* Have @server take part. @balance starts as zeros. */
void yonder_balance_add(struct yonder_balance *balance, u32 server,
			const struct yonder_wire_status *status);

/* Whether @server takes part, and is fuller than the pool. */
bool yonder_balance_has_surplus(const struct yonder_balance *balance, u32 server);

/*
 * Choose the server, of those not in @barred, to which a segment of @bytes should go
 * from @from, and count it as moved. -ENOENT if it is better left where it is.
 */
int yonder_balance_shift(struct yonder_balance *balance, u32 from, u32 bytes, u64 barred);

#endif /* _YONDER_ADMIN_BALANCE_H */
