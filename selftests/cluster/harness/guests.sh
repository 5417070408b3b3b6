#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The guest harness itself: two guests on one link, the faults that it injects,
# and that a run which goes wrong really fails.

. scripts/guest/guests.sh
. selftests/support/tap.sh

reaches()
{
	guest_run "$1" busybox ping -c 1 -W "${3:-20}" "$2" >/dev/null
}

# A run of its own, within this one's turn, which ignores its commands' statuses.
inner_run()
{
	GUEST_LOGS=harness-inner bash -c ". ${YONDER_ROOT@Q}/scripts/guest/guests.sh; $1; true"
}

test_output_and_status()
{
	assert_eq "$(guest_run a printf '%s|' 'two words' '*')" 'two words|*|'
	assert_fails 7 '^oh$' guest_run a 'echo oh >&2; exit 7'
	assert_eq "$(guest_run a 'printf "a\0b"' | od -An -c | tr -d ' ')" 'a\0b'
}

# shellcheck disable=SC2016 # the guest expands these
test_a_failure_inside_a_guests_command_fails_it()
{
	assert_fails 1 'status 1: false' guest_run a 'assert_eq "$(false)" ""'
	assert_fails 1 'no such command' guest_run a 'if no_such_command; then :; fi'
	assert_fails 1 '' guest_run a 'false | cat'
}

test_only_scratch_is_shared()
{
	guest_run a "echo shared >$SCRATCH/file; echo private >/tmp/${SCRATCH##*/}.private"
	assert_eq "$(guest_run b cat "$SCRATCH/file")" shared
	[[ ! -e $SCRATCH.private ]]
}

test_guests_draw_different_random_numbers()
{
	local draw='cat /proc/sys/kernel/random/boot_id'

	assert_ne "$(guest_run a "$draw")" "$(guest_run b "$draw")"
}

test_background_job()
{
	local job status=0

	job=$(guest_spawn a sleep 1000)
	guest_signal TERM "$job"
	guest_wait "$job" || status=$?
	assert_eq "$status" 143
}

test_rdma_between_guests()
{
	local bench=(ib_read_bw -R -F -s 4096 -n 50) job

	job=$(guest_spawn a "${bench[@]}")
	wait_until 60 guest_run a 'rdma resource show cm_id | grep -q LISTEN'
	assert_match "$(guest_run b "${bench[@]}" "$(guest_addr a)")" 'Mtu +: 4096.* 4096 +50 '
	guest_wait "$job" >/dev/null
}

test_cut_and_loss()
{
	reaches a "$(guest_addr6 b)"
	link_cut b
	assert_fails 1 '' reaches a "$(guest_addr b)" 1
	link_restore b
	wait_until 20 reaches a "$(guest_addr b)" 1
	link_loss b 100
	assert_fails 1 '' reaches a "$(guest_addr b)" 1
	link_loss b 0
	wait_until 20 reaches a "$(guest_addr b)" 1
}

test_freeze()
{
	guest_freeze b
	assert_fails 1 '' reaches a "$(guest_addr b)" 1
	guest_thaw b
	wait_until 20 reaches a "$(guest_addr b)" 1
}

test_power_cut_and_power_off()
{
	guest_kill b
	assert_fails 255 '' guest_run b true
	guest_boot --mtu 1500 b
	assert_match "$(guest_run b ibv_devinfo)" 'active_mtu:[[:space:]]+1024'
	reaches b "$(guest_addr a)"
	guest_poweroff b
}

test_kernel_warning_fails_a_run()
{
	assert_fails 1 'kernel of guest c complained' inner_run \
		'guest_boot c; guest_run c "echo \"<4>WARNING: a drill\" >/dev/kmsg"; guest_kill c'
}

test_time_out_fails_a_run()
{
	assert_fails 1 'guest c timed out' inner_run 'guest_boot c; guest_run -t 1 c sleep 1000; guest_kill c'
}

test_no_guest_outlives_a_killed_run()
{
	local scratch

	# shellcheck disable=SC2016 # the inner run expands these
	scratch=$(inner_run 'guest_boot c; echo $SCRATCH; kill -KILL $$' 2>/dev/null) || true
	wait_until 10 qemu_is_down "$scratch/.guests/c"
	wait_until 10 qemu_is_down "$scratch/.guests/hub"
	[[ ! -d /proc/$(<"$scratch/.guests/c/pid") ]]
	rm -r "$scratch"
}

test_a_turn_ends_with_its_run()
{
	local lock=$SCRATCH/cache/guests.lock said status=0

	mkdir "${lock%/*}"
	said=$(YONDER_CACHE=${lock%/*} YONDER_HAS_TURN='' inner_run \
		"guest_take_turn; flock -n -E 9 $lock true; echo \$?; sleep 60 &>/dev/null & echo \$!")
	assert_match "$said" $'^9\n([0-9]+)$'
	flock -w 10 "$lock" true || status=$?
	kill "${BASH_REMATCH[1]}"
	assert_eq "$status" 0
}

guest_boot a b
tap_main "$@"
