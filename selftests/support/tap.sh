# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
#
# TAP for shell tests. Define functions named test_*, and end with `tap_main "$@"`.
# Each runs in a subshell, and fails at its first failing command.
#
# Bash drops the status of a $(...) or <(...) that is an argument. So every command that
# fails outside a condition, in any subshell, also adds a line to the file $TAP_FAILURES,
# and a case that leaves such a file has failed. scripts/test/shell_forms.py keeps out
# the forms that this cannot see.

# tap_strict FILE: from now on, this shell and its subshells note their failures in FILE.
tap_strict()
{
	TAP_FAILURES=$1
	set -Eeuo pipefail
	shopt -s inherit_errexit
	trap 'tap_on_error $? "${BASH_SOURCE[0]-}:$LINENO" "$BASH_COMMAND"' ERR
}

# tap_on_error STATUS WHERE COMMAND. Status 141 is a writer whose reader has had enough.
tap_on_error()
{
	(($1 == 141)) || tap_note "$2: status $1: $3"
	# Outside the cases, the script is about to end.
	((BASHPID != $$)) || tap_report || true
}

tap_note()
{
	echo "# $*" >>"$TAP_FAILURES"
}

# Bash calls this even in a condition, where a missing command would count as a "no".
command_not_found_handle()
{
	tap_note "$(tap_where): no such command: $1"
	return 127
}

fail()
{
	echo "# $(tap_where): $*" >&2
	tap_note "an assertion has failed"
	exit 1
}

# The innermost line outside this file.
tap_where()
{
	local i=1

	while [[ ${BASH_SOURCE[i]-} == "${BASH_SOURCE[0]}" && -n ${BASH_SOURCE[i + 1]-} ]]; do
		i=$((i + 1))
	done
	echo "${BASH_SOURCE[i]-}:${BASH_LINENO[i - 1]}"
}

# assert_eq ACTUAL EXPECTED
assert_eq()
{
	[[ $1 == "$2" ]] || fail "got ${1@Q}, expected ${2@Q}"
}

# assert_ne ACTUAL UNWANTED
assert_ne()
{
	[[ $1 != "$2" ]] || fail "got ${1@Q}, expected anything else"
}

# assert_match ACTUAL REGEX
assert_match()
{
	[[ $1 =~ $2 ]] || fail "${1@Q} does not match /$2/"
}

# assert_no_match ACTUAL REGEX. A regular expression that is not valid fails too.
assert_no_match()
{
	local status=0

	# shellcheck disable=SC2319 # the condition's status is what is wanted
	[[ $1 =~ $2 ]] || status=$?
	((status == 1)) || fail "${1@Q} matches /$2/"
}

# assert_le SMALLER LARGER, both integers
assert_le()
{
	[ "$1" -le "$2" ] || fail "'$1' is not at most '$2'"
}

# assert_fails STATUS REGEX COMMAND...: it exits with STATUS, and says something that matches.
assert_fails()
{
	local output status=0

	output=$("${@:3}" 2>&1) || status=$?
	[[ $status == "$1" && $output =~ $2 ]] ||
		fail "${*:3}: got status $status and ${output@Q}, expected $1 and /$2/"
}

# matching ARG...: grep, for which finding nothing is no failure. An error still is.
matching()
{
	grep "$@" || (($? == 1))
}

# wait_all PID...: waits for each, and fails if any did. `wait` gives only the last status.
wait_all()
{
	local pid

	for pid; do
		wait "$pid" || return
	done
}

# The test_* functions, in the order of their definitions.
tap_cases()
(
	shopt -s extdebug
	for name in $(compgen -A function test_); do
		declare -F "$name"
	done | sort -k2,2n | sed 's/^test_//; s/ .*//'
)

# Prints and forgets the failures that have been noted. Fails if there were any.
tap_report()
{
	[[ -e $TAP_FAILURES ]] || return 0
	uniq "$TAP_FAILURES" >&2
	rm "$TAP_FAILURES"
	return 1
}

# tap_main [CASE...]: runs those cases, or all, and exits.
tap_main()
{
	local cases=("$@") name number=0 status result=0

	(($#)) || mapfile -t cases < <(tap_cases)
	echo "1..${#cases[@]}"
	tap_report || exit
	# Testing a case's status with `if` or `||` would turn `set -e` off inside it.
	set +e
	trap - ERR
	for name in "${cases[@]}"; do
		(
			tap_strict "$TAP_FAILURES"
			"test_$name"
		)
		status=$?
		tap_report || status=1
		((status == 0)) || { printf 'not '; result=1; }
		echo "ok $((++number)) $name"
	done
	exit $result
}

tap_strict "${TMPDIR:-/tmp}/tap-failures.$$.$SRANDOM"
