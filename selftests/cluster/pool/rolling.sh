#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Two hosts with little memory, each of which lends and borrows. Host a has one
# server, the roomiest, and b has two. They swap to each other; then the servers
# are drained and restarted under a's swap and an index that both are using.

. scripts/guest/guests.sh
. selftests/support/tap.sh
. selftests/support/disks.sh
. selftests/support/servers.sh

ROUNDS=${YONDER_SOAK:+5}
ROUNDS=${ROUNDS:-1}

# What follows runs in the guests.

# lend PORT SIZE
lend()
{
	server_start_empty "$1" "$2" --drain-on-stop --threads 1
}

# restart PORT SIZE
restart()
{
	server_stop "$1"
	lend "$@"
}

# swap_to SIZE
swap_to()
{
	start_swap "swap-$GUEST_NAME" "$1"
}

stop_swap()
{
	[[ $(</proc/swaps) == *yonder* ]] || return 0
	swapoff /dev/yonder0
	yonder disk detach "swap-$GUEST_NAME"
	yonder region drop "swap-$GUEST_NAME"
}

# swap_past_ram PASSES
swap_past_ram()
{
	local out=$((12 + YONDER_CHECKERS_MIB / 2)) pid

	swaps_in "$out" swell "$out" $((16 + YONDER_CHECKERS_MIB)) "$1" >/dev/null

	pid=$(server_pid)
	assert_match "$(<"/proc/$pid/status")" 'VmSwap:\s+0 kB'
	assert_eq "$(<"/proc/$pid/oom_score_adj")" -1000
}

# What follows runs on the host.

has_more_lines()
{
	(($(wc -l <"$1/out") > $2)) || [[ -s $1/status ]]
}

# Each job gets further, and none has ended.
keep_going()
{
	local job

	for job; do
		wait_until 60 has_more_lines "$job" "$(wc -l <"$job/out")"
		[[ ! -s $job/status ]] || fail "$(<"$job/title") has ended: $(<"$job/err")"
	done
}

swap_server()
{
	guest_run b yonder region info "swap-$1" --json |
		jq -r '[.home, .servers[].address] | unique[]'
}

test_two_hosts_swap_to_each_other()
{
	guest_each 'a b' swap_to $((24 + YONDER_CHECKERS_MIB / 2))M
	assert_match "$(swap_server a)" "^$(guest_addr b):[0-9]+$"
	assert_eq "$(swap_server b)" "$(guest_addr a):9663"

	guest_each 'a b' swap_past_ram $((ROUNDS + 1))
	assert_fails 3 "'swap-b', off the host that swaps to it" \
		guest_run a yonder server drain "$(guest_addr a)"
}

test_servers_restart_one_by_one_under_swap_and_an_index()
{
	local done=$SCRATCH/done jobs=() job round first second

	job=$(guest_spawn b stop_swap)
	guest_run a 'stop_swap; swap_to 4M'
	guest_wait "$job"
	guest_run b 'yonder index create live; workload live put 0 500 1'
	jobs+=("$(guest_spawn a swell_in_cgroup 2M 3 1 "$done")")
	jobs+=("$(guest_spawn a steady live 1 "$done")")
	jobs+=("$(guest_spawn b steady live 2 "$done")")

	for ((round = 0; round < ROUNDS; round++)); do
		first=$(swap_server a)
		first=${first#*:}
		second=$((9663 + 9664 - first))
		keep_going "${jobs[@]}"

		# Here a is sure to be a host that did not run the command.
		guest_run b "yonder server drain $(guest_addr b):$first >/dev/null"
		guest_run b server_kill "$first"
		keep_going "${jobs[@]}"
		guest_run b lend "$first" 40M
		guest_each 'a b' all_up

		guest_run b restart "$second" 40M
		guest_each 'a b' all_up
		guest_run a restart 9663 64M
		guest_each 'a b' all_up
		keep_going "${jobs[@]}"
		assert_eq "$(swap_server a)" "$(guest_addr b):$first"
	done

	: >"$done"
	for job in "${jobs[@]}"; do
		guest_wait "$job" >/dev/null
	done
	guest_run a 'workload live get 0 500 1; yonder index check live >/dev/null'
}

test_a_host_that_missed_a_drain_finds_its_data()
{
	local disk

	guest_run a 'stop_swap; yonder index drop live 2>/dev/null || true'
	guest_run a yonder region create missed 1M --on "$(guest_addr b):9663"
	disk=$(guest_run a yonder disk attach missed)
	guest_run a "echo kept | dd status=none of=$disk bs=512 conv=sync oflag=direct"

	guest_freeze a
	wait_until 30 guest_run b "[[ \$(yonder server list) == *down* ]]"
	guest_run b server_stop 9663
	guest_thaw a
	assert_eq "$(guest_run a "head -n 1 $disk")" kept
	guest_run a "dd status=none if=/dev/zero of=$disk bs=512 count=1 conv=fsync"
}

[[ -n ${YONDER_SOAK-} ]] || unset -f test_a_host_that_missed_a_drain_finds_its_data

guest_boot --memory $((256 + 16 * YONDER_CHECKERS_MIB))M a b
servers=$(guest_addr a),$(guest_addr b):9663,$(guest_addr b):9664
job=$(guest_spawn a lend 9663 64M)
guest_run b 'lend 9663 40M; lend 9664 40M'
guest_wait "$job"
guest_each 'a b' module_load "$servers"
tap_main "$@"
