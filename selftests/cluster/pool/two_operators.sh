#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# One host changes the pool's members under another. Host a runs the servers; b names
# only the first.

. scripts/guest/guests.sh
. selftests/support/tap.sh
. selftests/support/servers.sh

# In a guest.
disk_start()
{
	dd if=/dev/yonder0 bs=4K count=1 iflag=direct status=none | tr -d '\0'
}

test_a_host_that_missed_an_add_finds_the_name_taken()
{
	link_cut b
	guest_run a "yonder server add $lender:9664; yonder index create d --on $lender:9664"
	guest_run a yonder put d k from-a
	link_restore b
	assert_fails 3 'already exists' guest_run b yonder index create d
	assert_eq "$(guest_run b 'members; yonder get d k' | xargs)" "$lender:9663 $lender:9664 from-a"
}

test_an_attached_region_outlives_its_server()
{
	guest_run b "yonder region create r 2M --on $lender; echo kept | yonder region write r"
	guest_run b yonder disk attach r >/dev/null
	assert_fails 3 'holds data' guest_run a yonder server remove "$lender"
	assert_fails 3 'in use on b' guest_run a yonder region drop r

	guest_run a "yonder server add $lender:9665; yonder server resize $lender:9664 1M"
	guest_run a "yonder server drain $lender; yonder server remove $lender; server_stop" >/dev/null
	assert_eq "$(guest_run b 'disk_start; members' | xargs)" "kept $lender:9664 $lender:9665"
	assert_fails 3 'in use on b' guest_run a yonder region drop r
}

test_force_on_one_host_ends_the_wait_on_another()
{
	local job status=0

	guest_run a server_kill 9665
	job=$(guest_spawn b 'dd if=/dev/yonder0 bs=4K count=1 iflag=direct of=/dev/null 2>&1')
	guest_run a yonder server remove "$lender:9665" --force
	guest_wait -t 20 "$job" >"$SCRATCH/dd" || status=$?
	assert_match "$status $(<"$SCRATCH/dd")" '^1 .*Input/output error'
	assert_fails 1 "objects that were on $lender:9665 are lost" guest_run b yonder doctor
	guest_run b yonder disk detach r
}

guest_boot a b
lender=$(guest_addr a)
guest_run a "for port in 9663 9664 9665; do server_spawn \$port 16M; done"
guest_run a "for port in 9663 9664 9665; do server_wait \$port; done; module_load $lender"
guest_run b module_load "$lender"
tap_main "$@"
