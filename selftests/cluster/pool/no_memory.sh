#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: debug
#
# The module's allocations fail at random. Commands may fail with them, but what
# was acknowledged stays, the tree stays valid, and kmemleak finds nothing.

. scripts/guest/guests.sh
. selftests/support/tap.sh

rounds=3
[[ -z ${YONDER_SOAK-} ]] || rounds=200

# The functions up to the cases run in the guest.

# inject PERCENT: only into allocations that the module makes itself. That takes a
# stack trace of each, so the short form looks at the commands' own threads alone.
inject()
{
	local start size dir

	start=$(</sys/module/yonder/sections/.text)
	size=$(awk '$1 == "yonder" { print $2 }' /proc/modules)
	for dir in /sys/kernel/debug/{failslab,fail_page_alloc}; do
		echo 0 >"$dir/verbose"
		echo 6 >"$dir/stacktrace-depth"
		echo "$start" >"$dir/require-start"
		printf '0x%x\n' $((start + size)) >"$dir/require-end"
		[[ -n ${YONDER_SOAK-} ]] || echo Y >"$dir/task-filter"
		echo N >"$dir/ignore-gfp-wait"
		echo 1000000 >"$dir/times"
		echo "$1" >"$dir/probability"
	done
}

injected()
{
	echo $((1000000 - $(</sys/kernel/debug/failslab/times)))
}

# Prints the number of each round whose load was acknowledged.
work()
{
	local round

	echo 1 >/proc/self/make-it-fail
	for ((round = 1; round <= $1; round++)); do
		if seq -f "$round-%g" 50 | yonder load kept --keys-only; then
			echo "$round" >&3
		fi
		if yonder index create brief; then
			yonder put brief key "$(seq 1000)" || true
		fi
		yonder index drop brief || true
		yonder index check kept || true
		[[ -n ${YONDER_SOAK-} ]] || continue
		yonder server remove "$GUEST_ADDR:9665" || true
		yonder server add "$GUEST_ADDR:9665" || true
	done 3>&1 &>/dev/null
}

survive()
{
	local acknowledged round

	yonder index create kept --on "$GUEST_ADDR:9663"
	seq -f 0-%g 50 | yonder load kept --keys-only >/dev/null
	inject 10
	acknowledged=$(work "$1")
	assert_le 1 "$(injected)"
	inject 0

	for round in 0 $acknowledged; do
		assert_eq "$(yonder scan kept --prefix "$round-" --count)" 50
	done
	yonder index check kept >/dev/null
}

test_failing_allocations()
{
	guest_run -t 300 solo survive "$rounds"
	guest_run solo module_unload
}

guest_boot --cpus 2 solo
guest_run solo server_start 9663 16M
guest_run solo module_load "$(guest_addr solo)"
[[ -z ${YONDER_SOAK-} ]] || guest_run solo server_start 9665 16M
tap_main "$@"
