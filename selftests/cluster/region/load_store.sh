#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Two guests share an NVDIMM. The lender serves it on port 9663, and heap memory
# on 9664. Host a has it attached; the lender's own module uses RDMA alone.

. scripts/guest/guests.sh
. selftests/support/tap.sh
. selftests/support/servers.sh
. selftests/support/steps.sh

# In a guest: whether a driver has taken the NVDIMM.
nvdimm_is_bound()
{
	[[ -e /dev/dax0.0 || -e $1/namespace0.0 ]]
}

# In a guest: make the NVDIMM /dev/dax0.0. The second guest finds what the first has written.
dax_start()
{
	local dax=/sys/bus/nd/devices/dax0.0 pmem=/sys/bus/nd/drivers/nd_pmem

	modprobe -a nfit dax_pmem device_dax
	wait_until 30 test -e "$dax"
	# Where the disk driver is built in, it takes a blank NVDIMM.
	if [[ -e $pmem ]]; then
		wait_until 30 nvdimm_is_bound "$pmem"
		[[ ! -e /dev/dax0.0 ]] || return 0
		echo namespace0.0 >"$pmem/unbind"
	fi
	echo 7d1c0a52-6a55-4d0e-9a43-0c6f6e646572 >"$dax/uuid"
	echo ram >"$dax/mode"
	echo namespace0.0 >"$dax/namespace"
	echo dax0.0 >/sys/bus/nd/drivers/dax_pmem/bind
	wait_until 30 test -e /dev/dax0.0
}

dax_server_start()
{
	server_start 9663 16M --store dax:/dev/dax0.0 --fence-ms 2500
}

dax_has()
{
	[[ $(guest_run lender yonder server list --json | jq ".[0].$1") == "$2" ]]
}

test_both_hosts_see_the_same_memory()
{
	local job

	guest_run lender "yonder region create both 2M --on $dax"
	job=$(guest_spawn a region_steps both sharer store:0:1M:1 mark:1 await:2 \
		again:0:1M:2 write:1M:1M:3 mark:3 verbs)
	steps lender both await:1 sharer read:0:1M:1 write:0:1M:2 sync mark:2 await:3 refresh \
		read:1M:1M:3
	ends_with "$job" 0
	guest_run a yonder region drop both
}

# Host a stores without a pause, so it goes on for a moment when it is thawed.
test_a_frozen_writer_overwrites_nothing()
{
	local writer idler

	guest_run lender "yonder region create taken 1M --on $dax
		yonder region create dropped 2M --on $dax"
	idler=$(guest_spawn a region_steps dropped reader load:0:4K:0 mark:1 await:2 load:0:4K:0)
	writer=$(guest_spawn a region_steps taken writer write:0:1M:1 store:0:8K:2 mark:1 \
		spin:0:8K:2 sync)
	marked dropped.1
	marked taken.1
	guest_freeze a
	wait_until 60 guest_run lender 'yonder region drop dropped 2>/dev/null'
	steps lender taken writer read:0:8K:2 read:8K:1016K:1 write:0:1M:3 sync
	dax_has held_bytes $((3 << 20))
	assert_fails 3 "only 12" guest_run lender "yonder region create rest 13M --on $dax"
	guest_thaw a

	ends_with "$writer" 'spin: SIGBUS' 'sync: EIO'
	# Until its host has noticed, the idler can still read the pages that are held back.
	wait_until 60 dax_has held_bytes 0
	touch "$SCRATCH/dropped.2"
	ends_with "$idler" 'load: SIGBUS'
	steps lender taken reader read:0:1M:3
	steps a taken reader again:0:1M:3
	guest_run a yonder region drop taken
}

# In a guest.
second_dax_server()
{
	timeout 20 yonderd --listen "$GUEST_ADDR:9700" --size 16M --no-auth --store dax:dax0.0
}

