#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# doctor, top and metrics on made-up hosts; selftests/support/cli/pretend.c describes them.

. scripts/common.sh
. selftests/support/tap.sh

export LC_ALL=C
PATH=$YONDER_ROOT/build/selftests/support/cli:$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

PORT=sys/class/infiniband/rxe0/ports/1
UP=1 DOWN=2 CONNECTING=0
NO_ATTRS=4 NO_USAGE=8
CLOSED=2 SERVED=4 UNTRIED=0 PASSED=1 REFUSED=3 WRONG=4

# write FILE LINE...
write()
{
	mkdir -p "$(dirname "$1")"
	printf '%s\n' "${@:2}" >"$1"
}

healthy_host()
{
	cd "$(mktemp -d -p "$scratch")"
	write module "1 $(<"$YONDER_ROOT/VERSION")"
	write servers "192.0.2.1:9663 $UP 1073741824 805306368"
	write selftest "$SERVED $PASSED $UNTRIED"
	write objects 'users 1 0 0 4096'
	write sys/module/yonder/parameters/cache_mb 64
	write sys/kernel/yonder/cache_bytes 16777216
	write "$PORT/state" '4: ACTIVE'
	write "$PORT/gid_attrs/ndevs/0" eth1
	write sys/class/net/eth1/mtu 4200
	write proc/net/route $'Iface\tDestination' $'docker0\t000011AC' $'eth0\t00000000'
}

# faults TEXT COMMAND [OPTION...]: there is one fault, and the first line below it starts so.
faults()
{
	local output status=0

	output=$(pretend doctor "${@:3}") || status=$?
	assert_eq "$status $(grep -c ^FAULT <<<"$output")" '1 1'
	assert_match "$(grep ^FAULT <<<"$output")" "$1"
	assert_match "$(grep -A 1 ^FAULT <<<"$output" | sed '1d; s/^ *//')" "^$2"
	sed -n 's/^         //p' <<<"$output" | bash -n
}

test_doctor_on_a_healthy_host()
{
	healthy_host
	assert_eq "$(pretend doctor | cut -d ' ' -f 1 | sort -u)" ok
	assert_match "$(pretend doctor)" 'rxe0 is up on eth1, with an RDMA MTU of 4096'
	assert_eq "$(pretend doctor --json | jq -c 'map(.check)')" '["module","rdma","server","atomics","inline","objects","memlock"]'
}

test_doctor_on_the_module()
{
	healthy_host
	write module '2 9.0'
	faults 'version mismatch.* 9\.0 \(ABI 2\)' 'modprobe -r yonder && modprobe yonder' # as is
	write etc/yonder/yonder.conf
	write etc/yonder/pool.key
	faults 'version mismatch' 'systemctl restart yonder'
	rm -r etc/yonder
	write module '1 9.0'
	assert_match "$(pretend doctor)" 'note +version mismatch'
	write module denied
	faults reason 'usermod -aG yonder'
	rm module
	faults reason mknod
	rm -r sys/module
	faults 'not loaded, nor installed' 'dkms autoinstall'
	write "lib/modules/$(uname -r)/modules.dep" 'updates/yonder.ko.xz: kernel/rdma_cm.ko'
	faults 'not loaded$' 'modprobe yonder$'
	pretend doctor --lend 1G >/dev/null
}

test_doctor_on_devices()
{
	healthy_host
	write sys/class/net/eth1/mtu 1120
	assert_match "$(pretend doctor)" 'RDMA MTU of 1024'
	write sys/class/net/eth1/mtu 1119
	faults 'eth1 has an MTU of 1119' 'ip link set dev eth1 mtu 1500'
	write "$PORT/state" '1: DOWN'
	faults 'rxe0 is down' 'ip link set dev eth1 up'
	write sys/class/infiniband/rxe0/node_type '4: RNIC'
	faults 'rxe0 speaks iWARP' 'devlink dev param set .*/rxe0/device.* enable_iwarp value false'

	# One that works is enough.
	write sys/class/infiniband/mlx5_0/ports/2/state '4: ACTIVE'
	assert_match "$(pretend doctor)" 'ok +mlx5_0 is up.note +rxe0 speaks iWARP'

	rm -r sys/class/infiniband
	write memlock 1099511627776
	faults 'no RDMA device' 'sudo modprobe rdma_rxe && sudo rdma link add rxe0 type rxe netdev eth0$' # as is
}

