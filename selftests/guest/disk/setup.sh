#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# yonder disk setup: what it creates and formats, and above all what it does not.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/servers.sh

DISK=/dev/yonder0

# mkfs.mark marks a disk as formatted, and mkfs.broken gives up halfway.
tools=$(mktemp -d)
PATH=$tools:$PATH
# shellcheck disable=SC2016 # the scripts expand these
{
	printf '#!/bin/sh\necho chatter; printf formatted >"$1"\n' >"$tools/mkfs.mark"
	printf '#!/bin/sh\nprintf half >"$1"; exit 1\n' >"$tools/mkfs.broken"
}
chmod +x "$tools"/*

start_of()
{
	yonder region read "$1" --length 9 | tr -d '\0'
}

test_creates_and_formats_once()
{
	assert_fails 3 "no region named 'new'" yonder disk setup new --format mark
	assert_eq "$(yonder disk setup new --size 2M --format mark 2>/dev/null)" "$DISK"
	assert_eq "$(yonder disk setup new --size 2M --format broken)" "$DISK"
	yonder disk detach new
	assert_eq "$(yonder disk setup new --size 2M --format broken)" "$DISK"
	yonder disk detach new
	assert_eq "$(start_of new)" formatted
	assert_match "$(yonder region info new)" 'mode:? +0600'
}

test_one_byte_is_data()
{
	yonder region create byte 3M
	printf x | yonder region write byte --offset $((3 * 1024 * 1024 - 1))
	yonder disk setup byte --size 3M --format mark >/dev/null
	yonder disk detach byte
	assert_eq "$(start_of byte)" ''

	printf '\0' | yonder region write byte --offset $((3 * 1024 * 1024 - 1))
	yonder disk setup byte --format mark &>/dev/null
	yonder disk detach byte
	assert_eq "$(start_of byte)" formatted
}

test_a_failure_leaves_nothing()
{
	assert_fails 3 'mkfs.broken failed' yonder disk setup half --size 1M --format broken
	assert_fails 3 'cannot run mkfs.absent' yonder disk setup half --size 1M --format absent
	assert_fails 3 'a server on another host' yonder disk setup half --size 1M --format swap
	assert_fails 2 'takes a --size' yonder disk setup half --size 0
	assert_fails 2 'contradict' yonder disk setup half --format mark --read-only
	assert_fails 3 "no region named 'half'" yonder region info half
	[[ ! -e $DISK ]]
}

test_waits_while_a_server_is_down()
{
	local third=$GUEST_ADDR:9665 waiter

	server_start 9665 16M
	yonder server add "$third"
	server_stop 9665
	wait_until 20 server_is "$third" down
	assert_fails 3 "cannot set up 'late': server $third is down" \
		yonder disk setup late --size 1M --format mark --wait 0
	yonder disk setup late --size 1M --format mark --on "$third" &>"$tools/log" &
	waiter=$!
	wait_until 20 grep -q "waiting for 'late'" "$tools/log"
	server_start 9665 16M
	wait "$waiter"
	yonder disk detach late
	assert_eq "$(start_of late)" formatted

	server_kill 9665
	assert_fails 3 "cannot set up 'late'" yonder disk setup late --size 1M --format mark --wait 0
	yonder server remove "$third" --force

	# Its only trace is the pool's record of a loss. Swap holds nothing across a boot.
	assert_fails 3 "'late' may have been lost with server $third" \
		yonder disk setup late --size 1M --format mark
	assert_fails 3 'swap needs a server on another host' \
		yonder disk setup late --size 1M --format swap
	yonder doctor --accept-loss >/dev/null
}

is_damaged()
{
	[[ $(yonder region info "$1" 2>&1) == *damaged* ]]
}

test_leaves_a_damaged_region_alone()
{
	local before port=9663

	yonder region create wide 16M
	before=$(yonder region info wide)
	# Whichever is not the home.
	[[ ! $before =~ home:?\ +$GUEST_ADDR:9663 ]] || port=9664
	server_kill "$port"
	server_start_empty "$port"
	wait_until 30 is_damaged wide
	assert_fails 3 "lost part of 'wide'.*yonder region drop wide" \
		yonder disk setup wide --size 16M --format mark
	assert_match "$(yonder region info wide)" damaged
}

tap_main "$@"
