# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Frames one test program's output for scripts/test/tally.sh. Source it.

# run_program PREFIX 'PROGRAM [CASE...]' COMMAND...: COMMAND runs that program.
run_program()
{
	local name=${2%% *} start=$SECONDS status=0

	name=$1${name#*selftests/}
	name=${name%.sh}
	printf '\n@begin %s\n' "$name"
	"${@:3}" </dev/null || status=$?
	printf '\n@end %d\n# %s took %d s\n' $status "$name" $((SECONDS - start))
}
