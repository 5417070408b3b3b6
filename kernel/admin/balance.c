// SPDX-License-Identifier: GPL-2.0-only

#include <linux/bitops.h>
#include <linux/errno.h>
#include <linux/math64.h>
#include <linux/minmax.h>
#include <linux/sizes.h>

#include "admin/balance.h"

/* No server lends more, whatever it says. That keeps the sums and quotients below in range. */
#define SIZE_LIMIT	BIT_ULL(46)
/* What fullness() gives for a server that is full. */
#define FULL		BIT_ULL(40)
/* Two servers count as even if the fuller is within this part of the other. */
#define TOLERANCE	16

static u64 fullness(u64 used, u64 size)
{
	return mul_u64_u64_div_u64(used, FULL, size);
}

static u64 fullness_with(const struct yonder_balance *balance, u32 server, s64 more)
{
	return fullness(balance->used[server] + more, balance->size[server]);
}

void yonder_balance_add(struct yonder_balance *balance, u32 server,
			const struct yonder_wire_status *status)
{
	u64 size = clamp_t(u64, le64_to_cpu(status->size), SZ_1M, SIZE_LIMIT);

	balance->servers |= BIT_ULL(server);
	balance->size[server] = size;
	balance->used[server] = size - min(size, le64_to_cpu(status->free));
	balance->total_size += size;
	balance->total_used += balance->used[server];
}

bool yonder_balance_has_surplus(const struct yonder_balance *balance, u32 server)
{
	if (!(balance->servers & BIT_ULL(server)))
		return false;
	return fullness_with(balance, server, 0) >
	       fullness(balance->total_used, balance->total_size);
}

static bool may_take(const struct yonder_balance *balance, u32 from, u32 to, u32 bytes)
{
	u64 now = fullness_with(balance, to, 0);

	return balance->size[to] - balance->used[to] >= bytes &&
	       now + now / TOLERANCE < fullness_with(balance, from, 0);
}

/* The sum falls if, and only if, the source is still the fuller when half has moved. */
int yonder_balance_shift(struct yonder_balance *balance, u32 from, u32 bytes, u64 barred)
{
	s64 half = bytes / 2;
	int best = -ENOENT;
	u64 least, left;

	if (!yonder_balance_has_surplus(balance, from) || bytes > balance->used[from])
		return -ENOENT;

	least = fullness_with(balance, from, -half);
	for (left = balance->servers & ~barred; left; left &= left - 1) {
		u32 to = __ffs64(left);
		u64 halfway = fullness_with(balance, to, half);

		if (may_take(balance, from, to, bytes) && halfway < least) {
			least = halfway;
			best = to;
		}
	}
	if (best >= 0) {
		balance->used[from] -= bytes;
		balance->used[best] += bytes;
	}
	return best;
}
