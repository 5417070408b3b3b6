#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Every way of not getting a connection is explained. One guest is client, server
# and impostor.

. scripts/guest/guests.sh
. selftests/support/tap.sh
. selftests/support/servers.sh

# The functions up to the cases run in the guest.

fresh()
{
	pool_stop
	dmesg --clear
}

log_says()
{
	wait_until 20 kernel_has_logged "$1" || { dmesg | tail -n 20; fail "the log lacks: $1"; }
}

status_says()
{
	wait_until 20 status_has "$1" || { yonder status || true; fail "the status lacks: $1"; }
}

# doctor_mends REGEX: doctor finds such a fault, and the command that it prints mends it.
doctor_mends()
{
	local findings status=0

	findings=$(yonder doctor) || status=$?
	assert_eq "$status" 1
	assert_match "$findings" "FAULT +[^"$'\n'"]*$1"
	eval "$(grep -m 1 -A 1 ^FAULT <<<"$findings" | tail -n 1)"
}

# list_refused LIST MESSAGE
list_refused()
{
	assert_fails 1 'could not insert' module_insert "servers=$1"
	log_says "$2"
}

bad_lists()
{
	fresh
	list_refused 192.0.2.1,lender "item 2: bad server address 'lender'"
	list_refused 192.0.2.1, "item 2: bad server address '': it is empty"
	list_refused 192.0.2.1,192.0.2.1:9663 "item 2: server 192.0.2.1:9663 is already listed"
	list_refused "$(seq -s , -f 192.0.2.1:%g 65)" \
		"item 65: cannot add 192.0.2.1:65: a pool has at most 64 servers"
}

bad_addresses()
{
	local address

	fresh
	module_insert
	for address in 192.0.2 192.0.2.256 192.0..1 192.0.2. 192.0.2.1.5 2001:db8::1 \
		'[2001:db8::1' '[2001:db8::1]9663' '[192.0.2.1]' '[]'; do
		assert_fails 3 "must be an IPv4 address" yonder server add "$address"
	done
	for address in 192.0.2.1:{,0,65536,4294976959,-1,0x10,80x}; do
		assert_fails 3 "from 1 to 65535" yonder server add "$address"
	done
	for address in 0.0.0.0 224.0.0.1 '[::]' '[ff02::1]'; do
		assert_fails 3 "not the address of one host" yonder server add "$address"
	done
	module_unload
	module_insert 'servers=[2001:DB8:0::7]:65535'
	assert_match "$(yonder server list)" '\[2001:db8::7\]:65535'
	assert_fails 3 "not listed" yonder server remove '[2001:db8::7]'
}

longest_list()
{
	fresh
	module_insert "servers=$(seq -s , -f '[2001:db8:1111:2222:3333:4444:5555:%g]:65535' 1000 1063)"
	assert_eq "$(yonder server list | grep -c 2001:db8)" 64
	assert_fails 3 "at most 64 servers" yonder server add 192.0.2.1
}

late_server()
{
	fresh
	module_insert "servers=[$GUEST_ADDR6]"
	status_says "nothing listens on that port"
	server_start 9663 64M --listen "[$GUEST_ADDR6]"
	all_up
	assert_eq "$(dmesg | grep -c 'nothing listens')" 1

	server_stop
	server_start_empty 9663 64M --listen "[$GUEST_ADDR6]"
	log_says "has come back empty"
	all_up
}

unreachable()
{
	fresh
	ip route replace throw 192.0.2.98
	module_insert servers=192.0.2.99,192.0.2.98
	status_says "192.0.2.99:9663 is not up: unreachable: its host does not answer"
	status_says "192.0.2.98:9663 is not up: unreachable: this host has no route"
	assert_fails 1 "does not answer. +ping -c 3 192.0.2.99.*no route to it. +ip route" yonder doctor
}

twice_listed()
{
	local seeds

	fresh
	server_start 9663 64M --listen 0.0.0.0
	ip address add 192.0.2.101/24 dev eth0
	module_load "$GUEST_ADDR"
	assert_fails 3 "the same server as $GUEST_ADDR:9663" yonder server add 192.0.2.101
	# The twin has not had the first connection fenced.
	assert_no_match "$(dmesg)" "lost $GUEST_ADDR"

	# The pool knows it, so a host may name it by either address, or by both.
	for seeds in 192.0.2.101 "192.0.2.101,$GUEST_ADDR"; do
		module_unload
		module_load "$seeds"
		assert_eq "$(yonder server list --json | jq length)" 1
	done
	fresh
	ip address del 192.0.2.101/24 dev eth0
}