# cluster/fabric/connect.sh brings a real one about.
test_doctor_on_a_failed_gsi_queue_pair()
{
	healthy_host
	touch gsi-rxe0-1
	faults 'rxe0 .* GSI queue pair is in error' 'reboot  # or reload the driver of rxe0'
	write sys/class/infiniband/rxe0/parent eth1
	write sys/class/infiniband/mlx5_0/ports/1/state '4: ACTIVE'
	faults 'GSI' 'rdma link delete rxe0 && rdma link add rxe0 type rxe netdev eth1$' # as is
}

test_doctor_on_objects()
{
	healthy_host
	write objects 'users 1 0 0 4096' 'torn 2 2 4096 4096'
	faults "region 'torn' is damaged" 'yonder region info torn'
	assert_fails 1 'drop torn +# unless the old store' pretend doctor
	write unlisted ''
	assert_fails 1 'drop torn +# then restore it' pretend doctor
	write objects 'gone 1 3 0 0'
	faults "index 'gone' is lost" 'yonder index drop gone'
	write objects 'far 1 1 0 0'
	faults "index 'far' cannot be reached" 'yonder index info far'
	rm objects
	faults "cannot list the objects: the library's reason" dmesg
}

test_doctor_on_room()
{
	local full="192.0.2.1:9663 $UP 1073741824 65536"

	healthy_host
	write servers "$full" "192.0.2.2:9663 $UP 1073741824 1048576"
	faults 'the pool is full: 1.1 MiB is left' "yonder server resize '192.0.2.1:9663' SIZE"
	write servers "$full" "192.0.2.2:9663 $UP 1073741824 2097152"
	assert_match "$(pretend doctor)" 'note +192.0.2.1:9663 is full'
	write servers "192.0.2.1:9663 $UP 1048576 1048576"
	assert_eq "$(pretend doctor | cut -d ' ' -f 1 | sort -u)" ok
	write selftest "$((SERVED | CLOSED)) $PASSED $UNTRIED"
	faults 'the pool is full: 0 B is left' 'yonder server resize'
}

test_doctor_on_a_loss()
{
	healthy_host
	write loss '192.0.2.9:9663 it came back empty'
	faults 'on 192.0.2.9:9663 are lost: it came back empty' 'yonder doctor --accept-loss'
	pretend doctor --accept-loss >/dev/null
	[[ ! -e loss ]]
}

test_doctor_on_the_self_test()
{
	healthy_host
	assert_match "$(pretend doctor)" 'ok +[^ ]+ serves its locks.*ok +inline data to [^ ]+ is on'
	write selftest "0 $WRONG $PASSED"
	assert_match "$(pretend doctor)" 'by atomics, which work.*is off, which is harmless: it gave the wrong bytes'
	write selftest "0 $PASSED $REFUSED"
	faults 'driver refuses it' 'yonderd .* --locks auto --threads auto .*# on 192.0.2.1, or in yonder.conf'
}

test_doctor_on_memlock()
{
	healthy_host
	write memlock 8388608
	assert_match "$(pretend doctor)" 'note +the memlock limit of 8.0 MiB.*prlimit'
	faults 'too low to lend 5.0 MiB' 'sudo prlimit --pid \$\$ --memlock=unlimited' --lend 5M
	assert_match "$(pretend doctor --lend 4M)" 'note +the memlock limit is 8.0 MiB.* 16 hosts takes 53.0 MiB'
	write memlock $((53 << 20))
	assert_match "$(pretend doctor --lend 4M)" 'ok +the memlock limit is 53.0 MiB'
}

