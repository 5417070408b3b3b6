#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# A shell test's case fails if any command in it does, wherever bash would drop the status.
# shellcheck disable=SC2016 # the inner shells expand these

. selftests/support/tap.sh

# run_case BODY [SETUP]: a test of two cases, of which the second does nothing wrong.
run_case()
{
	bash -c ". selftests/support/tap.sh; ${2-:}
		test_first() { $1; true; }
		test_second() { true; }
		tap_main"
}

# caught BODY [REGEX]
caught()
{
	assert_fails 1 "${2-}.*"$'\nnot ok 1 first\nok 2 second$' run_case "$1"
}

passes()
{
	assert_eq "$(run_case "$1" 2>&1)" $'1..2\nok 1 first\nok 2 second'
}

test_a_command()
{
	caught false 'status 1: false'
	caught 'echo "$unset"' 'unbound variable'
}

test_a_command_substitution()
{
	caught 'assert_eq "$(false)" ""' 'status 1: false'
	caught 'assert_eq "$(/bin/false 2>/dev/null)$(true)" ""' 'status 1: /bin/false'
	caught 'assert_eq "$(echo "$(false)")" ""'
	caught 'assert_eq "$(false; true)" ""'
	caught 'local x=$(false)'
	caught 'for x in $(false); do :; done'
	caught '[[ $(false) == "" ]]'
	caught 'echo $((1 $(false)))'
}

test_the_first_command_of_a_pipeline()
{
	caught 'false | cat'
	caught 'assert_eq "$(false | cat)" ""'
}

test_a_process_substitution()
{
	caught 'cmp <(false) /dev/null'
	caught 'while read -r _; do :; done < <(false)'
}

test_a_missing_command_in_a_condition()
{
	caught 'if no_such_command; then :; fi' 'no such command: no_such_command'
	caught 'assert_fails 127 "" no_such_command'
}

test_an_assertion_whose_status_is_dropped()
{
	caught '(assert_eq a b) || true' "got 'a', expected 'b'"
	caught 'assert_eq a b & wait'
}

test_a_failure_before_the_cases()
{
	assert_fails 1 'status 1: false$' run_case : 'echo "$(false)"'
}

test_each_assertion_can_fail()
{
	caught 'assert_ne a a'
	caught 'assert_match abc ^b'
	caught 'assert_no_match abc b'
	caught 'assert_no_match abc "("'
	caught 'assert_le 2 1'
	caught 'assert_le "" 1'
	caught 'assert_fails 1 "" true'
	caught 'assert_fails 1 word false'
	caught 'assert_eq "$(matching word /no/such/file)" ""'
	caught 'false & first=$!; true & wait_all $first $!'
}

test_a_failure_that_is_expected_is_none()
{
	passes 'x=$(false) || true'
	passes 'if [[ $(false) ]]; then false; fi'
	passes 'assert_fails 1 "" false'
	passes 'assert_eq "$(matching -c word /dev/null)" 0'
	passes 'assert_eq "$(yes | head -n 1)" y'
}

# refused LINE ADVICE
refused()
{
	assert_fails 1 "$2" scripts/test/shell_forms.py /dev/stdin <<<"$1"
}

test_lint_refuses_what_the_harness_cannot_see()
{
	refused $'\tfirst && second' 'a line of its own'
	refused 'assert_eq "$(first && second)" ""' 'a line of its own'
	refused "guest_run a 'first && second; third'" 'a line of its own'
	refused $'\t! grep -q word file' assert_fails
	refused $'\t! command || fail "it worked"' assert_fails
	refused '[[ $(command) != *word* ]]' assert_no_match
	refused '[[ -z $(command) ]] || fail' assert_no_match
	refused 'assert_eq "$(grep word file || true)" ""' matching
	refused 'wait "$first" "$second"' wait_all
	refused 'wait "${jobs[@]}"' wait_all
	scripts/test/shell_forms.py /dev/stdin <<-'END'
		[[ -e a && ! -e b ]]
		if first && second; then :; fi
		((a && b)) || fail
		# first && second
	END
}

tap_main "$@"
