// SPDX-License-Identifier: GPL-2.0-only
/* What users and the kernel do to a host's index while its programs run. */
#include "format/node.h"
#include "index/records/records.h"
#include "object/lease.h"
#include "workload.h"
#include "world.h"

size_t draw_cache_size(void)
{
	if (config.rereads)
		return one_of(spread(SZ_16K, SZ_64K), SZ_256K, SZ_256K);
	return one_of(0, spread(SZ_4K, SZ_64K), SZ_256K, SZ_256K);
}

static bool is_excused(int error)
{
	if (error == -ETIMEDOUT)
		return timeouts_are_excused();
	return main_is_lost() || (disturbed() && (error == -ENOTCONN || error == -ECOMM));
}

int host_check(struct world_host *host, u32 flags, struct yonder_check *check)
{
	int error;

	*check = (struct yonder_check){ .flags = flags };
	trace("checks, with flags %#x", flags);
	error = yonder_tree_check(host->index->tree, check);
	trace("check: %d; height %u, %llu records, %llu unfinished, %llu bytes leaked", error,
	      check->height, check->records, check->unfinished, check->leaked_bytes);
	sim_progress();
	if (error && !is_excused(error))
		fail("the check failed with %s", strerrorname_np(-error));
	if (error)
		return error;
	if (check->errors && !main_is_lost())
		fail("the check finds %llu errors: %s", check->errors, check->why);
	if (check->leaked_bytes && !disturbed())
		fail("%llu bytes have leaked, with no fault to blame", check->leaked_bytes);
	return 0;
}

static void move_lease(struct world_host *host, struct workload *workload)
{
	u32 mode = one_of(YONDER_LEASE_EXCLUSIVE, YONDER_LEASE_EXCLUSIVE, YONDER_LEASE_READ,
			  YONDER_LEASE_SHARED, YONDER_LEASE_NONE);
	char why[YONDER_WHY_SIZE] = "";
	struct history_key from, to;
	int error;

	workload_range(workload, host->part, &from, &to);
	trace("asks for a lease");
	error = yonder_lease_set(host->index->object,
				 &(struct yonder_fences){ { from.bytes, from.len },
							  { to.bytes, to.len } },
				 mode, why);
	if (error && !is_excused(error))
		fail("taking a lease failed with %s: %s", strerrorname_np(-error), why);
}

void host_do_chore(struct world_host *host, struct workload *workload)
{
	struct yonder_check check;

	if (config.policy == YONDER_LEASES_MANUAL && one_in(config.lease_odds))
		move_lease(host, workload);
	if (!one_in(config.chore_odds))
		return;
	switch (below(6)) {
	case 0:
		if (yonder_records_budget_set(index_host.records, draw_cache_size()))
			fail("cannot resize the cache");
		break;
	case 1:
	case 2:
		yonder_records_budget_shrink(index_host.records, spread(256, SZ_64K), one_in(2));
		break;
	case 3:
		host_check(host, one_of(0, YONDER_CHECK_REPAIR), &check);
		break;
	default:
		if (config.policy != YONDER_LEASES_OFF)
			move_lease(host, workload);
	}
}