# cluster/fabric/connect.sh has the module say these things itself.
test_doctor_on_servers()
{
	local why command

	healthy_host
	while IFS='|' read -r why command; do
		write servers "[2001:db8::7]:9663 $DOWN 0 0 $why"
		faults "is not up: $why" "$command"
	done <<-'END'
		no RDMA device on ib0.7; run 'yonder doctor'|modprobe rdma_rxe .* rxe1 .* ib0.7$
		no RDMA device on the interface that leads there|modprobe rdma_rxe .* eth0$
		this host's RDMA device rxe1 was removed|rdma link
		the server cannot keep its locks on the RDMA device that leads here|yonderd .* --locks auto
		RDMA device irdma0 is neither InfiniBand nor RoCE|devlink dev .*/irdma0/device
		MTU mismatch: the server's is below|ip link set dev .* get 2001:db8::7 .* mtu 1500
		wrong key: the server has another pool key|yonder key load
		this host has a pool key, and the server runs with --no-auth|yonderd .* --key-file
		no common protocol version|sudo apt-get install --only-upgrade
		the server has no room for another connection|sudo prlimit
		nothing listens on that port|sudo systemctl start yonderd  # on 2001:db8::7;
		what listens there is not a yonderd|yonder server remove
		unreachable: this host has no route to it|ip route replace 2001:db8::7 dev eth0
		unreachable: its host does not answer|ping -c 3 2001:db8::7
	END
	write servers "192.0.2.1:9663 $CONNECTING 0 0"
	faults 'no answer yet' ping --wait 0
	write servers "192.0.2.1:9663 $UP 0 0"
	faults 'is connected, but does not answer' ping
	: >servers
	faults 'lists no servers' 'yonder server add'
}

busy_host()
{
	healthy_host
	write servers "192.0.2.1:9663 $UP 1073741824 805306368" "192.0.2.2:9663 $DOWN 0 0 gone"
	write objects 'users 1 0 0 1048576' 'idle 1 0 0 4096' 'scratch 2 0 8388608 8388608' \
		'torn 2 2 4096 4096'

	write proc/yonder/servers 'name 192.0.2.1:9663 192.0.2.2:9663' 'state up down' \
		'id 0000000000000012 00000000000000ab' 'verbs 1000 7' 'bytes_read 0 0'
	write proc/yonder/indexes 'name users 007' 'gets 100 900' 'puts 0 0' 'verbs 50 0' \
		'bytes_read 0 0' 'leaf_hits 100 0' 'leaf_misses 0 0' 'of_a_later_module 1 2'
	: >proc/yonder/regions
	write proc/yonder/latency 'group name total_ns below_ns:count...' \
		'servers 192.0.2.1:9663 0' 'indexes users 5000000000 1024:50 1280:30 21474836480:20' \
		'indexes 007 900000 1024:900' 'indexes just-opened 1 320:1'

	cp -r proc/yonder later
	write later/indexes 'name 007 users' 'gets 5 400' 'puts 0 100' 'verbs 0 250' \
		'bytes_read 0 0' 'leaf_hits 0 325' 'leaf_misses 0 75'
	write later/regions 'name scratch' 'size 8388608' 'reads 10' 'bytes_read 40960' \
		"pages_cached $((4194304 / $(getconf PAGESIZE)))"
	write later/latency 'indexes users 6000000000 1024:50 1280:130 81920:296 917504:4 21474836480:20' \
		'indexes 007 10000 2048:5'
}

test_metrics()
{
	local package line

	busy_host
	pretend metrics >first
	rm -r proc/yonder objects
	mv later proc/yonder
	pretend metrics >second
	# Debian 12 has it in the server's package.
	package=$(apt-cache pkgnames promtool | grep -x promtool || echo prometheus)
	for line in first second; do
		"$("$YONDER_ROOT/scripts/build/unpack.sh" "$package")/usr/bin/promtool" check metrics <"$line"
	done

	while read -r line; do
		grep -qxF "$line" first || fail "no line '$line'"
	done <<-'END'
		yonder_cache_limit_bytes 67108864
		yonder_objects_complete 1
		yonder_server_up{server="192.0.2.2:9663"} 0
		yonder_server_used_bytes{server="192.0.2.1:9663"} 268435456
		# TYPE yonder_index_gets_total counter
		yonder_index_gets_total{index="007"} 900
		yonder_index_used_bytes{index="idle"} 4096
		yonder_region_healthy{region="torn"} 0
		yonder_index_operation_seconds_bucket{index="users",le="1.024e-06"} 50
		yonder_index_operation_seconds_bucket{index="users",le="17.179869184"} 80
		yonder_index_operation_seconds_bucket{index="users",le="+Inf"} 100
		yonder_index_operation_seconds_sum{index="users"} 5.000000000
		yonder_server_round_trip_seconds_count{server="192.0.2.1:9663"} 0
	END
	assert_eq "$(grep -c '{index="idle"}' first)" 3
	grep -qx 'yonder_objects_complete 0' second
	grep -qx 'yonder_region_reads_total{region="scratch"} 10' second
}

