// SPDX-License-Identifier: GPL-2.0-only
/* What operators and the kernel do to a host while its programs run. */
#include <errno.h>
#include <linux/rcupdate.h>
#include <linux/sizes.h>

#include "pool.h"
#include "workload.h"

size_t draw_cache_size(void)
{
	return one_of(0, spread(SZ_4K, SZ_64K), SZ_256K, SZ_256K);
}

static bool is_excused(struct host *host, int error, u32 links_lost)
{
	return host->dead || host->links_failed != links_lost ||
	       (error == -ETIMEDOUT && timeouts_are_excused());
}

int host_check(struct host *host, u32 flags, struct yonder_check *check)
{
	u32 links_lost = host->links_lost;
	int error;

	*check = (struct yonder_check){ .flags = flags };
	error = yonder_tree_check(host->tree, check);
	trace("check: %d; height %u, %llu records, %llu unfinished, %llu bytes leaked", error,
	      check->height, check->records, check->unfinished, check->leaked_bytes);
	world_progress();
	if (error && !is_excused(host, error, links_lost))
		fail("the check failed with %d", error);
	if (error)
		return error;
	if (check->errors)
		fail("the check finds %llu errors: %s", check->errors, check->why);
	if (check->leaked_bytes && !links_have_ended())
		fail("%llu bytes have leaked, and no connection has ended", check->leaked_bytes);
	return 0;
}

static void move_lease(struct host *host, struct workload *workload)
{
	u32 mode = one_of(YONDER_LEASE_EXCLUSIVE, YONDER_LEASE_EXCLUSIVE, YONDER_LEASE_READ,
			  YONDER_LEASE_SHARED, YONDER_LEASE_NONE);
	struct history_key from, to;
	int error;

	workload_range(workload, host->part, &from, &to);
	trace("asks for a lease");
	error = object_take_lease(host->object, &(struct lease_range){
		from.bytes, to.bytes, from.len, to.len
	}, mode, now + spread(config.term / 8, 4 * config.term));
	if (error && error != -ETIMEDOUT && !host->dead)
		fail("taking a lease failed with %d", error);
}

void host_do_chore(struct host *host, struct workload *workload)
{
	struct yonder_check check;

	if (config.policy == YONDER_LEASES_MANUAL && one_in(config.lease_odds))
		move_lease(host, workload);
	if (!one_in(config.chore_odds))
		return;
	switch (below(6)) {
	case 0:
		if (yonder_cache_resize(host->index.cache, draw_cache_size()))
			fail("cannot resize the cache");
		break;
	case 1:
	case 2:
		rcu_read_lock();
		yonder_cache_shrink(host->index.cache, spread(256, SZ_64K));
		rcu_read_unlock();
		break;
	case 3:
		host_check(host, one_of(0, YONDER_CHECK_REPAIR), &check);
		break;
	default:
		if (config.policy != YONDER_LEASES_OFF)
			move_lease(host, workload);
	}
}
