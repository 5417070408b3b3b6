#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# pool: its own
# yonderd's RDMA devices: several of them, and ones that fail, go or fail over.
#
#   eth0  rxe0  $GUEST_ADDR
#   side  rxe1  $SIDE_ADDR   a dummy interface, or a bond of two, where a case makes it

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/history.sh
. selftests/support/servers.sh

SIDE_ADDR=198.51.100.1
NIC_LOCKS=(--locks host)
MISHAP=$YONDER_ROOT/build/selftests/support/server/mishap.so
export MISHAPS=/tmp/mishaps
HUGE_PAGES=/sys/kernel/mm/transparent_hugepage/enabled
BATCHES=2
REMOVALS=2
[[ -z ${YONDER_SOAK-} ]] || REMOVALS=20

fresh()
{
	rm -rf "$MISHAPS"
	mkdir "$MISHAPS"
	pool_stop
	rm -f "$SCRATCH"/*-yonderd-*.log
	[[ -e /sys/class/infiniband/rxe0 ]] || rdma link add rxe0 type rxe netdev eth0
	[[ ! -e /sys/class/infiniband/rxe1 ]] || rdma link delete rxe1
	[[ ! -e /sys/class/net/side ]] || ip link delete side
	ip address flush dev eth0 to "$SIDE_ADDR"
}

# add_side TYPE...
add_side()
{
	ip link add side mtu 4200 type "$@"
	ip address add "$SIDE_ADDR/24" dev side
	ip link set side up
	rdma link add rxe1 type rxe netdev side
}

# logged COUNT REGEX [PORT]
logged()
{
	(($(matching -cE -- "$2" "$(server_log "${3-}")") >= $1))
}

await_log()
{
	wait_until 30 logged "$@" || server_failed "${3-}" "did not log /$2/ $1 times"
}

# A region with data on every server.
store_data()
{
	head -c 5M /dev/urandom >/tmp/data
	yonder region create kept 5M
	yonder region write kept </tmp/data
}

data_is_intact()
{
	all_up
	yonder region read kept | cmp - /tmp/data
}

pinned_kib()
{
	awk '/^VmPin/ { print $2 }' "/proc/$(server_pid "$1")/status"
}

# Removal waits for every server to let go.
remove_device()
{
	timeout 30 rdma link delete "$1"
}

test_every_store_outlives_its_device_under_load()
{
	local ports=(9663 9664 9665 9666) port round servers=''
	local image=(9665 16M --store file:/tmp/devices.image --threads 0 --listen 0.0.0.0:9665)

	fresh
	echo 8 >/proc/sys/vm/nr_hugepages
	trap 'echo 0 >/proc/sys/vm/nr_hugepages' EXIT
	server_spawn 9663 16M --listen 0.0.0.0:9663 --store heap
	server_spawn 9664 16M --store shm:devices "${NIC_LOCKS[@]}"
	server_spawn "${image[@]}"
	server_spawn 9666 16M --store huge
	for port in "${ports[@]}"; do
		server_wait "$port"
		servers+=${servers:+,}$GUEST_ADDR:$port
	done
	module_load "$servers"
	store_data
	yonder index create live --leases off
	history_begin live /tmp
	trap 'end_writers; echo 0 >/proc/sys/vm/nr_hugepages' EXIT
	start_writer only

	for ((round = 1; round <= REMOVALS; round++)); do
		go_on only
		# The writer does not need every server, and one on a wildcard opens the device
		# only when a host connects.
		all_up
		remove_device rxe0
		for port in "${ports[@]}"; do
			await_log "$round" 'closed rxe0' "$port"
			assert_eq "$(pinned_kib "$port")" 0
		done
		# In the last round one is stopped without a device, and saves its image.
		((round < REMOVALS)) || server_stop 9665
		rdma link add rxe0 type rxe netdev eth0
	done
	server_start "${image[@]}"
	go_on only
	stop_writer only
	data_is_intact
	judge_history
	yonder index check live --repair >/dev/null
	logged "$REMOVALS" 'rxe0 has been removed.*keeping the store'
	logged $((REMOVALS + 1)) "listening on $GUEST_ADDR:9666 through rxe0" 9666
}

# Any change of address is an asynchronous event.
raise_fatal()
{
	touch "$MISHAPS/fatal"
	ip address add 192.0.2.200/32 dev eth0
	ip address delete 192.0.2.200/32 dev eth0
}

test_a_fatal_error_after_which_nothing_can_be_destroyed()
{
	fresh
	LD_PRELOAD=$MISHAP server_start 9663 16M --store file:/tmp/fatal
	module_load "$GUEST_ADDR"
	store_data
	touch "$MISHAPS/defunct"
	raise_fatal
	await_log 1 'rxe0 has failed'
	# The connection is not fenced while its queue pairs may be at work.
	wait_until 30 server_is "$GUEST_ADDR:9663" down
	assert_no_match "$(<"$(server_log)")" 'ended|closed'
	rm "$MISHAPS/defunct"
	await_log 1 'closed rxe0'
	data_is_intact

	touch "$MISHAPS/defunct"
	raise_fatal
	await_log 2 'rxe0 has failed'
	server_stop
	logged 1 'saved 5.* in /tmp/fatal'
}

test_a_bond_fails_over_and_then_its_address_moves()
{
	local slave

	fresh
	add_side bond mode active-backup fail_over_mac active
	for slave in first second; do
		ip link add "$slave" mtu 4200 master side type dummy
	done
	# So that the news comes from the connection manager.
	touch "$MISHAPS/deaf"
	LD_PRELOAD=$MISHAP server_start 9663 16M --listen "$SIDE_ADDR" "${NIC_LOCKS[@]}"
	module_load "$SIDE_ADDR"
	store_data
	ip link set side type bond active_slave second
	await_log 1 'stopped listening .* failed over'
	await_log 2 "listening on $SIDE_ADDR:9663 through rxe1"
	await_log 2 '^yonderd: connection [0-9]+ from .*\)$'
	data_is_intact

	rm "$MISHAPS/deaf"
	ip address delete "$SIDE_ADDR/24" dev side
	ip address add "$SIDE_ADDR/24" dev eth0
	await_log 1 "listening on $SIDE_ADDR:9663 through rxe0"
	await_log 1 'locks by the atomics of rxe0'
	data_is_intact
}

test_a_wildcard_serves_through_every_device()
{
	local before

	fresh
	add_side dummy
	server_spawn 9664 16M --listen 0.0.0.0:9664 "${NIC_LOCKS[@]}"
	LD_PRELOAD=$MISHAP server_start 9663 16M --listen 0.0.0.0
	server_wait 9664
	module_load "$GUEST_ADDR"
	store_data
	yonder index create both --leases off
	module_unload
	before=$(pinned_kib 9663)

	module_load "$SIDE_ADDR,$SIDE_ADDR:9664"
	data_is_intact
	yonder put both k v
	assert_le $((before + 5 * 1024)) "$(pinned_kib 9663)"

	# Locks by atomics belong to one device.
	assert_fails 3 'keep its locks' impatiently yonder server add "$GUEST_ADDR:9664"
	await_log 1 'refused .* atomics of another RDMA device.*--locks auto' 9664

	# The first device has no connection now, and still the servers notice that it goes.
	touch "$MISHAPS/unwarned"
	remove_device rxe0
	assert_eq "$(yonder get both k)" v
	assert_le "$(matching -c ended "$(server_log)")" 1
}

# refuses REGEX ARG...
refuses()
{
	assert_fails 3 "$1" timeout 20 yonderd --listen "$GUEST_ADDR" --size 1M --no-auth "${@:2}"
}

test_device_memory_that_fails_its_test_is_not_used()
{
	local fake=build/selftests/support/server/fake_dm.so

	fresh
	export FAKE_DM_SIZE=4096 FAKE_DM_BROKEN=1
	LD_PRELOAD=$fake refuses 'fail their test; use --locks host, or auto with threads' --locks device
	LD_PRELOAD=$fake server_start 9663 16M --threads 0
	logged 1 'fail their test; trying host memory'
	logged 1 'lock groups in host memory'
}

huge_kib()
{
	awk '/^(AnonHugePages|ShmemPmdMapped)/ { sum += $2 } END { print sum }' \
		"/proc/$(server_pid "$1")/smaps_rollup"
}

queue_pairs()
{
	sed -n 's/^queue pair: //p' "$(server_log "$1")" | sort -u
}

test_what_a_server_asks_of_a_device_without_atomics()
{
	local before port

	fresh
	nic_replace intel
	refuses 'no RDMA atomics; use --locks auto with --threads' --threads 0
	refuses 'no RDMA atomics; use --locks auto with --threads' --locks host --listen 0.0.0.0

	echo madvise >"$HUGE_PAGES"
	trap 'echo always >$HUGE_PAGES' EXIT
	LD_PRELOAD=$MISHAP server_spawn 9664 32M --store heap
	LD_PRELOAD=$MISHAP server_start 9663 32M --tos 106
	server_wait 9664
	module_load "$YONDER_SERVERS" tos=104
	assert_eq "$(queue_pairs 9663)" 'tos=106 timeout=14 rnr=12 atomics=0'
	assert_eq "$(queue_pairs 9664)" 'tos=104 timeout=14 rnr=12 atomics=0'
	assert_eq "$(grep '^completion queue' "$(server_log)" | sort -u | wc -l)" "$(nproc)"

	for port in 9663 9664; do
		yonder index create "served-$port" --leases off --on "$GUEST_ADDR:$port"
		yonder put "served-$port" k v
		assert_eq "$(yonder get "served-$port" k)" v

		# Behind those small segments, a large one lies wholly in huge pages.
		before=$(huge_kib "$port")
		yonder region create large 16M --on "$GUEST_ADDR:$port"
		assert_le $((before + 16 * 1024)) "$(huge_kib "$port")"
		yonder region drop large
		assert_le "$(huge_kib "$port")" "$before"
	done
}

# Hosts that imitate a ConnectX cannot take locks by atomics.
nic_replace plain
modprobe -a dummy bonding
tap_main "$@"
