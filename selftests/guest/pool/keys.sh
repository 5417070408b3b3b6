#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# pool: its own
# One server with two keys.

. scripts/guest/pool.sh
. selftests/support/tap.sh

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

trap 'keyctl purge logon yonder:pool >/dev/null' EXIT
yonder key new /run/old.key
yonder key new /run/new.key
server_start 9663 64M --key-file /run/old.key --key-file /run/new.key
yonder key load /run/old.key
module_load "$GUEST_ADDR"
tap_main "$@"
