#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# pool: its own
# The module on servers whose lock tables are in (fake) device memory, so small
# that all nodes share one group of words, or three.

. scripts/guest/pool.sh
. selftests/support/tap.sh

# start_with PORT BYTES
start_with()
{
	LD_PRELOAD=build/selftests/support/server/fake_dm.so FAKE_DM_SIZE=$2 \
		server_spawn "$1" 64M --locks device
	server_wait "$1"
}

test_a_device_without_any_is_refused()
{
	assert_fails 3 'has no device memory' \
		yonderd --listen "$GUEST_ADDR:9700" --size 1M --no-auth --locks device
}

test_status_says_where_they_are()
{
	assert_eq "$(yonder server list | grep -cw device)" 2
}

test_writers_whose_locks_collide()
{
	local index=selftest-$$ writer pids=()

	yonder index create "$index" --leases off
	for writer in 0 1 2 3; do
		seq -f "%05g-$writer" 1500 | yonder load "$index" --keys-only &
		pids+=($!)
	done
	wait_all "${pids[@]}"
	assert_eq "$(yonder scan "$index" --count)" 6000
	yonder index check "$index" >&2
	yonder index drop "$index"
}

nic_replace plain
start_with 9663 64
start_with 9664 200
module_load "$YONDER_SERVERS"
tap_main "$@"
