#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# pool: its own
# What operations cost, and how they race, where clients take locks by the NIC's atomics.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/usage.sh

test_status_names_the_kind()
{
	assert_eq "$(sort -u /sys/kernel/yonder/servers/*/lock_kind)" atomics
}

test_costs()
{
	build/selftests/guest/index/costs -t put_and_delete -t put_of_a_new_key -t batches_of_writes | sed 's/^/# /'
}

test_a_write_takes_no_server_cpu()
{
	local pid before

	pid=$(server_pid 9664)
	yonder index create w --on "$GUEST_ADDR:9664" --leases off
	yonder bench ycsb --index w --mode shared --records 100 --phase load >/dev/null
	# Heartbeats and opening the index wake it, but 2,000 gets and puts do not.
	before=$(wakeups "$pid")
	yonder bench ycsb --index w --mode shared --records 100 --phase run --workload a \
		--batch 1 --ops 2000 >/dev/null
	assert_le $(($(wakeups "$pid") - before)) 500
	yonder index drop w
}

test_races()
{
	build/selftests/guest/index/races -v shared | sed 's/^/# /'
}

nic_replace plain
server_start 9663 64M --locks host
server_start 9664 64M --threads 0
module_load "$YONDER_SERVERS"
tap_main "$@"
