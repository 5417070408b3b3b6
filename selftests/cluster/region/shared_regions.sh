#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Hosts a and b use the same regions, which are striped over two servers on b.

. scripts/guest/guests.sh
. selftests/support/tap.sh
. selftests/support/disks.sh
. selftests/support/steps.sh

servers_are()
{
	[[ $(sort -u /sys/kernel/yonder/servers/*/state) == "$1" ]]
}

still_running()
{
	[[ $(pgrep -c -x -r D,R,S region_steps) == "$1" ]]
}

test_one_writer_or_many_readers()
{
	local reader writer

	guest_run b 'yonder region create turns 1M'
	writer=$(guest_spawn a region_steps turns writer store:0:1M:1 mark:1 await:2)
	marked turns.1
	assert_eq "$(guest_run b region_steps turns reader writer)" \
		"$(printf "%s: 'turns' is open for writing on a\n" reader writer)"
	assert_fails 3 "in use on a" guest_run b yonder region drop turns
	assert_fails 3 "open for writing on a" guest_run b yonder region resize turns 4K --shrink

	# When the writer has gone, the reader beside it keeps out writers alone.
	reader=$(guest_spawn a region_steps turns reader mark:3 grown:2M load:1M:1M:0 await:4)
	marked turns.3
	touch "$SCRATCH/turns.2"
	ends_with "$writer"
	steps b turns reader read:0:1M:1
	assert_eq "$(guest_run b region_steps turns writer)" "writer: 'turns' is open for reading on a"
	guest_run b 'yonder region resize turns 2M'
	touch "$SCRATCH/turns.4"
	ends_with "$reader"

	steps b turns writer write:4K:4K:2
	steps a turns reader read:0:4K:1 load:4K:4K:2
	guest_run a 'yonder region drop turns'
}

test_shared_writing()
{
	local job

	guest_run b 'yonder region create both 1M'
	job=$(guest_spawn a region_steps both sharer load:0:8K:0 store:0:4K:1 mark:1 add:512K:50 \
		await:2 load:4K:4K:0 refresh:4K:4K load:4K:4K:2 flush:0:4K mark:3)
	steps b both await:1 sharer store:4K:4K:2 flush:4K:4K add:512K:50 mark:2 await:3 \
		refresh load:0:4K:1
	ends_with "$job"
	assert_eq "$(guest_run b region_steps both sharer add:512K)" 100
	guest_run b 'yonder region drop both'
}

in_a_small_cgroup()
{
	join_cgroup small memory.max 12M
	"$@"
	grep -q '^max [1-9]' /sys/fs/cgroup/small/memory.events
}

test_mapping_larger_than_its_cgroup()
{
	guest_run b 'yonder region create big 32M'
	assert_eq "$(guest_run b in_a_small_cgroup region_steps big writer dot:0:32M:1 sync \
		dotted:0:32M:1)" ""
	guest_run b 'yonder region drop big'
}

is_faulting()
{
	local pid

	for pid in $(pgrep -x region_steps); do
		if grep -q region_fault "/proc/$pid/stack"; then return 0; fi
	done
	return 1
}

take_over()
{
	local errors

	errors=$(region_steps taken writer write:0:1M:3) || return
	[[ -z $errors ]]
}

# One cut serves three writers on a: one waits while b reads, one loses its region, and one is
# killed as it closes. A reader is killed too, in a fault that the kernel took for it.
test_cut_off_writers()
{
	local patient fenced closing faulting

	guest_run b 'yonder region create kept 1M; yonder region create taken 1M
		yonder region create left 1M'
	faulting=$(guest_spawn a region_steps left reader mark:3 await:4 send:512K:4K)
	closing=$(guest_spawn a region_steps left writer write:0:64K:1 mark:1 await:2 close)
	patient=$(guest_spawn a region_steps kept writer write:0:1M:1 mark:1 await:2 sync \
		refresh read:0:1M:1)
	fenced=$(guest_spawn a region_steps taken writer write:0:1M:1 sync store:0:1M:2 mark:1 \
		await:2 sync load:0:1:2 store:0:1:2 read:0:1:2 write:0:1:2 add:0:1)
	marked kept.1
	marked taken.1
	marked left.1
	marked left.3
	link_cut a
	touch "$SCRATCH/kept.2" "$SCRATCH/left.2"
	guest_run a wait_until 60 servers_are down
	touch "$SCRATCH/left.4"
	guest_run a wait_until 30 is_faulting
	guest_signal KILL "$closing"
	guest_signal KILL "$faulting"
	guest_run a wait_until 15 still_running 2
	guest_run b wait_until 60 take_over
	guest_run b 'yonder region read kept --length 1 >/dev/null'
	link_restore a
	ends_with "$patient"
	touch "$SCRATCH/taken.2"
	ends_with "$fenced" 'sync: EIO' 'load: SIGBUS' 'store: SIGBUS' 'read: EIO' 'write: EIO' \
		'add: ESTALE'
	assert_match "$(guest_run a dmesg)" "writes to 'taken' are lost: another host wrote"
	steps a taken reader read:0:1M:3
	steps a left reader read:0:64K:1
	guest_run a 'yonder region drop kept; yonder region drop taken; yonder region drop left'
}

test_lost_server()
{
	local job

	guest_run b "yonder region create gone 1M --on $(guest_addr b):9664"
	guest_run a 'echo 1 >/sys/module/yonder/parameters/io_timeout'
	job=$(guest_spawn a region_steps gone writer write:0:4K:1 mark:1 await:2 sync \
		batch:0:1000 read:512K:1:0 load:512K:1:0 mark:3 await:4 read:0:1:1 load:0:1:1 sync)
	marked gone.1
	guest_run b server_kill 9664
	touch "$SCRATCH/gone.2"
	marked gone.3
	guest_run b server_start_empty 9664
	guest_run a wait_until 60 servers_are up
	touch "$SCRATCH/gone.4"
	ends_with "$job" 'sync: EIO' 'batch: EIO' 'read: EIO' 'load: SIGBUS' 'read: EIO' \
		'load: SIGBUS' 'sync: EIO'
	guest_run a module_unload
}

guest_boot a b
servers=$(guest_addr b):9663,$(guest_addr b):9664
guest_run b "server_start 9663; server_start 9664; module_load $servers"
guest_run a module_load "$servers"
tap_main "$@"
