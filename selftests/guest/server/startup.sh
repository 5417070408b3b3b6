#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Starting yonderd: what it refuses and why, and how it runs.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/usage.sh

SPARE=(--listen "$GUEST_ADDR:9700" --size 8M)
SPARE_STORE=/dev/shm/yonderd-$GUEST_ADDR:9700

# refuses STATUS REGEX ARG...: the arguments override good ones.
refuses()
{
	assert_fails "$1" "$2" timeout 20 yonderd "${SPARE[@]}" --no-auth "${@:3}"
}

test_wrong_usage()
{
	assert_fails 2 'key-file FILE .* or --no-auth' yonderd "${SPARE[@]}"
	assert_fails 2 'size is required' yonderd --listen "$GUEST_ADDR" --no-auth
	refuses 2 "takes an address .* not '2001:db8::1'" --listen 2001:db8::1
	refuses 2 "port must be .* not '65536'" --listen "$GUEST_ADDR:65536"
	refuses 2 "takes a size .* not '8X'" --size 8X
	refuses 2 'from 1M' --size 1023K
	refuses 2 'unload needs --store backed' --unload
	refuses 2 'would not be saved at shutdown' --store backed:/a:/b --store backed:/a:/c
	refuses 2 'from 0 to 64' --threads 65
	refuses 2 "unknown option '--sise'" --sise 1G
}

test_bad_key_files()
{
	refuses 3 'cannot read .* No such file' --key-file /tmp/absent.key
	printf '%063d\n' 0 >/tmp/short.key
	refuses 3 'holds no pool key' --key-file /tmp/short.key
	printf '%066d\n' 0 >/tmp/long.key
	refuses 3 'holds no pool key' --key-file /tmp/long.key
}

test_what_the_host_cannot_give()
{
	refuses 3 'port is in use' --listen "$GUEST_ADDR:9663" --store heap
	refuses 3 "yonderd-$GUEST_ADDR:9663 is in use by another server" --listen "$GUEST_ADDR:9663"
	refuses 3 'cannot lend 768.0 MiB: /dev/shm has room for .*remount' --size 768M
	refuses 3 'no RDMA device .* has that address' --listen 192.0.2.99
	refuses 3 'cannot lend .* this host has' --size 1T
	refuses 3 'no memory on NUMA node 9' --numa 9
	[[ ! -e $SPARE_STORE ]]
}

test_the_default_store_must_be_private()
{
	trap 'rm -f $SPARE_STORE' EXIT
	install -m 666 -o 65534 /dev/null "$SPARE_STORE"
	refuses 3 'belongs to user 65534'
	chown 0 "$SPARE_STORE"
	refuses 3 "other users may open .*chmod 600"
	[[ ! -s $SPARE_STORE ]]
	ln -sf /tmp/elsewhere "$SPARE_STORE"
	refuses 3 'not a regular file'
	[[ ! -e /tmp/elsewhere ]]
}

# Prints what a service manager hears on the socket $1, up to READY=1.
hear_until_ready()
{
	timeout $((60 * YONDER_SLOWDOWN)) python3 - "$1" <<-END
		import socket, sys
		manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
		manager.bind(sys.argv[1])
		while print(state := manager.recv(100).decode()) or state != "READY=1": pass
	END
}

test_it_tells_a_service_manager_once_it_listens()
{
	local manager

	hear_until_ready /tmp/notify >/tmp/heard &
	manager=$!
	wait_until 30 test -S /tmp/notify
	NOTIFY_SOCKET=/tmp/notify server_spawn 9700 8M --store heap
	wait "$manager"
	assert_match "$(rdma resource show cm_id)" 'LISTEN.*:9700 '
	assert_eq "$(tail -n 1 /tmp/heard)" READY=1
	server_stop 9700
}

# as_user MEMLOCK_BYTES: becomes a yonderd without privileges.
as_user()
{
	exec prlimit --memlock="$1" setpriv --reuid 65534 --regid 65534 --clear-groups \
		/tmp/yonderd "${SPARE[@]}" --no-auth --numa 0
}

stays_asleep()
{
	local before

	before=$(wakeups "$1")
	sleep 1
	[[ $(wakeups "$1") == "$before" && $(ps -Lo state= -p "$1" | sort -u) == S ]]
}

uses_under_a_hundredth_of_a_core()
{
	local before

	before=$(cpu_ns "$1")
	sleep 2
	(($(cpu_ns "$1") - before < 20000000))
}

test_it_serves_locks_by_default()
{
	assert_eq "$(sort -u /sys/kernel/yonder/servers/*/lock_kind)" served
}

# gets_take_no_cpu PID: of its call threads, and no more wake-ups than heartbeats and opening do.
gets_take_no_cpu()
{
	local cpu before

	cpu=$(cpu_ns "$1" yonderd-call) before=$(wakeups "$1")
	assert_le 1 "$cpu"
	yonder bench ycsb --index gets --mode shared --records 100 --phase run --workload c \
		--batch 1 --ops 2000 >/dev/null
	assert_eq "$(cpu_ns "$1" yonderd-call)" "$cpu"
	assert_le $(($(wakeups "$1") - before)) 500
}

test_without_offload_a_get_takes_none_of_its_cpu()
{
	local offload=/sys/module/yonder/parameters/offload

	echo never >"$offload"
	yonder index create gets --on "$GUEST_ADDR:9663" --leases off
	yonder bench ycsb --index gets --mode shared --records 100 --phase load >/dev/null
	sleep 0.5
	gets_take_no_cpu "$(server_pid)"
	yonder index drop gets
	echo auto >"$offload"
}

test_an_ordinary_user_can_serve_and_it_sleeps_when_idle()
{
	local pid

	install -m 755 build/bin/yonderd /tmp/yonderd
	chmod a+rw /dev/infiniband/*
	assert_fails 3 "may lock only .* 'ulimit -l' to 58368" as_user $((8 << 20))

	as_user $((12 << 20)) 2>/tmp/yonderd.log &
	pid=$!
	wait_until 30 grep -q listening /tmp/yonderd.log
	assert_match "$(</tmp/yonderd.log)" "room for 1 of 16 hosts; raise 'ulimit -l' to 58368"
	yonder server add "$GUEST_ADDR:9700"
	yonder status --wait 30 >/dev/null
	yonder index create on-spare --on "$GUEST_ADDR:9700"
	yonder put on-spare k v
	assert_eq "$(yonder get on-spare k)" v
	yonder index drop on-spare

	wait_until 60 uses_under_a_hundredth_of_a_core "$pid"
	yonder server remove "$GUEST_ADDR:9700"

	wait_until 30 stays_asleep "$pid"
	kill "$pid"
	wait "$pid"
}

tap_main "$@"
