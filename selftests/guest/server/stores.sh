#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Servers on each kind of store that needs no device, stopped and killed under the module.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/history.sh
. selftests/support/servers.sh

SECOND=$GUEST_ADDR:9664
KILLS=2
[[ -z ${YONDER_SOAK-} ]] || KILLS=20

start_on()
{
	server_start "$1" 64M --store "${@:2}"
	all_up
}

# refuses REGEX STORE
refuses()
{
	assert_fails 3 "$1" timeout 20 yonderd --listen "$GUEST_ADDR:9700" --size 64M --no-auth \
		--store "$2"
}

# kill_shm_stores THREADS: that many serve on port 9664.
kill_shm_stores()
{
	local user port round summary threads=([9663]=1 [9664]=$1)

	rm -f "$SCRATCH"/held.*
	for port in 9663 9664; do
		server_spawn "$port" 64M --threads "${threads[port]}"
	done
	module_load
	yonder index create live
	yonder region create held 4M
	history_begin live /tmp
	start_writer only
	# One descriptor throughout, with a page that is dirty while the servers are away.
	region_steps held writer write:0:1M:1 sync store:1M:4K:2 mark:1 await:2 sync refresh:0:4M \
		read:0:1M:1 read:1M:4K:2 write:2M:64K:3 sync >/tmp/steps &
	user=$!
	wait_until 30 test -e "$SCRATCH/held.1"

	for ((round = 0; round < KILLS; round++)); do
		for port in 9663 9664; do
			go_on only
			server_kill "$port"
			server_start "$port" 64M --threads "${threads[port]}"
			all_up
		done
	done
	go_on only
	touch "$SCRATCH/held.2"
	stop_writer only
	wait "$user"

	assert_match "$summary" ' failed=0 '
	judge_history
	assert_eq "$(</tmp/steps)$(region_steps held reader read:2M:64K:3)" ""
	yonder index check live --repair >/dev/null
	yonder index drop live
	yonder region drop held
}

test_the_default_store_outlasts_its_server()
{
	local store=/dev/shm/yonderd-$SECOND signal size=64

	yonder index create kept --on "$SECOND"
	for signal in TERM HUP INT KILL; do
		yonder put kept "$signal" "$signal"
		server_end "$signal" 9664
		server_start 9664 $((size += 8))M
		all_up
		assert_eq "$(yonder get kept "$signal")" "$signal"
	done
	assert_eq "$(yonder scan kept --count) $(stat -c %a "$store")" '4 600'

	yonder index drop kept
	server_stop 9664
	assert_eq "$(du -k "$store" | cut -f1)" 12
}

test_shm_is_killed_under_an_index_and_a_region()
{
	pool_stop
	kill_shm_stores 1
}

test_a_file_is_saved_and_is_stale_after_a_crash()
{
	local sum

	server_stop 9664
	start_on 9664 file:/tmp/image
	yonder index create kept --on "$SECOND"
	yonder put kept k saved
	server_end HUP 9664
	start_on 9664 file:/tmp/image
	assert_eq "$(yonder get kept k)" saved

	yonder put kept k lost
	server_kill 9664
	sum=$(cksum /tmp/image)
	refuses 'out of date.* --serve-stale' file:/tmp/image
	assert_eq "$(cksum /tmp/image)" "$sum"
	start_on 9664 file:/tmp/image --serve-stale
	assert_eq "$(yonder get kept k)" saved
	yonder index drop kept
}

test_a_save_that_fails_is_tried_again()
{
	local pid

	server_stop 9664
	mkdir /tmp/disk
	start_on 9664 file:/tmp/disk/image
	pid=$(server_pid 9664)
	mv /tmp/disk /tmp/away
	kill "$pid"
	wait_until 30 grep -q 'trying again' "$(server_log 9664)"
	mv /tmp/away /tmp/disk
	wait_until 30 server_exited 9664
	server_stop 9664
	[[ -s /tmp/disk/image ]]
}

# The first number on the line of FILE that starts with FIELD.
figure()
{
	awk -v field="$2:" '$1 == field { print $2 }' "$1"
}

test_huge_pages_are_taken_and_given_back()
{
	server_stop 9664
	refuses 'takes 32 huge pages, and 0' huge
	echo 32 >/proc/sys/vm/nr_hugepages
	start_on 9664 huge
	yonder region create small 64K --on "$SECOND"
	yonder region create big 8M --on "$SECOND"
	assert_le "$(figure /proc/meminfo HugePages_Free)" 27
	assert_eq "$(region_steps big writer write:0:64K:1 sync refresh:0:64K read:0:64K:1)" ""

	# Its first bytes shared a page with the other region.
	yonder region drop big
	assert_eq "$(figure /proc/meminfo HugePages_Free)" 31
	yonder region create again 64K --on "$SECOND"
	cmp <(yonder region read again) <(head -c 64K /dev/zero)
	yonder region drop again
	yonder region drop small
	assert_eq "$(figure /proc/meminfo HugePages_Free)" 32
	server_stop 9664
	echo 0 >/proc/sys/vm/nr_hugepages
}

test_the_server_stays_in_memory()
{
	local proc

	start_on 9664 heap
	proc=/proc/$(server_pid 9664)
	assert_eq "$(<"$proc/oom_score_adj")" -1000
	# All of the program is locked, and so is what it allocates later.
	assert_eq "$(awk '/^[0-9a-f]+-/ { name = $6 } /^VmFlags/ && name ~ /yonderd|\.so|heap/ {
		all++; locked += / lo/ } END { print all && all == locked }' "$proc/smaps")" 1
	# What it lent goes back to the host all the same.
	yonder region create big 32M --on "$SECOND"
	assert_le 32768 "$(figure "$proc/status" RssAnon)"
	yonder region drop big
	assert_le "$(figure "$proc/status" RssAnon)" 24576
}

test_shm_is_killed_under_nic_atomics()
{
	pool_stop
	nic_replace plain
	kill_shm_stores 0
}

tap_main "$@"
