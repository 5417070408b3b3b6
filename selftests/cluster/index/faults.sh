#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Clients a and b work on one index while something goes wrong, and the
# simulator's checker judges what they were told. A third guest runs both
# servers, at their default time-out of 5 s. A node takes four packets.

. scripts/guest/guests.sh
. selftests/support/tap.sh
. selftests/support/history.sh
. selftests/support/servers.sh

BATCHES=5
[[ -z ${YONDER_SOAK-} ]] || BATCHES=500

# begin INDEX LEASES
begin()
{
	guest_each 'a b' all_up
	guest_run a yonder index create "$1" --leases "$2" --on "$(guest_addr lender)"
	history_begin "$1" "$SCRATCH"
	fences_before=$(fences lender a)
}

record()
{
	local guest

	for guest; do
		start_writer "$guest" "$guest"
	done
	go_on "$@"
}

# stop GUEST: sets $unknown, $failed and $longest_ms.
stop()
{
	local summary

	stop_writer "$1"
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

judge_and_check()
{
	judge_history
	guest_run b "yonder index check $history_index --repair >/dev/null; yonder index drop $history_index"
}

await_fence()
{
	wait_until 20 is_fenced lender a "$fences_before" || fail "the servers did not fence a"
}

# What a had in flight must have landed by now, or never.
fence_and_note_time()
{
	await_fence
	go_on b
	fenced_at=$(stat -c %s "$history/clock")
}

# Have the checker hold a to that.
settle_a()
{
	# A power cut may leave half a line, which awk would end as if it were whole.
	head -n "$(wc -l <"$history/a.history")" "$history/a.history" |
		awk -v at="$fenced_at" '$1 == "batch" && $3 <= at { $5 = at } 1' >"$history/settled"
	mv "$history/settled" "$history/a.history"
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
	assert_eq "$(fences lender a)" "$fences_before"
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
	await_fence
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
	guest_run lender 'server_kill 9663; server_start_empty 9663'
	go_on a b
	stop a
	stop b
	assert_le 1 "$failed"
	judge_history
	assert_match "$(guest_run b dmesg)" "'bereft' is lost"
	# No other server had a part of it, so its name is free.
	guest_run b 'yonder index create bereft; yonder index drop bereft'
}

has_logged()
{
	[[ -s $1 ]] || return
	(($(stat -c %s "$1") >= 40))
}

# The log is never empty while puts stream in.
test_frozen_logger()
{
	local acked=$SCRATCH/acked job

	begin logged auto
	job=$(guest_spawn a stream put logged "$acked")
	wait_until $((60 * YONDER_SLOWDOWN)) has_logged "$acked"
	guest_freeze a
	guest_run b stream get logged "$acked"
	assert_le 1 "$(guest_run b cat /sys/kernel/yonder/indexes/logged/replayed)"

	guest_thaw a
	guest_signal KILL "$job"
	guest_run a stream get logged "$acked"
	guest_run b 'yonder index check logged --repair >/dev/null; yonder index drop logged'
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
guest_run lender 'server_start 9663; server_start 9664'
guest_each 'a b' module_load "$servers"
tap_main "$@"
