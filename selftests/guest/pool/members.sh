#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# pool: its own
# The pool's list of members, and its record of losses. Loading the module anew
# stands for another host, or for a reboot. Each case starts with a pool of A and B.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/servers.sh

A=$GUEST_ADDR:9663
B=$GUEST_ADDR:9664
C=$GUEST_ADDR:9665
TRACING=/sys/kernel/debug/tracing

fresh()
{
	pool_stop
	YONDER_SERVER_SIZE=16M pool_start io_timeout=20
}

reboot_with()
{
	module_unload
	module_load "$1"
}

has_the_device_open()
{
	[[ $(readlink "/proc/$1"/fd/*) == */dev/yonder* ]]
}

# make_index NAME SERVER: its key k has its name for a value.
make_index()
{
	yonder index create "$1" --on "$2"
	yonder put "$1" k "$1"
}

test_an_add_and_a_removal_outlast_a_reboot()
{
	fresh
	make_index d "$A"
	server_start 9665 16M
	yonder server add "$C"
	assert_fails 3 'already listed' yonder server add "$C"
	assert_fails 3 "holds data; run 'yonder server drain" yonder server remove "$A" --force
	yonder server resize "$B" 1M
	yonder region create wide 8M --on "$C"
	yonder server drain "$A" >/dev/null
	yonder server remove "$A"

	# A server that has left still leads to the pool.
	reboot_with "$A"
	assert_eq "$(members) $(yonder get d k)" "$B $C d"
	server_stop 9663
	reboot_with "$A,$B"
	assert_eq "$(members)" "$B $C"
	assert_fails 3 'already exists' yonder index create wide

	server_start_empty 9663 16M
	reboot_with "$A,$B"
	assert_eq "$(members)" "$B $C"
	yonder server add "$A"
	make_index back "$A"
	yonder doctor >/dev/null
}

test_a_server_that_is_down_takes_force_and_stays_out()
{
	fresh
	make_index kept "$A"
	make_index gone "$B"
	kill_server "$B"
	assert_fails 3 'is down; .* --force' yonder server remove "$B"
	assert_fails 3 "$C is down" impatiently yonder server add "$C"
	assert_eq "$(members)" "$A $B"

	yonder server remove "$B" --force
	assert_fails 1 "FAULT +the objects that were on $B are lost.*--accept-loss" yonder doctor
	make_index gone "$A"
	server_start 9664 16M
	assert_fails 3 'come back with old data' yonder server add "$B"
	reboot_with "$B"
	assert_eq "$(members) $(yonder get kept k)" "$A kept"
	assert_eq "$(yonder index info gone --json | jq -r .home)" "$A"
}

test_the_store_of_a_server_that_was_forced_out_is_not_asked_for()
{
	local home

	fresh
	yonder region create spread 8M
	home=$(yonder region info spread --json | jq -r .home)
	kill_server "$home"
	yonder server remove "$home" --force
	assert_fails 3 "lost with its home, $home; drop it" yonder region read spread
	assert_fails 1 "region drop spread +# then restore it" yonder doctor
}

test_a_loss_is_told_until_it_is_accepted()
{
	fresh
	yonder region create scratch 1M --on "$B"
	module_unload
	server_kill 9664
	server_start_empty 9664 16M
	# It makes no difference that some host has made a pool of it.
	module_load "$B"

	for _ in 1 2; do
		dmesg --clear
		reboot_with "$A"
		assert_match "$(dmesg)" "lost the objects that were on $B"
		assert_fails 1 "FAULT +the objects that were on $B are lost" yonder doctor
		assert_fails 3 "may have been lost with server $B" yonder disk setup scratch --size 1M
	done
	make_index new "$B"
	assert_fails 3 CAP_SYS_ADMIN setpriv --bounding-set -sys_admin yonder doctor --accept-loss

	yonder doctor --accept-loss >/dev/null
	reboot_with "$B"
	yonder doctor >/dev/null
	yonder disk setup scratch --size 1M >/dev/null 2>&1
	yonder disk detach scratch
}

test_a_server_that_held_nothing_is_no_loss()
{
	fresh
	make_index dropped "$A"
	yonder index drop dropped
	make_index moved "$B"
	kill_server "$A"
	server_start_empty 9663 16M
	all_up
	yonder server drain "$B" >/dev/null
	kill_server "$B"
	server_start_empty 9664 16M
	all_up
	yonder doctor >/dev/null
	assert_eq "$(yonder get moved k)" moved
}

test_no_home_moves_where_the_list_could_not_record_it()
{
	fresh
	server_start 9665 16M
	yonder server add "$C"
	make_index d "$A"
	kill_server "$C"
	assert_fails 3 "$C is down" yonder server drain "$A"
	assert_eq "$(yonder index info d --json | jq -r .home)" "$A"
}

test_doctor_finds_one_name_on_two_stores()
{
	fresh
	make_index d "$A"
	server_stop 9663
	cp --sparse=always "/dev/shm/yonderd-$A" /run/old-store
	server_start 9663 16M
	yonder index drop d
	make_index d "$B"
	server_stop 9663
	mv /run/old-store "/dev/shm/yonderd-$A"
	chmod 600 "/dev/shm/yonderd-$A"
	server_start 9663 16M
	all_up
	assert_fails 1 "FAULT +two objects are named 'd'" yonder doctor
}

test_a_store_that_was_mislaid_takes_its_place_back()
{
	fresh
	make_index d "$B"
	server_stop 9664
	server_start 9664 16M --store heap
	make_index d "$A"
	server_stop 9664
	server_start 9664 16M
	wait_until 20 status_has "it holds a 'd', and the pool has another"

	# Nothing of a refused server shows.
	assert_eq "$(yonder index info d --json | jq -r .home)" "$A"
	yonder index drop d
	all_up
	assert_eq "$(yonder get d k)" d
	yonder doctor >/dev/null
}

test_two_pools_are_never_mixed()
{
	fresh
	make_index ours "$A"
	server_start 9665 16M
	reboot_with "$C"
	make_index theirs "$C"
	assert_fails 3 'belongs to another pool' yonder server add "$B"
	assert_eq "$(members)" "$C"

	module_unload
	module_insert "servers=$A,$C"
	wait_until 20 status_has "$C is not up: it belongs to another pool"
	assert_eq "$(yonder get ours k)" ours
	assert_fails 3 'another pool' impatiently yonder get theirs k
}

test_a_member_can_change_its_address()
{
	local store=shm:members-$$

	fresh
	server_start 9665 16M --store "$store"
	yonder server add "$C"
	make_index d "$C"
	server_stop 9665
	server_start 9666 16M --store "$store"
	rm "/dev/shm/${store#shm:}"
	yonder server add "$GUEST_ADDR:9666"
	reboot_with "$A,$C"
	assert_eq "$(members) $(yonder get d k)" "$A $B $GUEST_ADDR:9666 d"
}

test_opening_and_creating_wait_for_a_server()
{
	local scan create

	fresh
	make_index d "$B"
	reboot_with "$A"
	kill_server "$B"
	assert_fails 3 "$B is down" impatiently yonder get d k
	yonder scan d >"$SCRATCH/scanned" &
	scan=$!
	yonder index create meanwhile &
	create=$!
	wait_until 20 has_the_device_open "$scan"
	wait_until 20 has_the_device_open "$create"
	server_start 9664 16M
	wait "$scan"
	wait "$create"
	assert_eq "$(<"$SCRATCH/scanned")" $'k\td'
}

# traced TYPE OP COUNT: that many control messages of that type and opcode have passed.
traced()
{
	[[ $(matching -c "type=$1 op=$2 " "$TRACING/trace") == "$3" ]]
}

test_every_server_is_asked_before_any_answers()
{
	local lookup=5 get pids

	fresh
	server_start 9665 16M
	yonder server add "$C"
	make_index d "$C"
	pids=("$(server_pid 9663)" "$(server_pid 9664)" "$(server_pid 9665)")
	trap 'echo 0 >"$TRACING/events/yonder/enable"' EXIT
	: >"$TRACING/trace"
	echo 1 >"$TRACING/events/yonder/yonder_control/enable"

	kill -STOP "${pids[@]}"
	yonder get d k >"$SCRATCH/got" &
	get=$!
	wait_until 20 traced request "$lookup" 3
	traced reply "$lookup" 0

	# The home's answer is enough.
	kill -CONT "${pids[2]}"
	wait "$get"
	traced reply "$lookup" 1
	kill -CONT "${pids[@]}"
	assert_eq "$(<"$SCRATCH/got")" d
}

tap_main "$@"
