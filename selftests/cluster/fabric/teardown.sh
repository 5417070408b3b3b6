#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Letting go of a server needs nothing from it. A client, with verbs in flight,
# and a lender in another guest that is frozen or dead.

. scripts/guest/guests.sh
. selftests/support/tap.sh
. selftests/support/servers.sh

# In the client.
packets_sent()
{
	cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts
}

sent_more_than()
{
	(($(packets_sent) > $1))
}

connect()
{
	guest_thaw lender
	guest_run client "module_unload; module_load $(guest_addr lender) io_timeout=2"
}

# Sets job to a load that goes on until it fails, and waits until it is under way.
start_writing()
{
	local before

	guest_run client "yonder index create $1 --leases off"
	before=$(guest_run client packets_sent)
	job=$(guest_spawn client "yonder bench ycsb --index $1 --mode shared --phase load \
		--records 100M --batch 256 2>/dev/null")
	guest_run client wait_until 30 sent_more_than $((before + 1000))
}

writer_has_failed()
{
	local status=0

	guest_wait -t 30 "$job" || status=$?
	assert_eq "$status" 3
}

nothing_is_left()
{
	assert_eq "$(guest_run client 'rdma resource show qp; rdma resource show cm_id' |
		sed '/type GSI/d')" ""
}

test_remove_a_frozen_server()
{
	connect
	start_writing removed
	guest_freeze lender
	guest_run -t 20 client yonder server remove "$(guest_addr lender)" --force
	writer_has_failed
	nothing_is_left
}

test_heartbeats_notice_a_frozen_server()
{
	connect
	start_writing frozen
	guest_freeze lender
	writer_has_failed
	guest_run client wait_until 20 status_has 'no heartbeat|no verb has completed|unreachable'
	guest_thaw lender
	guest_run client 'all_up; yonder index check frozen >/dev/null'
}

# is_gone NAME: no process of that name runs or sleeps.
is_gone()
{
	local status=0

	pgrep -wx -r D,R,S "$1" >/dev/null || status=$?
	((status == 1))
}

test_a_wait_is_killable()
{
	local before

	connect
	guest_run client 'echo 600 >/sys/module/yonder/parameters/io_timeout'
	before=$(guest_run client packets_sent)
	job=$(guest_spawn client yonder bench ycsb --index waiting --mode shared --records 100 \
		--workload c --duration 600)
	guest_run client wait_until 30 sent_more_than $((before + 3000))
	guest_freeze lender
	guest_run client wait_until 20 status_has 'no heartbeat|no verb has completed|unreachable'
	[[ ! -s $job/status ]] || fail "it did not wait: $(<"$job/err")"
	guest_signal KILL "$job"
	guest_run client wait_until 5 is_gone yonder

	# The module finishes the batch by itself.
	guest_thaw lender
	guest_run client 'wait_until 30 module_unload 2>/dev/null'
}

test_rmmod_with_a_frozen_server()
{
	connect
	guest_run client 'yonder index create unloaded; yonder put unloaded k v'
	guest_freeze lender
	guest_run -t 20 client module_unload
	nothing_is_left

	guest_run client module_insert "servers=$(guest_addr lender)"
	guest_run -t 20 client module_unload
	nothing_is_left
}

test_remove_the_device()
{
	connect
	start_writing unplugged
	guest_freeze lender
	guest_run -t 20 client rdma link delete rxe0
	writer_has_failed
	guest_thaw lender
	guest_run client 'rdma link add rxe0 type rxe netdev eth0
		all_up; yonder index check unplugged >/dev/null'
}

test_power_off_with_a_dead_server()
{
	connect
	start_writing last
	guest_kill lender
	guest_poweroff client
}

guest_boot lender client
guest_run lender server_start
tap_main "$@"
