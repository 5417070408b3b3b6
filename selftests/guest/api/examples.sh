#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The example programs print what they should.

. selftests/support/tap.sh

test_programming_page()
{
	local output

	output=$(build/examples/born)
	assert_match "$output" grace
	# shellcheck disable=SC2016 # these are Markdown's backquotes
	assert_eq "$output" "$(sed -n '/^```text$/,/^```$/{/^```/!p}' docs/programming.md)"
}

test_secondary_index()
{
	local index=selftest-$$-$RANDOM output entries

	yonder index create "$index"
	output=$(build/examples/secondary_index "$index")
	entries=$(yonder scan "$index" --prefix a --count)
	yonder index drop "$index"
	assert_eq "$output" $'30 Alan\n36 Ada'
	assert_eq "$entries" 4
}

tap_main "$@"
