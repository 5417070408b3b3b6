#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# How the module fits itself to its NIC. The client's changes from case to case. The
# lender's is plain, and has two servers: one serves its locks, and one leaves them
# to atomics.

. scripts/guest/guests.sh
. selftests/support/tap.sh

# The functions up to the cases run in the client.

# connect 'NIC [pcie_atomics]' PORT [PARAMETER=VALUE...]
connect()
{
	local nic

	read -ra nic <<<"$1"
	module_unload
	nic_replace "${nic[@]}"
	dmesg --clear
	module_load "$YONDER_LENDER:$2" "${@:3}"
}

server_value()
{
	cat /sys/kernel/yonder/servers/*/"$1"
}

# found LOCK_KIND INLINE ATOMICS: the table, the JSON and sysfs all say so.
found()
{
	assert_match "$(yonder server list)" "host +rdma +$1 +$2 +$3\$"
	assert_match "$(yonder status --json | tr -d ' \n')" \
		"\"locks\":\"host\".*\"lock_kind\":\"$1\",\"inline_test\":\"$2\",\"atomics_test\":\"$3\""
	assert_eq "$(server_value lock_kind) $(server_value inline_test) $(server_value atomics_test)" \
		"$*"
}

everything_works()
{
	yonder index create t --leases off
	yonder put t k small
	assert_eq "$(yonder get t k)" small
	yonder index drop t
	yonder region create r 1M
	assert_eq "$(region_steps r writer write:4K:64K:1 sync add:0:3 add refresh read:4K:64K:1)" 3
	yonder region drop r
	assert_match "$(yonder doctor)" "ok +inline data"
	assert_eq "$(server_value reconnects)" 0
}

# all_but_atomics_works REASON
all_but_atomics_works()
{
	local advice="'yonderd --locks auto' and at least one thread"

	yonder region create r 1M
	assert_eq "$(region_steps r writer write:4K:64K:1 sync add:0:1 refresh read:4K:64K:1)" \
		'add: EOPNOTSUPP'
	yonder region drop r
	assert_match "$(yonder status 2>&1)" "$advice"
	assert_fails 1 "FAULT[^"$'\n'"]*$1.*--locks auto" yonder doctor
	assert_eq "$(dmesg | grep -cF "$advice") $(server_value reconnects)" '1 0'
}

with_atomic_fault()
{
	echo "$1" >"$STRICT_NIC/atomic_fault"
	connect 'broadcom pcie_atomics' 9664
}

reconnected()
{
	[[ $(server_value state) == up ]] || return
	(($(server_value reconnects) >= $1))
}

test_connectx()
{
	guest_run client 'connect connectx 9663; found served passed untried; everything_works'
	guest_run client 'connect connectx 9664; found atomics passed refused
		all_but_atomics_works "driver refuses"
		yonder index create t --leases off
		assert_fails 3 "yonderd --locks auto" yonder put t k v
		yonder index drop t'
}

test_broadcom()
{
	guest_run client 'connect broadcom 9663; found served wrong untried; everything_works'
	guest_run client 'with_atomic_fault 0; found atomics wrong passed; everything_works'
}

test_intel()
{
	guest_run client 'connect intel 9663; found served passed untried; everything_works'
	guest_run client 'connect intel 9664; found atomics passed absent
		all_but_atomics_works "does not offer"'
}

test_atomics_in_another_byte_order()
{
	guest_run client 'with_atomic_fault 1; found atomics wrong wrong
		all_but_atomics_works "wrong bytes"'
}

test_atomics_that_break_the_queue_pair()
{
	guest_run client 'with_atomic_fault 2; found atomics wrong fatal
		all_but_atomics_works "broke the connection"'

	# The verdict is for that connection alone, and so is the trouble.
	# shellcheck disable=SC2016
	guest_run client 'echo 0 >$STRICT_NIC/atomic_fault; nic_replace broadcom pcie_atomics
		wait_until 30 reconnected 1; found atomics wrong passed'
}

# In the client. One lane has four places for calls, so most of these wait in its backlog.
crowd_one_lane()
{
	local before jobs=()

	connect connectx 9663 lanes=1
	yonder region create r 1M
	before=$(server_value calls)
	assert_eq "$(region_steps r writer adds:0:500)" ''
	assert_eq $(($(server_value calls) - before)) 1

	for _ in {1..12}; do
		region_steps r writer add:0:100 &
		jobs+=($!)
	done
	wait_all "${jobs[@]}"
	assert_eq "$(region_steps r writer add) $(server_value reconnects)" '1700 0'
	yonder region drop r
}

test_served_atomics_share_messages_and_wait_for_places()
{
	guest_run client crowd_one_lane
}

test_lanes()
{
	# shellcheck disable=SC2016
	guest_run client 'connect plain 9663; assert_eq "$(server_value lanes)" "$(nproc)"
		connect plain 9663 lanes=16; assert_eq "$(server_value lanes)" 16; everything_works
		module_unload; assert_fails 1 "Invalid param" module_insert lanes=17'
}

# Prints the distinct traffic classes of the RoCE packets between queue pairs in a capture, and
# then the distinct ack time-outs that its connection requests ask of the server.
paths_in()
{
	python3 - "$1" <<-'END'
		import struct, sys
		data, at = open(sys.argv[1], "rb").read(), 24
		classes, timeouts = set(), set()
		while at + 16 <= len(data):
		    size = struct.unpack_from("<I", data, at + 8)[0]
		    frame, at = data[at + 16:at + 16 + size], at + 16 + size
		    if frame[12:14] != b"\x08\x00" or frame[36:38] != (4791).to_bytes(2, "big"):
		        continue
		    if frame[42] < 0x20:
		        classes.add(frame[15])
		    elif frame[78:80] == b"\x00\x10":
		        timeouts.add(frame[86 + 95] >> 3)
		print(*sorted(classes), "/", *sorted(timeouts))
	END
}

# The time-out is ours, 14, raised by the connection manager for Soft-RoCE's ack delay of 15.
# If ours does not reach the route, it is 17.
test_traffic_class_and_ack_timeout()
{
	guest_run client 'module_unload; assert_fails 1 "Invalid param" module_insert tos=256'
	link_capture client "$SCRATCH/paths.pcap"
	guest_run client 'connect plain 9663 tos=104; everything_works; module_unload'
	assert_eq "$(paths_in "$SCRATCH/paths.pcap")" '104 / 16'

	# shellcheck disable=SC2016
	guest_run client 'modprobe configfs; mount -t configfs none /sys/kernel/config
		mkdir /sys/kernel/config/rdma_cm/rxe0
		echo 32 >/sys/kernel/config/rdma_cm/rxe0/ports/1/default_roce_tos
		rmdir /sys/kernel/config/rdma_cm/rxe0
		module_load "$YONDER_LENDER"; module_unload'
	assert_eq "$(paths_in "$SCRATCH/paths.pcap")" '32 104 / 16'
}

# In the client, which keeps the bond.
fail_over()
{
	module_unload
	rdma link delete rxe0
	modprobe dummy numdummies=0
	modprobe bonding max_bonds=0
	ip link add bond0 mtu 4200 type bond mode active-backup fail_over_mac active
	ip link add spare type dummy
	ip addr flush eth0
	ip link set eth0 down
	ip link set eth0 master bond0
	ip link set spare master bond0
	ip addr add "$GUEST_ADDR/24" dev bond0
	ip link set bond0 up
	rdma link add rxe0 type rxe netdev bond0
	module_load "$YONDER_LENDER"
	yonder index create t
	yonder put t k before

	ip link set bond0 type bond active_slave spare
	ip link set bond0 type bond active_slave eth0
	wait_until 30 reconnected 1
	assert_match "$(dmesg)" "lost [^ ]+ this host's address has moved to another port"
	assert_eq "$(yonder get t k)" before
}

test_failover_of_a_bond()
{
	guest_run client fail_over
}

# The first guest's address.
export YONDER_LENDER=192.0.2.1
guest_boot lender client
guest_run lender 'nic_replace plain; server_spawn 9663 64M --threads 1
	server_start 9664 64M --locks host; server_wait 9663'
tap_main "$@"
