#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# pool: its own
# yonder region run, on two servers that have an operator's tasks.
# selftests/unit/server/task/tasks.c has more.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/servers.sh

TASKS=/dev/shm/tasks

is_gone()
{
	[[ ! -e /proc/$1/exe ]]
}

# has_settled FILE OLD: its count has gone past OLD, and stands still.
has_settled()
{
	local count

	count=$(<"$1")
	sleep 0.2
	((count > $2 && count == $(<"$1")))
}

# hold_task TASK: starts it on the region "one", where it waits for a second file in $meeting.
hold_task()
{
	meeting=$(mktemp -d -p /dev/shm)
	yonder region run one "$1" meet 0 "$meeting" &>"$meeting.out" &
	caller=$!
	wait_until 30 test -e "$meeting/$(server_pid 9663)"
	runner=$(pgrep -n -P "$(server_pid 9663)")
}

test_built_in_tasks()
{
	yonder region create twin 1M --on "$GUEST_ADDR:9664"
	assert_fails 3 'past the end' yonder region run r fill 0x41 --offset 2 --length 1M
	assert_eq "$(yonder region run r fill 0x41 --offset 2)" ""
	yonder region run r copy twin
	yonder region read twin | cmp - <(printf '\0\0'; head -c 1048574 /dev/zero | tr '\0' A)
	assert_match "$(yonder region run twin checksum)" '^[0-9a-f]{16}$'
	assert_fails 2 'one argument' yonder region run r copy
	assert_fails 2 "server $GUEST_ADDR:966.: task 'fill': it takes one byte" yonder region run r fill
}

test_example()
{
	yonder region run r fill 0xff
	printf '\5\0\0\0\0\0\0\0\11\0\0\0\0\0\0\0' | yonder region write r --offset $((256 * 1024 - 8))
	assert_eq "$(yonder region run r filtered_sum -1 5)" $'count 131071\nsum -131065'
}

# Each server waits for the other.
test_servers_work_in_parallel()
{
	yonder region run r fill 1
	assert_eq "$(yonder region run r writer meet 0 "$(mktemp -d -p /dev/shm)")" $((1 << 20))
	yonder region read r | cmp - <(head -c 1M /dev/zero | tr '\0' '\2')
}

test_servers_must_agree()
{
	yonder region run r fill 0
	assert_fails 3 "9664: task 'lone': .* no $TASKS/9664/lone.so" yonder region run r lone behave
	assert_fails 3 "different versions of task 'mixed'" yonder region run r mixed behave
	yonder region read r | cmp - <(head -c 1M /dev/zero)
}

test_crash_fails_only_its_caller()
{
	local before

	before=$(yonder region run r checksum)
	assert_fails 3 'crashed: Segmentation fault' yonder region run r reader scribble
	assert_eq "$(yonder region run r checksum)" "$before"
}

# The task holds the drain up at its first step, which is for the larger region.
test_a_drain_keeps_apart_from_a_region_made_meanwhile()
{
	local from=$GUEST_ADDR:9663 said=/dev/shm/drain.out drain status=0 requests before

	requests=/sys/kernel/yonder/servers/$GUEST_ADDR:9664/requests
	yonder region resize one 1M
	yonder region create left 256K --on "$from"
	hold_task reader
	before=$(<"$requests")
	yonder server drain "$from" &>"$said" &
	drain=$!
	wait_until 30 has_settled "$requests" "$before"
	yonder region create right 256K --on "$GUEST_ADDR:9664" --apart-from left
	touch "$meeting/go"
	wait "$caller"
	wait "$drain" || status=$?
	assert_match "$status $(<"$said")" "^3 .*'left', apart from"

	yonder region drop right
	yonder region drop left
	yonder region drop one
	yonder region create one 7 --on "$from"
}

test_hang_fails_only_its_caller()
{
	# Earlier tests in this guest have had servers on that port.
	: >"$(server_log 9665)"
	server_start 9665 16M --task-dir "$TASKS/9663" --task-ms 100
	yonder server add "$GUEST_ADDR:9665"
	all_up
	yonder region create short 1 --on "$GUEST_ADDR:9665"
	assert_fails 3 'took over 100 ms' yonder region run short reader hang
	printf a | yonder region write short
	assert_fails 1 '' grep ' ended: ' "$(server_log 9665)"
}

test_caller_can_be_killed()
{
	local status=0

	hold_task reader
	yonder region run one checksum >/dev/null
	kill -KILL "$caller"
	wait "$caller" 2>/dev/null || status=$?
	assert_eq "$status" 137
	assert_fails 3 'in use' yonder region resize one 5 --shrink
	touch "$meeting/go"
	wait_until 30 yonder region resize one 5 --shrink 2>/dev/null
}

test_reader_outlives_its_connection()
{
	yonder region resize one 7 --shrink
	hold_task reader
	kill -STOP "$(server_pid 9663)"
	wait_until 20 server_is "$GUEST_ADDR:9663" down
	kill -CONT "$(server_pid 9663)"
	wait_until 30 is_gone "$runner"
	touch "$meeting/go"
	wait "$caller"
	assert_eq "$(<"$meeting.out")" 7
}

test_server_death_ends_task_and_writer()
{
	local status=0

	hold_task writer
	server_kill 9663
	wait_until 30 is_gone "$runner"
	wait "$caller" || status=$?
	assert_eq "$status" 3
	assert_match "$(<"$meeting.out")" 'outcome unknown'
}

ulimit -c 0
for port in 9663 9664; do
	mkdir -p "$TASKS/$port"
	cp build/tasks/*.so "$TASKS/$port"
	server_spawn "$port" 16M --task-dir "$TASKS/$port" --task-ms 15000
done
cp build/tasks/writer.so $TASKS/9663/lone.so
cp build/tasks/writer.so $TASKS/9663/mixed.so
cp build/tasks/reader.so $TASKS/9664/mixed.so
server_wait 9663
server_wait 9664
module_load
yonder region create r 1M
yonder region create one 7 --on "$GUEST_ADDR:9663"
tap_main "$@"
