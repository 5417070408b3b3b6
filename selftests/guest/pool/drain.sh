#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# yonder server drain, resize and rebalance, on three servers in this guest: A and B lend
# 256 MiB, and C 32.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/json.sh
. selftests/support/servers.sh

A=$GUEST_ADDR:9663 B=$GUEST_ADDR:9664 C=$GUEST_ADDR:9665 D=$GUEST_ADDR:9666
DATA=/dev/shm/data

# server ADDR FIELD
server()
{
	local list

	list=$(yonder server list --json)
	field "$2" "${list#*\""$1"\"}"
}

resident_kib()
{
	sed -n 's/^VmRSS:\s*\([0-9]*\).*/\1/p' "/proc/$(server_pid "${1#*:}")/status"
}

# make_region NAME MIB [OPTION...]
make_region()
{
	yonder region create "$1" "$2M" "${@:3}"
	head -c "$2M" "$DATA" | yonder region write "$1"
}

# make_grown_region NAME MIB [OPTION...]: in bands of 1 MiB.
make_grown_region()
{
	local size

	yonder region create "$1" 1M "${@:3}"
	for ((size = 2; size <= $2; size++)); do yonder region resize "$1" "${size}M"; done
	head -c "$2M" "$DATA" | yonder region write "$1"
}

# check_region NAME MIB
check_region()
{
	yonder region read "$1" | cmp - <(head -c "$2M" "$DATA")
}

# holders KIND NAME: the home, and then the servers with segments.
holders()
{
	yonder "$1" info "$2" --json | sed -nE 's/.*"(home|address)": *"([^"]*)".*/\2/p' | xargs
}

# add_d SIZE
add_d()
{
	server_start 9666 "$1" --store heap
	yonder server add "$D"
	all_up
}

reopen()
{
	yonder server resize "$1" 256M
}

test_placement_follows_free_memory()
{
	local used value

	yonder region create wide 17M
	used=$(server "$C" used_bytes)
	assert_le $((512 << 10)) "$used"
	assert_le "$used" $((2 << 20))
	yonder region drop wide

	yonder index create spread
	printf -v value '%060000d' 0
	printf "%s\t$value\n" {1..40} | yonder load spread >/dev/null
	used=$(server "$C" used_bytes)
	assert_le $((3 * used / 2)) "$(server "$A" used_bytes)"
	assert_le $((3 * used / 2)) "$(server "$B" used_bytes)"
	yonder index drop spread
}

test_a_drained_server_can_be_stopped()
{
	local shown where

	yonder index create pinned --on "$A"
	yonder index create spread
	workload pinned put 0 1000 1
	workload spread put 0 1000 2
	make_region whole 1 --on "$A"
	make_region striped 2

	shown=$(SHELL=/bin/sh script -qec "yonder server drain $A" /dev/null)
	assert_match "$shown" 'draining \[[# ]{30}\] +[0-9]+% .* of .*moved .* can be stopped'
	assert_eq "$(server "$A" used_bytes) $(server "$A" closed)" '0 true'
	assert_fails 3 'takes nothing new' yonder index create late --on "$A"
	server_stop 9663
	assert_fails 3 "$A" yonder server rebalance

	workload pinned get 0 1000 1
	workload spread get 0 1000 2
	workload pinned put 1 1000 3
	assert_eq "$(workload pinned check)" 2000
	check_region whole 1
	check_region striped 2
	where=$(holders index pinned)
	assert_eq "$where" "${where% *} ${where% *}"

	server_start_empty 9663
	all_up
	yonder index drop pinned
	yonder index drop spread
	yonder region drop whole
	yonder region drop striped
	assert_eq "$(server "$B" used_bytes) $(server "$C" used_bytes)" '0 0'
}

# Each pass has tasks write and read the region, and checks them against a twin that stays put.
run_tasks_until()
{
	local pass=0

	until [[ -e $1 ]]; do
		((++pass))
		yonder region run still fill $((pass % 256)) --offset $((pass * 4099 % 1000000))
		yonder region run moving fill $((pass % 256)) --offset $((pass * 4099 % 1000000))
		assert_eq "$(yonder region run moving checksum)" "$(yonder region run still checksum)"
		touch "$1.begun"
	done
}

# What a shrink cuts off must come back as zeros.
resize_until()
{
	until [[ -e $1 ]]; do
		head -c 1M "$DATA" | yonder region write elastic
		yonder region resize elastic 100K --shrink
		yonder region resize elastic 1M
		yonder region read elastic | cmp - <(head -c 100K "$DATA"; head -c 924K /dev/zero)
		touch "$1.begun"
	done
}

# through_drains FUNCTION: runs it while A and B are drained in turn, and then makes the file that it is given.
through_drains()
{
	local stop=/dev/shm/stop-$1 job from

	"$1" "$stop" &
	job=$!
	wait_until 30 test -e "$stop.begun"
	for from in "$A" "$B" "$A" "$B"; do
		yonder server drain "$from" >/dev/null
		reopen "$from"
	done
	touch "$stop"
	wait "$job"
}

test_resizes_go_on_through_drains()
{
	yonder region create elastic 1M --on "$A"
	through_drains resize_until
	yonder region drop elastic
}

test_tasks_go_on_through_drains()
{
	make_region still 4 --on "$C"
	make_region moving 4 --on "$A"
	through_drains run_tasks_until
	cmp <(yonder region read moving) <(yonder region read still)
	yonder region drop moving
	yonder region drop still
}

has_read_more_than()
{
	(($(<"/sys/kernel/yonder/servers/$A/bytes_read") > $1))
}

# Fails, having cleared up, if the copy has outrun the signal.
kill_a_drain_halfway()
{
	local before status=0

	make_region big 8 --on "$A"
	before=$(<"/sys/kernel/yonder/servers/$A/bytes_read")
	yonder server drain "$A" &
	until has_read_more_than "$before"; do
		kill -0 $! || has_read_more_than "$before" || fail 'the drain has read nothing'
	done
	kill -KILL $!
	wait $! 2>/dev/null || status=$?
	if [[ $status == 137 && $(server "$A" used_bytes) == $((8 << 20)) ]]; then return 0; fi
	yonder region drop big
	reopen "$A"
	return 1
}

test_a_killed_drain_loses_nothing_and_runs_again()
{
	wait_until 30 kill_a_drain_halfway
	assert_eq "$(server "$A" closed)" false

	yonder server drain "$A" >/dev/null
	assert_eq "$(holders region big)" "$B $B"
	assert_eq "$(server "$B" used_bytes)" $((8 << 20))
	check_region big 8
	yonder region drop big
	reopen "$A"
}

# Makes a region of several segments on A. Its target, D, is killed once it has had the first.
test_a_pinned_region_outlives_the_target_of_its_drain()
{
	local before drain target status=0

	add_d 300M
	make_grown_region pinned 8 --on "$A"

	target=$(server_pid 9666)
	before=$(<"/sys/kernel/yonder/servers/$A/bytes_read")
	yonder server drain "$A" 2>/dev/null &
	drain=$!
	until has_read_more_than $((before + (2 << 20))); do kill -0 "$drain"; done
	kill -KILL "$target"
	server_kill 9666
	wait "$drain" || status=$?
	((status == 3)) || fail "the drain has ended with status $status; with 0, it has outrun the signal"

	assert_eq "$(holders region pinned) $(server "$A" used_bytes)" "$A $A $((8 << 20))"
	check_region pinned 8
	yonder server remove "$D" --force
	yonder region drop pinned
}

test_one_that_cannot_fit_says_so_first()
{
	yonder region create first 2M --on "$B"
	yonder region create second 2M --on "$A" --apart-from first
	yonder server resize "$C" 1M
	assert_fails 3 "room for 2.00 MiB of 'second', apart from" yonder server drain "$A"
	assert_fails 3 "room for 2.00 MiB of 'first', apart from" yonder server drain "$B"
	yonder server resize "$B" 2M
	assert_fails 3 '2.00 MiB must move.* only 1.00 MiB free' yonder server drain "$A"
	assert_fails 3 'must move|no other server has room' yonder server resize "$A" 1M
	assert_eq "$(holders region second) $(server "$A" closed)" "$A $A false"

	reopen "$B"
	yonder server resize "$C" 32M
	yonder server drain "$A" >/dev/null
	assert_eq "$(holders region second)" "$C $C"
	yonder region drop first
	yonder region drop second
	reopen "$A"
}

test_resize_gives_memory_back_to_the_host()
{
	local before

	yonder region create striped 24M
	head -c 2M "$DATA" | yonder region write striped
	before=$(resident_kib "$A")
	yonder server resize "$A" 2M
	assert_eq "$(server "$A" capacity_bytes) $(server "$A" closed)" "$((2 << 20)) false"
	assert_le "$(resident_kib "$A")" $((before - 8192))
	yonder region read striped --length 2M | cmp -n 2M - "$DATA"
	yonder region drop striped

	yonder server resize "$C" 80M
	yonder region create grown 65M --on "$C"
	assert_match "$(yonder region info grown --json)" '"segments": *2,'
	yonder region drop grown
	reopen "$A"
}

remove_d()
{
	yonder server remove "$D"
	server_stop 9666
}

used_mib()
{
	local addr

	for addr; do echo $(($(server "$addr" used_bytes) >> 20)); done | xargs
}

# reads_until FILE
reads_until()
{
	until [[ -e $1 ]]; do
		check_region wide 8
		workload spread get 0 200 1
		touch "$1.begun"
	done
}

test_a_rebalance_evens_out_a_pool_that_has_grown()
{
	local stop=/dev/shm/stop-reads job shown

	yonder server drain "$C" >/dev/null
	make_grown_region wide 8
	make_region pinned 1 --on "$A"
	yonder index create spread
	workload spread put 0 200 1
	add_d 256M
	reads_until "$stop" &
	job=$!
	wait_until 30 test -e "$stop.begun"
	shown=$(yonder server rebalance)
	touch "$stop"
	wait "$job"

	assert_match "$shown" "wide +$A +$D +[1-9].*moved 3\.[0-9] MiB; the pool is as even as"
	assert_match "$shown" "wide +$B +$D +[1-9]"
	assert_eq "$(used_mib "$A" "$B" "$C" "$D")" '3 3 0 3'
	assert_eq "$(holders region pinned)" "$A $A"
	check_region wide 8
	assert_match "$(yonder server rebalance)" '^moved nothing; the pool is as even as'
	assert_match "$(yonder server rebalance --json)" '"done": *true,.*"moved_bytes": *0,'

	yonder region drop wide
	yonder region drop pinned
	yonder index drop spread
	remove_d
	yonder server resize "$C" 32M
}

test_a_rebalance_keeps_regions_apart()
{
	yonder server drain "$C" >/dev/null
	yonder server drain "$B" >/dev/null
	make_grown_region left 4
	reopen "$B"
	make_grown_region right 4 --apart-from left
	add_d 256M
	yonder server rebalance >/dev/null
	assert_match "$(used_mib "$A" "$B" "$D")" '^(2 4|4 2) 2$'
	assert_no_match "$(holders region left) / $(holders region right)" "$D.*/.*$D"
	check_region left 4
	check_region right 4

	yonder region drop left
	yonder region drop right
	remove_d
	yonder server resize "$C" 32M
}

test_refusals()
{
	local unprivileged=(setpriv --bounding-set -sys_admin yonder server)

	assert_fails 3 CAP_SYS_ADMIN "${unprivileged[@]}" drain "$A"
	assert_fails 3 CAP_SYS_ADMIN "${unprivileged[@]}" resize "$A" 1G
	assert_fails 3 CAP_SYS_ADMIN "${unprivileged[@]}" rebalance
	assert_fails 3 'is not listed' yonder server drain "$GUEST_ADDR:1"
	assert_fails 2 'SIZE is such as' yonder server resize "$A" much
	assert_fails 3 'at least 1 MiB' yonder server resize "$A" 0
	assert_fails 3 'this host has' yonder server resize "$A" 60T
}

test_a_server_that_cannot_drain_stops_at_the_second_signal()
{
	local addr

	server_start 9666 8M --drain-on-stop
	yonder server add "$GUEST_ADDR:9666"
	all_up
	yonder region create stuck 4M --on "$GUEST_ADDR:9666"
	for addr in "$A" "$B" "$C"; do yonder server resize "$addr" 1M; done

	kill -TERM "$(server_pid 9666)"
	wait_until 30 grep -q 'cannot drain this server: .* must move' "$(server_log 9666)"
	yonder region read stuck --length 1 >/dev/null
	server_end TERM 9666
	assert_eq "$(</run/yonderd-9666.status)" 3
}

head -c 1M /dev/urandom >"$DATA.seed"
for i in {1..8}; do echo "$i" | cat - "$DATA.seed"; done >"$DATA"
server_start 9665 32M
yonder server add "$C"
all_up
tap_main "$@"
