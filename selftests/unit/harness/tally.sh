#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The test runner counts as a failure everything that is not a plain pass.

. selftests/support/tap.sh

# verdict STATUS LINE...: the runner's last line and status, for a program that printed the lines.
verdict()
{
	local status=0 output

	output=$(printf '%s\n' '@begin program' "${@:2}" "@end $1" | scripts/test/tally.sh) || status=$?
	echo "${output##*$'\n'}: $status"
}

test_pass()
{
	assert_eq "$(verdict 0 1..2 'ok 1 a' noise 'ok 2 b')" '2 passed, 0 failed: 0'
	assert_eq "$(verdict 0 'ok 1 a' 1..1)" '1 passed, 0 failed: 0'
}

test_failure_counts_once()
{
	assert_eq "$(verdict 1 1..2 'ok 1 a' 'not ok 2 b')" '1 passed, 1 failed: 1'
}

test_skip()
{
	assert_eq "$(verdict 0 1..1 'ok 1 a # SKIP no device')" '0 passed, 1 failed: 1'
	assert_eq "$(verdict 0 '1..0 # SKIP no device')" '0 passed, 1 failed: 1'
}

test_missing_or_broken_plan()
{
	assert_eq "$(verdict 0 'ok 1 a')" '1 passed, 1 failed: 1'
	assert_eq "$(verdict 0 1..2 'ok 1 a')" '1 passed, 1 failed: 1'
}

test_crash_after_the_last_case()
{
	assert_eq "$(verdict 139 1..1 'ok 1 a')" '1 passed, 1 failed: 1'
}

test_guest_fails_between_programs()
{
	assert_fails 1 '1 passed, 1 failed' scripts/test/tally.sh \
		<<<$'@begin a\n1..1\nok 1\n@end 0\n@exit 1 guest'
}

test_nothing_ran()
{
	assert_fails 1 '0 passed, 0 failed' scripts/test/tally.sh </dev/null
}

tap_main "$@"