# Each act is played once, so look in the log: a retry gets no answer.
impostors()
{
	local port=7000 why

	fresh
	impostor "$GUEST_ADDR" "$port" >/run/impostor.out 2>&1 &
	wait_until 20 grep -q ready /run/impostor.out
	module_insert "servers=$(seq -s , -f "$GUEST_ADDR:%g" "$port" $((port + 9)))"
	while read -r why; do
		log_says "cannot reach $GUEST_ADDR:$((port++)): $why"
	done <<-END
		what listens there is not a yonderd
		what listens there is not a yonderd
		no common protocol version: it has 8 to 10, this host 2
		the server broke the protocol: a message has no header
		the server broke the protocol: a message is of no known type
		the server broke the protocol: a reply matches no request
		the server broke the protocol: a reply is too short
		the server refused the handshake: ?xxx
		the server broke the protocol: it grants no lane, or too many
		the server broke the protocol: its time-outs make no sense
	END
	kill $!
}

no_module_and_little_memlock()
{
	fresh
	assert_fails 1 'FAULT +the module is not loaded.*modprobe yonder' yonder doctor
	ulimit -l 64
	assert_fails 1 'FAULT +the memlock limit is 64.0 KiB.*prlimit' \
		setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock yonder doctor --lend 1M
}

small_mtu()
{
	fresh
	server_start 9663 64M
	ip link set eth0 mtu 1000
	module_insert "servers=$GUEST_ADDR"
	status_says "MTU through rxe0 is 512, below 1024"
	doctor_mends 'eth0 has an MTU of 1000'
	all_up
}

no_device()
{
	fresh
	rdma link delete rxe0
	module_insert "servers=$GUEST_ADDR"
	status_says "no RDMA device on eth0"
	doctor_mends 'no RDMA device'
	server_start 9663 64M
	all_up
	assert_match "$(yonder doctor)" "ok +rxe0 is up on eth0.*ok +$GUEST_ADDR:9663 is up"
}

# A connection that is tried while the interface is down breaks Soft-RoCE for good.
link_flap()
{
	fresh
	server_start 9663 64M
	module_load "$GUEST_ADDR"
	yonder index create kept
	yonder put kept k v
	ip link set eth0 down
	sleep 2
	ip link set eth0 up
	wait_until 20 eval 'rdma resource show qp | grep -q "type GSI state ERR"'
	doctor_mends 'GSI queue pair is in error'
	all_up
	assert_eq "$(yonder get kept k)" v
	yonder doctor >/dev/null
}

keys()
{
	fresh
	yonder key new /run/right.key
	yonder key new /run/wrong.key
	server_start 9663 64M --key-file /run/right.key
	module_insert "servers=$GUEST_ADDR"
	status_says "the server wants a key"
	yonder key load /run/wrong.key
	status_says "wrong key: the server has another"
	install -D -m 600 /run/right.key /etc/yonder/pool.key
	doctor_mends 'wrong key'
	all_up

	server_start 9664 64M
	echo 1 >/sys/module/yonder/parameters/io_timeout
	assert_fails 3 "the server runs with --no-auth" yonder server add "$GUEST_ADDR:9664"
}

false_proof()
{
	fresh
	yonder key new /run/false_proof.key
	yonder key load /run/false_proof.key
	impostor "$GUEST_ADDR" 7100 >/run/impostor.out 2>&1 &
	wait_until 20 grep -q ready /run/impostor.out
	module_insert "servers=$GUEST_ADDR:7110"
	log_says "wrong key: the server cannot prove the pool key"
	kill $!
}

test_a_bad_list_fails_the_load() { guest_run solo bad_lists; }
test_bad_addresses() { guest_run solo bad_addresses; }
test_64_servers_and_no_more() { guest_run solo longest_list; }
test_a_server_starts_late_and_restarts() { guest_run solo late_server; }
test_unreachable() { guest_run solo unreachable; }
test_one_server_under_two_addresses() { guest_run solo twice_listed; }
test_no_rdma_device() { guest_run solo no_device; }
test_impostors() { guest_run solo impostors; }
test_no_module_and_little_memlock() { guest_run solo no_module_and_little_memlock; }
test_small_mtu() { guest_run solo small_mtu; }
test_a_link_flap() { guest_run solo link_flap; }

# These come last, as the key stays loaded.
test_keys() { guest_run solo keys; }
test_a_false_proof() { guest_run solo false_proof; }

guest_boot solo
tap_main "$@"
