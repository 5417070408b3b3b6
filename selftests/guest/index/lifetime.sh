#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# An index stays open between its users, and closes when it is idle or the module goes.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/indexes.sh

FIRST=$GUEST_ADDR:9663
STATS=/sys/kernel/yonder

stash_is_empty()
{
	[[ $(<"$STATS/indexes/$1/stash_bytes") == 0 ]]
}

test_an_index_stays_warm_and_gives_back_its_stash()
{
	yonder index create warm
	fill warm
	assert_eq "$(<"$STATS/indexes/warm/puts")" 1500
	assert_eq "$(<"$STATS/indexes/warm/descriptors")" 0
	assert_eq "$(info warm '.leases[] | "\(.mode) \(.this_host)"')" "exclusive true"
	assert_eq "$(info warm '.servers | length')" 2
	yonder put warm another "$(printf %0900d 0)"
	wait_until 5 stash_is_empty warm
	assert_eq "$(yonder index check warm --json | jq -r '"\(.leaked_bytes) \(.allocated_bytes)"')" \
		"0 $(info warm .remote_bytes)"
	assert_match "$(</proc/yonder/indexes)" 'puts +1501'
	assert_eq "$(<"$STATS/indexes/warm/memory_bytes")" "$(info warm .segment_bytes)"
	assert_eq "$(<"$STATS/servers/$FIRST/memory_bytes")" \
		"$(info warm ".servers[] | select(.address == \"$FIRST\").segment_bytes")"

	yonder index drop warm
	wait_until 5 test ! -e "$STATS/indexes/warm"
	pool_is_empty
}

test_unloading_leaves_nothing_behind()
{
	yonder index create kept
	fill kept
	module_unload
	module_insert "servers=$YONDER_SERVERS"
	assert_eq "$(info kept '.leases | length')" 0
	assert_eq "$(yonder index check kept --json | jq -r '"\(.records) \(.leaked_bytes)"')" "1500 0"
	yonder index drop kept
}

test_unloading_does_not_wait_for_a_frozen_server()
{
	yonder index create frozen
	fill frozen
	kill -STOP "$(server_pid 9663)" "$(server_pid 9664)"
	module_unload
	kill -CONT "$(server_pid 9663)" "$(server_pid 9664)"
	module_load
	assert_eq "$(yonder scan frozen --count)" 1500
	yonder index check frozen --repair >/dev/null
	assert_eq "$(yonder index check frozen --json | jq .leaked_bytes)" 0
	yonder index drop frozen
}

if [[ -n ${YONDER_SOAK-} ]]; then
	test_an_idle_index_closes_unless_it_has_a_lease_by_request()
	{
		yonder index create leased
		yonder index lease leased --from m
		yonder index create idle
		yonder put idle k v
		SECONDS=0
		wait_until 90 test ! -e "$STATS/indexes/idle"
		assert_le 60 "$SECONDS"
		assert_eq "$(info idle '.leases | length')" 0
		assert_eq "$(info leased '.leases[] | select(.explicit) | .mode')" exclusive
		assert_eq "$(yonder get idle k)" v
		yonder index drop idle
		yonder index drop leased
	}
fi

tap_main "$@"
