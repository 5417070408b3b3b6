#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Swap on a disk. One guest lends memory through two servers, and the other, which has
# little of its own, borrows it.

. scripts/guest/guests.sh
. selftests/support/tap.sh
. selftests/support/disks.sh

SCALE=1 PASSES=2
[[ -z ${YONDER_SOAK-} ]] || SCALE=4 PASSES=20

# In the borrower. swell_past_ram MIB ARG...: the ballast leaves room for about a quarter.
swell_past_ram()
{
	local size=$(($1 + 2 * YONDER_CHECKERS_MIB))

	swell $((size * 3 / 4)) "$size" "${@:2}"
}

losses()
{
	matching -c 'yonder: lost ' "$GUEST_STATE/borrower/console"
}

has_lost_more_than()
{
	(($(losses) > $1))
}

# Cuts the link until both connections have been given up.
cut_and_restore()
{
	local before

	before=$(losses)
	link_cut lender
	wait_until 60 has_lost_more_than $((before + 1))
	link_restore lender
}

test_swap_under_a_tight_cgroup()
{
	guest_run borrower start_swap swap 128M --timeout 100
	guest_run borrower swaps_in 6 swell_in_cgroup 6M $((12 * SCALE)) "$PASSES" >/dev/null
	assert_fails 3 'is in use' guest_run borrower yonder disk detach swap
	assert_fails 1 'in use' guest_run borrower rmmod yonder
}

is_swapping()
{
	grep -qs '^pass 0' "$SCRATCH/$1"
}

# The reconnect has to do without memory, since all that could be freed needs the link.
test_swap_under_global_pressure_across_a_cut()
{
	local job

	guest_run borrower start_swap swap 128M --timeout 100
	job=$(guest_spawn borrower \
		"swaps_in 18 swell_past_ram 24 $((PASSES - 1)) $SCRATCH/restored >$SCRATCH/pressure")
	wait_until 100 is_swapping pressure
	cut_and_restore
	: >"$SCRATCH/restored"
	guest_wait "$job"
}

# was_told PORT: that server has not had to wait for the borrower's heartbeats to stop.
was_told()
{
	[[ $(grep ' from borrower ' "$SCRATCH/lender-yonderd-$1.log" | tail -n 1) == *'it disconnected' ]]
}

test_power_off_while_swapping()
{
	guest_run borrower start_swap swap 128M --timeout 100
	guest_spawn borrower "swell_in_cgroup 6M 8 1 $SCRATCH/never >$SCRATCH/last" >/dev/null
	wait_until 100 is_swapping last
	guest_poweroff borrower
	wait_until 30 was_told 9663
	wait_until 30 was_told 9664
	guest_run lender yonder region drop swap
}

guest_boot --limit 600 lender
guest_boot --limit 600 --memory $((256 + 16 * YONDER_CHECKERS_MIB))M borrower
servers=$(guest_addr lender):9663,$(guest_addr lender):9664
guest_run lender pool_start
guest_run borrower module_load "$servers"
tap_main "$@"