test_the_server_is_killed_and_starts_again()
{
	local job mapper

	guest_run lender "yonder region create mapped 1M --on $dax"
	mapper=$(guest_spawn a region_steps mapped writer store:0:8K:1 mark:1 await:2 \
		store:8K:8K:2 sync again:0:8K:1)
	marked mapped.1
	# The check empties the allocation cache. A FREE that the kill cut off would leak.
	guest_run lender "yonder index create kept --on $dax; workload kept put 0 300 1
		workload kept check >/dev/null
		yonder region create open 1M --on $dax"
	job=$(guest_spawn lender region_steps open writer write:0:512K:1 sync mark:1 await:2 \
		refresh:0:1M read:0:512K:1 write:512K:4K:2 sync)
	marked open.1
	assert_fails 3 "in use on 'lender'" guest_run a second_dax_server
	guest_run lender 'server_kill 9663; dax_server_start'

	touch "$SCRATCH/open.2" "$SCRATCH/mapped.2"
	ends_with "$job"
	ends_with "$mapper"
	steps lender mapped reader read:0:8K:1 read:8K:8K:2
	steps a open reader load:0:512K:1 read:512K:4K:2
	assert_eq "$(guest_run a 'workload kept get 0 300 1; workload kept check')" 300
	guest_run lender 'yonder index drop kept; yonder region drop open; yonder region drop mapped'
}

test_a_drain_loses_no_store()
{
	local job

	guest_run lender "yonder region create moved 1M --on $dax"
	job=$(guest_spawn a region_steps moved writer store:4K:8K:1 mark:1 count:2 load:4K:8K:1 \
		store:12K:4K:2 sync)
	marked moved.1
	guest_run lender yonder server drain "$dax"
	dax_has used_bytes 0
	touch "$SCRATCH/moved.2"
	ends_with "$job"
	steps lender moved reader read:4K:8K:1 read:12K:4K:2
	guest_run lender "yonder region drop moved; yonder server resize $dax 16M"
}

# It keeps the region, and cannot know whether its last stores came before the copy.
test_a_host_that_sleeps_through_a_drain_is_told()
{
	local job

	guest_run lender "yonder region create slept 2M --on $dax"
	job=$(guest_spawn a region_steps slept writer store:0:8K:1 mark:1 await:2 sync sync \
		load:0:8K:1)
	marked slept.1
	guest_freeze a
	guest_run lender yonder server drain "$dax"
	dax_has held_bytes $((2 << 20))
	assert_fails 3 "holds memory back.*yonder server release" guest_run lender \
		with_io_timeout "$YONDER_SLOWDOWN" yonder server resize "$dax" 1M
	guest_thaw a
	wait_until 60 dax_has held_bytes 0
	touch "$SCRATCH/slept.2"
	ends_with "$job" 'sync: EIO'
	guest_run lender "yonder region drop slept; yonder server resize $dax 16M"
}

# Likewise, as the server copies the segment away from it for the reader.
test_a_host_that_sleeps_through_a_read_is_told_and_carries_on()
{
	local job

	guest_run lender "yonder region create peeked 1M --on $dax"
	job=$(guest_spawn a region_steps peeked writer store:0:8K:1 mark:1 await:2 sync \
		store:8K:8K:2 sync)
	marked peeked.1
	guest_freeze a
	wait_until 60 guest_run lender 'yonder region read peeked --length 1 &>/dev/null'
	dax_has held_bytes $((1 << 20))
	guest_thaw a
	wait_until 60 dax_has held_bytes 0
	touch "$SCRATCH/peeked.2"
	ends_with "$job" 'sync: EIO'
	steps lender peeked reader read:0:8K:1 read:8K:8K:2
	guest_run lender yonder region drop peeked
}

test_a_dead_host_is_written_off()
{
	guest_run lender "yonder region create full 10M --on $dax"
	guest_spawn a region_steps full writer store:0:4K:1 mark:1 await:2 >/dev/null
	marked full.1
	assert_fails 3 "a is connected" guest_run lender yonder server release "$dax" a
	guest_kill a
	wait_until 60 guest_run lender "[[ \$(region_steps full reader) == *'no room to move'* ]]"
	guest_run lender yonder server release "$dax" a
	steps lender full reader read:0:4K:1
	guest_run lender yonder region drop full
	dax_has used_bytes 0
}

guest_boot lender a -- -machine nvdimm=on -m slots=1,maxmem=4G -device nvdimm,memdev=nvdimm \
	-object "memory-backend-file,id=nvdimm,share=on,size=128M,mem-path=$SCRATCH/nvdimm"
dax=$(guest_addr lender):9663
heap=$(guest_addr lender):9664
guest_run lender "dax_start; server_spawn 9664 32M --store heap; dax_server_start; module_load $dax,$heap"
guest_run a "dax_start; module_load $dax,$heap; yonder server attach $dax /dev/dax0.0"
tap_main "$@"
