#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Two hosts, a and b, each lend memory and use the same indexes, over a link
# with the MTU of ordinary Ethernet.

. scripts/guest/guests.sh
. selftests/support/tap.sh

# together COMMAND_A COMMAND_B: runs both at once, and prints what they print.
together()
{
	local job

	job=$(guest_spawn a "$1")
	guest_run b "$2"
	guest_wait "$job"
}

# assert_prints GUEST COMMAND OUTPUT
assert_prints()
{
	assert_eq "$(guest_run "$1" "$2")" "$3"
}

test_largest_keys_at_mtu_1500()
{
	assert_match "$(guest_run a ibv_devinfo)" 'active_mtu:\s+1024'
	guest_run a build/selftests/guest/index/operations -t largest_keys_and_values | sed 's/^/# /'
}

both_write()
{
	guest_run a "yonder index create $1 --leases $1"
	together "workload $1 contend 0 500 7" "workload $1 contend 1 500 8"
	together "workload $1 get 1 500 8" "workload $1 get 0 500 7"
	assert_prints a "workload $1 steps" 60
	assert_prints b "workload $1 check" 1002
}

test_both_write_in_shared_mode()
{
	both_write off
}

test_both_write_with_leases()
{
	both_write auto
}

# 16 MiB pass through a queue that holds 1 MiB.
test_one_allocates_and_the_other_frees()
{
	local most

	guest_run a yonder index create queue
	most=$(together 'workload queue produce 64' 'workload queue consume 64')
	assert_le "$most" $((8 << 20))
	assert_prints a 'workload queue check' 2
}

test_a_conflict_recalls_the_lease()
{
	guest_run a 'yonder index create r; workload r put 0 300 1'
	assert_prints a 'workload r get-cost 0 300 1; workload r lease' $'0\nexclusive'

	guest_run b 'workload r get 0 300 1; workload r put 0 300 2'
	guest_run a workload r get 0 300 2
	assert_le 1 "$(guest_run a workload r recalls)"
	assert_prints b 'workload r check' 300
}

test_readers_all_cache()
{
	guest_run a 'yonder index create books; workload books put 0 300 1'
	together 'cached books' 'cached books'
	assert_prints a 'workload books lease' read
	assert_prints b 'workload books lease' read

	guest_run b workload books put 0 300 2
	guest_run a workload books get 0 300 2
}

costs_nothing()
{
	[[ $(workload "$1" get-cost 0 300 1) == 0 ]]
}

cached()
{
	wait_until 30 costs_nothing "$1"
}

test_ranges_move_between_hosts()
{
	guest_run a 'yonder index create p --leases manual; workload p put 0 1000 1'
	together 'workload p own 0 1000' 'workload p own 1000 2000'
	assert_prints a 'workload p get-cost 200 200 1' 0
	assert_prints b 'workload p get-cost 1400 200 1' 0

	together 'workload p put 200 200 2' 'workload p put 1400 200 3'
	guest_run a workload p own 1000 2000
	guest_run b workload p own 0 1000
	assert_prints a 'workload p get-cost 1400 200 3' 0
	assert_prints b 'workload p get-cost 200 200 2' 0
	assert_prints a 'workload p check' 1000
}

recalls()
{
	echo $(($(guest_run a workload "$1" recalls) + $(guest_run b workload "$1" recalls)))
}

test_conflicts_settle_into_shared_mode()
{
	local counts before after start

	guest_run a yonder index create q
	counts=$(together 'workload q quarrel 2' 'workload q quarrel 2')

	start=$SECONDS
	before=$(recalls q)
	counts+=$'\n'$(together 'workload q quarrel 4' 'workload q quarrel 4')
	assert_prints a 'workload q lease' shared
	after=$(recalls q)
	assert_le 1 "$before"
	assert_le $((after - before)) $((SECONDS - start))
	assert_prints a 'workload q steps' $((${counts//$'\n'/+}))
}

# The index is on a's own server, so b is much the further from the key.
test_hosts_that_contend_for_one_key_each_get_a_quarter()
{
	local counts

	guest_run a "yonder index create hot --leases off --on $(guest_addr a)"
	mapfile -t counts < <(together 'workload hot hammer 3' 'workload hot hammer 3' | sort -n)
	echo "# ${counts[*]} puts"
	assert_eq "${#counts[@]}" 2
	assert_le $((counts[0] + counts[1])) $((4 * counts[0]))
}

# Its small packets would get through, so it would seem to be up.
test_a_host_with_a_larger_mtu_is_refused()
{
	local findings mend status=0

	guest_run b "module_unload; ip link set eth0 mtu 4200; module_insert servers=$(guest_addr a)"
	findings=$(guest_run b yonder doctor) || status=$?
	assert_eq "$status" 1
	assert_match "$findings" "MTU mismatch: the server's is below this host's 4096"
	mend=$(grep -m 1 'ip link set' <<<"$findings")
	guest_run b "$mend"$'\n''yonder status --wait 30 >/dev/null'
}

# The value shows that the capture has the traffic.
test_the_key_stays_off_the_wire()
{
	local key=$SCRATCH/pool.key capture=$SCRATCH/link.pcap bytes

	guest_run a "yonder key new $key; server_start 9665 16M --key-file $key"
	link_capture b "$capture"
	guest_run b "module_unload; yonder key load $key; module_load $(guest_addr a):9665
		yonder index create keyed; yonder put keyed k in-the-clear"
	guest_run b 'dmesg; cat /sys/module/yonder/parameters/* /proc/yonder/*' >"$SCRATCH/shown.log"

	grep -qa in-the-clear "$capture"
	bytes=$(od -An -v -tx1 "$capture" | tr -d ' \n')
	[[ $bytes != *"$(<"$key")"* ]] || fail "the key crossed the link"
	assert_fails 1 '^$' grep -laFf "$key" "$capture" "$SCRATCH"/*.log
}

guest_boot --mtu 1500 a b
servers=$(guest_addr a),$(guest_addr b)
guest_each 'a b' server_start
guest_each 'a b' module_load "$servers"
tap_main "$@"
