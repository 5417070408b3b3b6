#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: 6.1 6.12 newest
#
# A short run of the main paths on each NIC and kernel that the other tests do not
# get. Guest a has both servers; a and b are clients. The simulator's checker judges
# what three writers of one index are told, while b is cut off and fenced.

. scripts/guest/guests.sh
. selftests/support/tap.sh
. selftests/support/history.sh

[[ -z ${YONDER_SOAK-} ]] || BATCHES=200

declare -A job

# In a guest: takes down what a case has set up, even one that failed.
clear_guest()
{
	: >"$SCRATCH/thin"
	[[ ! -e /dev/yonder0 ]] || yonder disk detach /dev/yonder0
	wait_until 30 module_unload 2>/dev/null
	pool_stop
	[[ ! -d /sys/module/bounce ]] || rmmod bounce
}

# In a guest. join SERVERS [BOUNCE_PARAMETER]
join()
{
	[[ -z ${2-} ]] || module_bounce "$2"
	module_load "$1"
}

# start_pool 'NIC [pcie_atomics]' LOCKS [BOUNCE_PARAMETER]
start_pool()
{
	link_restore b
	guest_each 'a b' "clear_guest; nic_replace $1"
	guest_run a "server_spawn 9663 64M --locks $2; server_start 9664 64M --locks $2; server_wait 9663"
	guest_each 'a b' join "$servers" "${3-}"
}

# In a guest: records that lie between the other host's, and so split and merge its leaves.
fill_and_thin()
{
	seq -f "%04g-$GUEST_NAME" 400 | sed "s/$/\t$(printf %0100d 0)/" >/tmp/records
	yonder load shape - </tmp/records >/dev/null
	: >"$SCRATCH/filled.$GUEST_NAME"
	wait_until 60 test -e "$SCRATCH/thin"
	cut -f1 /tmp/records | grep -v '^..00' | yonder del shape --keys -
}

has_filled()
{
	[[ -e $SCRATCH/filled.$1 || -s ${job[$1]}/status ]]
}

leaves()
{
	guest_run a yonder index check shape --json | grep -oP '"leaves": *\K[0-9]+'
}

two_hosts_split_and_merge()
{
	local guest full

	rm -f "$SCRATCH"/filled.* "$SCRATCH/thin"
	# With a record in it, the index is loaded by puts.
	guest_run -t 60 a 'yonder index create shape --leases off; yonder put shape z z'
	for guest in a b; do job[$guest]=$(guest_spawn "$guest" fill_and_thin); done
	for guest in a b; do wait_until 60 has_filled "$guest"; done
	assert_eq "$(guest_run b yonder scan shape --count)" 801
	full=$(leaves)
	assert_le 20 "$full"
	: >"$SCRATCH/thin"
	for guest in a b; do guest_wait -t 60 "${job[$guest]}"; done
	assert_eq "$(guest_run b yonder scan shape --keys-only | xargs)" "$(echo 0{1..4}00-{a,b} z)"
	assert_le "$(leaves)" $((full / 2))
}

two_hosts_share_a_region()
{
	guest_run a yonder region create shared 4M
	assert_eq "$(guest_each 'a b' region_steps shared sharer add:0:20)" ""
	assert_eq "$(guest_run a region_steps shared sharer add:0 write:900K:300K:1 sync)" 40
	assert_eq "$(guest_run b region_steps shared sharer read:900K:300K:1)" ""
}

# In a guest. Its requests cross stripes, and have more pages than any NIC has entries.
use_a_disk()
{
	yonder region create disk 8M
	yonder disk attach disk >/dev/null
	head -c 2M /dev/urandom >/tmp/data
	dd status=none if=/tmp/data of=/dev/yonder0 bs=512K seek=1 oflag=direct
	dd status=none if=/dev/yonder0 bs=512K skip=1 count=4 iflag=direct | cmp - /tmp/data
	yonder disk detach disk
	yonder region read disk --offset 512K --length 2M | cmp - /tmp/data
}

run_main_paths()
{
	local before writer summary

	two_hosts_split_and_merge
	two_hosts_share_a_region

	guest_run a yonder index create t --leases off
	history_begin t "$SCRATCH"
	start_writer a1 a
	start_writer a2 a
	start_writer b b
	go_on a1 a2 b
	before=$(fences a b)
	link_cut b
	guest_run -t 60 a use_a_disk
	wait_until 20 is_fenced a b "$before" || fail "the servers did not fence b"
	link_restore b
	go_on a1 a2 b

	for writer in a1 a2; do
		stop_writer "$writer"
		assert_match "$summary" ' unknown=0 failed=0 '
	done
	stop_writer b
	judge_history
	guest_run b yonder index check t --repair >/dev/null
}

test_connectx()
{
	start_pool connectx auto
	run_main_paths
}

test_broadcom()
{
	start_pool broadcom auto
	run_main_paths
}

test_intel()
{
	start_pool intel auto
	run_main_paths
}

test_plain()
{
	start_pool plain host
	run_main_paths
}

test_broadcom_with_nic_atomics()
{
	start_pool 'broadcom pcie_atomics' host
	run_main_paths
}

# Unloading bounce.ko warns of a mapping that is left.
test_bouncing_as_swiotlb()
{
	start_pool connectx auto swiotlb=Y
	run_main_paths
	# Of each server, only the control buffers stay mapped, and the four pages of each of the
	# one lane's eight buffers for calls.
	assert_eq "$(guest_run a cat /sys/module/bounce/parameters/mappings)" $((2 * (1 + 8 * 4)))
	guest_each 'a b' clear_guest
}

test_bouncing_with_syncs()
{
	start_pool connectx auto swiotlb=N
	run_main_paths
	assert_le 1 "$(guest_run a cat /sys/module/bounce/parameters/merges)"
	guest_each 'a b' clear_guest
}

# In a guest: does an index give back what is put into it, with that kind of sync left out?
survives()
{
	local switch=/sys/module/bounce/parameters/$1 value=$RANDOM-$RANDOM found=

	echo 2 >/sys/module/yonder/parameters/io_timeout
	yonder index create "$1" --leases off
	printf %05000d 0 | sed "s/^/$value/" >/tmp/value
	echo "$2" >"$switch"
	if yonder put "$1" k --file /tmp/value 2>/dev/null; then
		found=$(yonder get "$1" k 2>/dev/null) || found=
	fi
	echo N >"$switch"
	if [[ $found == "$(</tmp/value)" ]]; then echo yes; else echo no; fi
}

test_a_missing_sync_is_caught()
{
	start_pool connectx auto swiotlb=N
	assert_eq "$(guest_run a survives swiotlb N)" yes
	assert_eq "$(guest_run a survives skip_to_cpu Y)" no
	assert_eq "$(guest_run b survives skip_to_device Y)" no
}

if (($# == 0)) && [[ -z ${YONDER_SOAK-} ]]; then
	set -- "$NIC"
	[[ $KVER != @(6.12|debug) ]] ||
		set -- broadcom intel plain bouncing_as_swiotlb bouncing_with_syncs a_missing_sync_is_caught
fi
if (($# == 0)) || [[ $* == *bouncing* || $* == *sync* ]]; then
	make -s -C "$YONDER_ROOT" bouncing KVER="$KVER" >/dev/null
fi
guest_boot --limit 600 a b
servers=$(guest_addr a):9663,$(guest_addr a):9664
tap_main "$@"
