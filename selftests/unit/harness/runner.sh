#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Which tests and cases a name chooses.

. selftests/support/tap.sh

INDEX=build/selftests/guest/index

chosen()
{
	env -u YONDER_SOAK NATIVE_TESTS=selftests/unit/index/cache \
		GUEST_TESTS="$(printf '%s\n' selftests/guest/*/*.c | sed 's/\.c$//' | xargs)" \
		scripts/test/run.sh -n "$@"
}

test_a_directory_is_found_under_every_kind()
{
	assert_match "$(chosen index)" 'unit/index/cache.*guest/index/races.*cluster/index/faults.sh'
	assert_eq "$(chosen index | matching -v /index/)" ''
	assert_eq "$(chosen unit/index)" build/selftests/unit/index/cache
}

test_cases()
{
	assert_eq "$(chosen drain:refusals,other)" 'selftests/guest/pool/drain.sh refusals other'
	assert_eq "$(chosen races:killed_in_mid_batch,idx.shared.no_increment_is_lost)" \
		"$INDEX/races -t killed_in_mid_batch -r idx.shared.no_increment_is_lost"
}

test_a_wrong_name_is_refused()
{
	assert_fails 1 "no test is named 'rases'" chosen races rases
	assert_fails 1 "has no case 'absent'" chosen races:killed_in_mid_batch,absent
}

test_a_variant_that_is_kept_for_the_long_form()
{
	assert_eq "$(chosen space)" "$INDEX/space -V leased"
	assert_eq "$(chosen -l space)" "$INDEX/space"
}

test_no_script_is_left_out()
{
	assert_eq "$(chosen | matching '\.sh$' | sort)" \
		"$(grep -rlE '^(tap_main|# pool:|exec .*python)' --include '*.sh' --exclude-dir support selftests | sort)"
}

# Otherwise only a run on the debug kernel would find a case that has been renamed.
test_the_quick_debug_list_names_what_exists()
{
	local lines line case cases

	mapfile -t lines < <(grep '^[a-z]' selftests/debug-quick.list)
	assert_eq "$(chosen -k debug "${lines[@]}" | wc -l)" ${#lines[@]}
	for line in "${lines[@]}"; do
		IFS=, read -ra cases <<<"${line#"${line%%:*}"}"
		for case in "${cases[@]#:}"; do
			grep -qE "(^test_|^TEST.*[( ])${case##*.}[(),]" "selftests/${line%%:*}".* \
				selftests/support/tools/*.c || fail "${line%%:*} has no case '$case'"
		done
	done
}

tap_main "$@"
