#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# pool: its own
# A region's home ends up with the holders that there are, though it stalls as they change.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/servers.sh
. selftests/support/steps.sh

# The requests that a connection may have unanswered: YONDER_WIRE_REQUESTS.
SLOTS=24

# start_pool FENCE_MS REGION
start_pool()
{
	pool_stop
	server_start 9663 16M --fence-ms "$1"
	module_load "$GUEST_ADDR:9663"
	yonder region create "$2" 1M
}

# Until the case sends SIGCONT, or ends.
stall_server()
{
	trap 'kill -CONT "$(server_pid)"' EXIT
	kill -STOP "$(server_pid)"
}

test_a_lost_reply_to_a_change_of_mode_costs_a_reader_nothing()
{
	local reader writer

	start_pool 1500 mode
	region_steps mode writer mark:1 await:3 close >"$SCRATCH/writer" &
	writer=$!
	marked mode.1
	region_steps mode reader mark:2 await:4 read:0:4K:0 >"$SCRATCH/reader" &
	reader=$!
	marked mode.2

	stall_server
	touch "$SCRATCH/mode.3"
	wait_until 30 server_is "$GUEST_ADDR:9663" down
	kill -CONT "$(server_pid)"
	touch "$SCRATCH/mode.4"
	wait_all "$writer" "$reader"
	assert_eq "$(cat "$SCRATCH/writer" "$SCRATCH/reader")" ''
	yonder region drop mode
}

requests_sent()
{
	cat "/sys/kernel/yonder/servers/$GUEST_ADDR:9663/requests"
}

has_sent()
{
	(($(requests_sent) >= $1))
}

test_a_close_that_finds_no_slot_still_arrives()
{
	local before i jobs=()

	start_pool 60000 slots
	region_steps slots reader mark:1 await:2 close &
	jobs+=($!)
	marked slots.1

	stall_server
	before=$(requests_sent)
	for ((i = 0; i < SLOTS; i++)); do
		yonder region info slots >/dev/null &
		jobs+=($!)
	done
	wait_until 30 has_sent $((before + SLOTS))
	touch "$SCRATCH/slots.2"
	# Longer than a close waits to give space back.
	sleep 4
	kill -CONT "$(server_pid)"
	wait_all "${jobs[@]}"
	yonder region drop slots
}

tap_main "$@"
