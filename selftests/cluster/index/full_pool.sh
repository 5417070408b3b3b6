#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# A pool that is too small: puts fail with ENOSPC, nothing is lost, deletes
# still work, and then puts work again.

. scripts/guest/guests.sh
. selftests/support/tap.sh

# overflow LEASES KEY_LEN VALUE_LEN FEWEST: at least FEWEST records fit first.
overflow()
{
	local fitted

	fitted=$(guest_run host "yonder index create t --leases $1; workload t overflow $2 $3")
	guest_run host 'workload t check >/dev/null; yonder index drop t'
	assert_le "$4" "$fitted"
}

test_values_fill_it()
{
	overflow off 8 16384 200
}

test_nodes_fill_it()
{
	overflow auto 512 8 2000
}

test_doctor_says_so()
{
	guest_run host 'yonder index create t; yonder doctor >/dev/null'
	assert_fails 3 'full' guest_run host "printf '%s\t%016000d\n' {1..1800} | yonder load t"
	assert_fails 1 'FAULT +the pool is full.*yonder server resize' guest_run host yonder doctor
	guest_run host 'yonder index drop t; yonder doctor >/dev/null'
}

starve_servers()
{
	mount -o "remount,size=$(($(df -k --output=used /dev/shm | tail -1) + 64))k" /dev/shm
}

test_a_full_shm_is_named()
{
	guest_run host yonder index create t
	guest_run host starve_servers
	assert_fails 3 'out of memory.*/dev/shm' guest_run host "printf '%s\t%016000d\n' {1..200} | yonder load t"
	assert_fails 3 'short of the memory|out of memory' guest_run host yonder region create r 2M
	assert_match "$(guest_run host dmesg)" 'short of the memory that it lends: the filesystem of its store is full: /dev/shm/'
	guest_run host 'mount -o remount,size=50% /dev/shm'
	wait_until 5 guest_run host "printf '%s\t%016000d\n' {1..200} | yonder load t"
	guest_run host 'yonder index drop t'
}

guest_boot --cpus 2 host
guest_run host 'YONDER_SERVER_SIZE=4M pool_start'
tap_main "$@"
