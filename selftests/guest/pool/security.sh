#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: 6.12
# One server with two keys, and a store in shared memory that is scribbled on.

set -euo pipefail
. scripts/guest/pool.sh
. selftests/support/tap.sh

STORE=/dev/shm/security
SEED=${YONDER_SEED:-1}

test_only_root_and_its_group_open_the_device()
{
	assert_eq "$(stat -c '%a %u' /dev/yonder)" '660 0'
	assert_fails 3 'group' setpriv --reuid 1 --regid 1 --clear-groups \
		"$(command -v yonder)" status
}

test_either_key_gets_in_and_neither_shows()
{
	local key

	yonder key load /run/new.key
	module_unload
	module_insert "servers=$GUEST_ADDR"
	yonder status --wait $((30 * YONDER_SLOWDOWN)) --json >/run/shown

	dmesg >>/run/shown
	cat /proc/keys "/proc/$(server_pid)/cmdline" "$(server_log)" >>/run/shown
	grep -ras '' /proc/yonder /sys/module/yonder/parameters /sys/class/misc/yonder/ \
		>>/run/shown || :
	assert_match "$(tr -d '\0' </run/shown)" 'yonder:pool.*parameters/cache_mb'
	for key in /run/{old,new}.key; do
		assert_fails 1 '^$' grep -aiF "$(cut -c 1-16 "$key")" /run/shown
	done
	assert_fails 1 'not supported|denied' keyctl read %logon:yonder:pool
}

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

pool_stop
trap 'keyctl purge logon yonder:pool >/dev/null; rm -f $STORE' EXIT
yonder key new /run/old.key
yonder key new /run/new.key
server_start 9663 64M --store "shm:${STORE##*/}" --threads 1 \
	--key-file /run/old.key --key-file /run/new.key
yonder key load /run/old.key
module_load "$GUEST_ADDR"
tap_main "$@"