test_what_is_unknown_is_not_zero()
{
	busy_host
	write objects "far 2 1 0 4096 $((NO_ATTRS | NO_USAGE))"
	assert_eq "$(pretend metrics | grep -E '"far"|_bytes.*192.0.2.2' | grep -v _total)" \
		'yonder_region_healthy{region="far"} 0'
	assert_eq "$(pretend top --json --interval 0.05 | jq -c '.servers[1], .regions[] |
		select(.name | test("far|2.2")) | with_entries(select(.value == null)) | keys')" \
		$'["capacity_bytes","used_bytes"]\n["remote_bytes","size_bytes"]'
	write servers "192.0.2.1:9663 $DOWN 0 0 gone"
	assert_match "$(pretend top --interval 0.05)" 'pool unknown'
}

test_top_shows_what_happened_between_two_samples()
{
	local frame

	busy_host
	frame=$(pretend top --json --interval 0.2)
	assert_eq "$(jq -c '.indexes | map(.name)' <<<"$frame")" '["users","007","idle"]'
	assert_eq "$(jq -c '.indexes[0] | [.verbs_per_op, .leaf_hit_ratio, .p50_ns, .p99_ns | . + 0]' \
		<<<"$frame")" '[0.5,0.75,81920,81920]'
	assert_eq "$(jq '.indexes[0].ops_per_sec * .seconds / 10 | round' <<<"$frame")" 40
	# It was closed and opened again meanwhile.
	assert_eq "$(jq -c '[(.indexes[1].ops_per_sec * .seconds | round), .indexes[1].p50_ns]' <<<"$frame")" \
		'[5,2048]'
}

test_top_in_a_pipe()
{
	local text

	busy_host
	text=$(pretend top --interval 0.05)
	assert_match "$text" '^1 of 2 servers up +pool ##\.{6} 256M/1.00G +cache ##\.{6} 16.0M/64.0M'
	assert_match "$text" '192.0.2.2:9663 down'
	assert_match "$text" 'users .* 0.50 81.9us 81.9us  1.00M    75% ######\.\.'
	assert_match "$text" 'scratch .* 8.00M  4.00M ####\.{4}'
	assert_match "$text" 'torn +not all there'
	assert_eq "$(pretend top --interval 0.05 --count 3 | grep -c 'servers up')" 3
	assert_fails 2 'at least 0.05' pretend top --interval 0
	rm module
	assert_fails 3 "library's reason" pretend top
	assert_fails 3 "library's reason" pretend metrics
}

terminal()
{
	# A hang-up during the leak check at exit would leave that spinning.
	ASAN_OPTIONS=detect_leaks=0 LC_ALL=C.UTF-8 tmux -u -f /dev/null -S "$scratch/tmux" "$@"
}

shows()
{
	[[ $(terminal capture-pane -p) =~ $1 ]]
}

comes_to_show()
{
	wait_until 20 shows "$1" || { terminal capture-pane -p; fail "the screen lacks /$1/"; }
}

test_top_on_a_terminal()
{
	busy_host
	seq -f 'spare%g 1 0 0 0' 40 >>objects
	trap 'terminal kill-server' EXIT
	terminal new-session -d -x 80 -y 16 "stty -g >before; pretend top --interval 0.1; echo one \$?
		touch quit
		pretend top --interval 0.1; echo two \$?; stty -g | if cmp - before; then echo same; fi; read -r _"
	comes_to_show '^1 of 2 servers up +pool ██(·){6}.*and 40 more.*torn'
	terminal resize-window -x 120 -y 60
	comes_to_show 'LOAD.*spare40'
	terminal send-keys q
	wait_until 20 test -e quit
	comes_to_show 'spare40'
	rm module
	comes_to_show "one 0.*library's reason.two 3.same"
}

tap_main "$@"
