#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# pool: its own
# A live index whose store, in shared memory, is scribbled on.

. scripts/guest/pool.sh
. selftests/support/tap.sh

STORE=/dev/shm/scribbled
SEED=${YONDER_SEED:-1}

# scribbled INDEX LEASES OFFLOAD
scribbled()
{
	echo "$3" >/sys/module/yonder/parameters/offload
	yonder index create "$1" --leases "$2"
	build/selftests/support/vandal/vandal "$STORE" "$1" $((SEED + ${#1}))
	assert_fails 3 'corrupt' yonder get "$1" k
	assert_fails 1 'is corrupt: segment' yonder index check "$1"
	yonder index drop "$1"
}

# The kernel lets ten lines through in five seconds.
test_a_scribbled_store_gives_errors_and_a_few_log_lines()
{
	local start=$SECONDS lines

	yonder index create bystander
	yonder put bystander k v
	scribbled shared off never
	scribbled offloaded auto always
	assert_eq "$(yonder get bystander k)" v

	lines=$(dmesg | grep -c 'is corrupt at')
	assert_le 1 "$lines"
	assert_le "$lines" $((((SECONDS - start) / 5 + 2) * 10))
}

trap 'rm -f $STORE' EXIT
server_start 9663 64M --store "shm:${STORE##*/}" --threads 1
module_load "$GUEST_ADDR"
tap_main "$@"
