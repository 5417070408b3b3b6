# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
#
# TAP for shell tests. Define functions named test_*, and end with
# `tap_main "$@"`. Each runs in a subshell, and fails at its first failing command.

fail()
{
	echo "# $*" >&2
	exit 1
}

# The innermost line outside this file.
tap_where()
{
	local i=1

	while [[ ${BASH_SOURCE[i]} == "${BASH_SOURCE[0]}" && -n ${BASH_SOURCE[i + 1]-} ]]; do
		i=$((i + 1))
	done
	echo "${BASH_SOURCE[i]##*/}:${BASH_LINENO[i - 1]}"
}

# assert_eq ACTUAL EXPECTED
assert_eq()
{
	[[ $1 == "$2" ]] || fail "$(tap_where): got ${1@Q}, expected ${2@Q}"
}

# assert_match ACTUAL REGEX
assert_match()
{
	[[ $1 =~ $2 ]] || fail "$(tap_where): ${1@Q} does not match /$2/"
}

# assert_le SMALLER LARGER, both integers
assert_le()
{
	[ "$1" -le "$2" ] || fail "$(tap_where): '$1' is not at most '$2'"
}

# assert_fails STATUS REGEX COMMAND...: it exits with STATUS, and says something that matches.
assert_fails()
{
	local output status=0

	output=$("${@:3}" 2>&1) || status=$?
	[[ $status == "$1" && $output =~ $2 ]] ||
		fail "$(tap_where): ${*:3}: got status $status and ${output@Q}, expected $1 and /$2/"
}

# The test_* functions, in the order of their definitions.
tap_cases()
(
	shopt -s extdebug
	for name in $(compgen -A function test_); do
		declare -F "$name"
	done | sort -k2,2n | sed 's/^test_//; s/ .*//'
)

tap_run_case()
(
	set -eE
	shopt -s inherit_errexit
	trap 'echo "# ${BASH_SOURCE[0]##*/}:$LINENO: status $?: $BASH_COMMAND" >&2' ERR
	"test_$1"
)

# tap_main [CASE...]: runs those cases, or all, and exits.
tap_main()
{
	local cases=("$@") name number=0 status result=0

	(($#)) || mapfile -t cases < <(tap_cases)
	echo "1..${#cases[@]}"
	# Testing a case's status with `if` or `||` would turn `set -e` off inside it.
	set +e
	for name in "${cases[@]}"; do
		tap_run_case "$name"
		status=$?
		((status == 0)) || { printf 'not '; result=1; }
		echo "ok $((++number)) $name"
	done
	exit $result
}
