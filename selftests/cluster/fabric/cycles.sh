#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: 6.1
#
# Connecting and loading over and over leaves nothing behind, in the kernel or
# in the server. One guest is both.

. scripts/guest/guests.sh
. selftests/support/tap.sh

connects=10 loads=3
[[ -z ${YONDER_SOAK-} ]] || connects=1000 loads=100

# SLUB's tracking makes a guest several times slower, and the debug kernel has kmemleak.
if [[ -n ${YONDER_SOAK-} && $KVER != debug ]]; then
	export YONDER_TRACK_SLAB=1
	GUEST_KERNEL_ARGS+=' slub_debug=U,kmalloc-*'
fi

# The functions up to the cases run in the guest.

# What the module has from kmalloc. Once it is unloaded, its callers have no names.
slab_objects()
{
	cat /sys/kernel/debug/slab/kmalloc-*/alloc_traces |
		awk '/ age=/ && (/\[yonder\]/ || $2 ~ /^0x/) { sum += $1 } END { print sum + 0 }'
}

slab_is_tracked()
{
	yonder server add "$GUEST_ADDR"
	assert_le 1 "$(slab_objects)"
	yonder server remove "$GUEST_ADDR"
}

holdings()
{
	local files=("/proc/$(server_pid)/fd/"*)

	[[ -z ${YONDER_TRACK_SLAB-} ]] || echo "slab $(slab_objects)"
	echo "vmalloc $(matching -cE '\[yonder\]|^\S+ +[0-9]+ 0x' /proc/vmallocinfo)"
	echo "descriptors ${#files[@]}"
	rdma resource show
}

holds()
{
	[[ $(holdings) == "$1" ]]
}

# Some of the module's memory is freed a grace period after it has gone.
nothing_lingers()
{
	[[ -d /sys/module/yonder || -z ${YONDER_TRACK_SLAB-} || $(slab_objects) == 0 ]]
}

# Beside its listener, the server keeps an identifier bound to each device that it has open.
no_connections()
{
	local ids

	ids=$(rdma resource show cm_id | matching -vE '(LISTEN|ADDR_BOUND) .* yonderd ') || return
	[[ -z $ids ]]
}

server_kb()
{
	awk '/^VmData:/ { print $2 }' "/proc/$(server_pid)/status"
}

connect_times()
{
	reconnect "$GUEST_ADDR" "$1"
}

load_times()
{
	local i

	for ((i = 0; i < $1; i++)); do
		module_insert "servers=$GUEST_ADDR"
		yonder put cycles key value
		module_unload
	done
}

# no_growth COUNT FUNCTION, after a first call that warms the allocators up
no_growth()
{
	local before kb

	$2 1
	wait_until 20 no_connections
	wait_until 20 nothing_lingers
	before=$(holdings) kb=$(server_kb)
	$2 "$1"
	wait_until 20 holds "$before" || assert_eq "$(holdings)" "$before"
	# A connection can begin before the last has been freed, so the heap may hold two.
	assert_le "$(server_kb)" $((kb + 1024))
}

test_connect_and_disconnect()
{
	guest_run solo 'module_unload; module_insert'
	[[ -z ${YONDER_TRACK_SLAB-} ]] || guest_run solo slab_is_tracked
	guest_run solo no_growth "$connects" connect_times
}

test_insmod_and_rmmod()
{
	guest_run solo "module_unload; module_load $(guest_addr solo)
		yonder index create cycles; module_unload"
	guest_run solo no_growth "$loads" load_times
}

guest_boot solo
guest_run solo server_start 9663 64M
tap_main "$@"
