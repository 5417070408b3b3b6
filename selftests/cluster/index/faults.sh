#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: 6.12
#
# Clients a and b work on one index while something goes wrong, and the
# simulator's checker judges what they were told. A third guest runs both
# servers, at their default time-out of 5 s. A node takes four packets.

set -euo pipefail
. scripts/guest/guests.sh
. selftests/support/tap.sh

TOOLS=$YONDER_ROOT/build/selftests/sim

SEED=1
BATCHES=5
[[ -z ${YONDER_SOAK-} ]] || BATCHES=500

declare -A job

# begin INDEX LEASES
begin()
{
	index=$1 dir=$SCRATCH/$1
	mkdir "$dir"
	: >"$dir/clock"
	guest_run a yonder status --wait 30 >/dev/null
	guest_run b yonder status --wait 30 >/dev/null
	guest_run a yonder index create "$index" --leases "$2" --on "$(guest_addr lender)"
	fences_before=$(fences)
}

record()
{
	local guest

	for guest; do
		: >"$dir/$guest"
		job[$guest]=$(guest_spawn "$guest" "exec ${TOOLS@Q}/record-history $index $SEED \
			$(guest_number "$guest") $dir/clock $dir/$guest")
	done
	go_on "$@"
}

# Each batch is logged twice.
batches()
{
	echo $(($(grep -c '^end$' "$dir/$1" || true) / 2))
}

has_run()
{
	[[ ! -s ${job[$1]}/status ]] || fail "$1 has stopped: $(<"${job[$1]}/err")"
	(($(batches "$1") >= $2))
}

go_on()
{
	local guest
	local -A goal

	for guest; do
		goal[$guest]=$(($(batches "$guest") + BATCHES))
	done
	for guest; do
		wait_until "$(guest_seconds 60)" has_run "$guest" "${goal[$guest]}" ||
			fail "$guest does not go on"
	done
}

# stop GUEST: sets $unknown, $failed and $longest_ms.
stop()
{
	local summary

	guest_signal TERM "${job[$1]}"
	summary=$(guest_wait "${job[$1]}")
	echo "# $1: $summary"
	[[ $summary =~ unknown=([0-9]+)\ failed=([0-9]+)\ longest_ms=([0-9]+) ]]
	unknown=${BASH_REMATCH[1]} failed=${BASH_REMATCH[2]} longest_ms=${BASH_REMATCH[3]}
}

# It met no error, and no batch of it waited for more than 10 s.
stop_unharmed()
{
	stop "$1"
	assert_eq "$unknown $failed" "0 0"
	assert_le "$longest_ms" $((10000 * YONDER_SLOWDOWN))
}

judge()
{
	"$TOOLS/check-history" "$dir/a" "$dir/b" | cut -c-300 | sed 's/^/# /'
}

judge_and_check()
{
	judge
	guest_run b "yonder index check $index --repair >/dev/null; yonder index drop $index"
}

# How many of a's connections the servers have ended.
fences()
{
	cat "$SCRATCH"/lender-yonderd-*.log | grep -c "($(guest_addr a)[:)].* ended" || true
}

a_is_fenced()
{
	(($(fences) >= fences_before + 2))
}

# What a had in flight must have landed by now, or never.
fence_and_note_time()
{
	wait_until 20 a_is_fenced || fail "the servers did not fence a"
	go_on b
	fenced_at=$(stat -c %s "$dir/clock")
}

# Have the checker hold a to that.
settle_a()
{
	awk -v at="$fenced_at" '$1 == "batch" && $3 <= at { $5 = at } 1' "$dir/a" >"$dir/settled"
	mv "$dir/settled" "$dir/a"
}

thaw_and_judge()
{
	guest_thaw a
	go_on a b
	stop a
	stop_unharmed b
	settle_a
	judge_and_check
}

test_packet_loss()
{
	local guest

	begin lossy auto
	for guest in a b lender; do link_loss "$guest" 1; done
	record a b
	for guest in a b lender; do link_loss "$guest" 0; done
	stop a
	stop b
	judge_and_check
}

test_frozen_client()
{
	begin frozen off
	record a b
	guest_freeze a
	fence_and_note_time
	thaw_and_judge
}

test_frozen_lease_holder()
{
	begin holder auto
	record a
	assert_match "$(guest_run a yonder index info holder)" exclusive
	guest_freeze a
	record b
	fence_and_note_time
	thaw_and_judge
}

# The sleep is the fault.
test_link_down_for_a_moment()
{
	begin moment off
	record a b
	link_cut a
	sleep 1
	link_restore a
	go_on a b
	stop_unharmed a
	stop_unharmed b
	assert_eq "$(fences)" "$fences_before"
	judge_and_check
}

# The last heartbeat may be a second older than the cut, so a may or may not give up.
test_link_down_just_under_the_time_out()
{
	begin blip auto
	record a b
	link_cut a
	sleep 3
	link_restore a
	go_on a b
	stop a
	stop_unharmed b
	judge_and_check
}

test_link_down_just_over_the_time_out()
{
	begin outage auto
	record a b
	link_cut a
	wait_until 20 a_is_fenced || fail "the servers did not fence a"
	link_restore a
	go_on a b
	stop a
	stop_unharmed b
	judge_and_check
}

# What the server held is lost. That may give errors, but no wrong answers.
test_killed_server()
{
	begin bereft auto
	record a b
	guest_run lender 'server_kill 9663 && server_start_empty 9663'
	go_on a b
	stop a
	stop b
	assert_le 1 "$failed"
	judge
	assert_match "$(guest_run b dmesg)" "'bereft' is lost"
	# No other server had a part of it, so its name is free.
	guest_run b 'yonder index create bereft && yonder index drop bereft'
}

test_powered_off_client()
{
	begin orphaned off
	record a b
	guest_kill a
	fence_and_note_time
	stop_unharmed b
	settle_a
	judge_and_check
}

guest_boot --mtu 1500 --limit 600 lender a b
servers=$(guest_addr lender):9663,$(guest_addr lender):9664
guest_run lender 'server_start 9663 && server_start 9664'
guest_run a module_load "$servers"
guest_run b module_load "$servers"
tap_main "$@"
