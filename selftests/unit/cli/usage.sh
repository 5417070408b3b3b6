#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# What the command line does before it needs the module: help, wrong usage, key files.

. selftests/support/tap.sh

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

test_version()
{
	assert_eq "$(yonder --version)" "yonder $(<VERSION)"
}

test_every_command_has_help_and_an_example()
{
	local commands command

	mapfile -t commands < <(yonder --help | sed -n 's/^  \(.\{16\}\) .*/\1/p' | sed 's/ *$//')
	assert_le 23 ${#commands[@]}
	for command in "${commands[@]}"; do
		# shellcheck disable=SC2086 # one word or two
		assert_match "$(yonder $command --help)" "^usage: yonder $command.*Example:.  yonder $command"
	done
	assert_eq "$(yonder help index drop)" "$(yonder index drop -h)"
	assert_match "$(yonder index --help)" 'index release'
}

test_slips_get_a_suggestion()
{
	assert_fails 2 "did you mean 'yonder status'" yonder stauts
	assert_fails 2 "did you mean 'yonder del'" yonder delete t k
	assert_fails 2 "did you mean 'yonder index'" yonder indx
	assert_fails 2 "did you mean 'yonder index create'" yonder index craete t
	assert_fails 2 "did you mean 'yonder bench ycsb'" yonder ycsb
	assert_fails 2 "did you mean --limit" yonder scan t --limt 1
	assert_fails 2 "no command 'x\\\\x1by'; 'yonder --help'" yonder $'x\ey'
}

test_wrong_usage()
{
	assert_fails 2 '^usage:' yonder
	assert_fails 2 '^usage: yonder index' yonder index
	assert_fails 2 'KEY is missing' yonder get t
	assert_fails 2 'VALUE is missing' yonder put t k
	assert_fails 2 "'words' is one word too many" yonder put t k two words
	assert_fails 2 'VALUE is missing' yonder put t -h
	assert_fails 2 'not both' yonder del t k --keys -
	assert_fails 2 '--limit needs N' yonder scan t --limit
	assert_fails 2 "whole number.*'-1'" yonder scan t --limit -1
	assert_fails 2 'whole number' yonder scan t --limit 99999999999G
	assert_fails 2 'takes no value' yonder scan t --reverse=no
	assert_fails 2 'no option --rev; did you mean --reverse' yonder scan t --rev
	assert_fails 2 "'-5' is one word too many" yonder scan --prefix -- t --limit=1 -5
	assert_fails 2 "'--help' is one word too many" yonder scan --reverse -- t --help
	assert_fails 2 'contradict' yonder load t --header --no-header
	assert_fails 2 'key-column takes a number' yonder load t --no-header --key-column id
	assert_fails 2 'one of tsv\|csv\|mdb' yonder load t --format xml
	assert_fails 2 'hex digits' yonder get t 0g --hex
	assert_fails 2 'octal up to 777' yonder chmod 1777 t
	assert_fails 2 'octal up to 777' yonder chmod g+w, t
	assert_fails 2 'from 1 to 4096' yonder bench ycsb --batch 4097
	assert_fails 2 'from 1 to 512' yonder bench ycsb --key-size 513
	assert_fails 2 'only 256 records' yonder bench ycsb --key-size 1 --records 257
	assert_fails 2 'need an --index' yonder bench ycsb --phase run
	assert_fails 2 'I/N' yonder bench ycsb --index t --host 3/2
}

test_output_that_cannot_be_written()
{
	assert_fails 3 'cannot write the output' bash -c 'yonder --help >/dev/full'
}

test_key_new()
{
	local key

	yonder key new "$scratch/one"
	yonder key new "$scratch/two"
	key=$(<"$scratch/one")
	assert_match "$key" '^[0-9a-f]{64}$'
	assert_eq "$(stat -c %a "$scratch/one")" 600
	[[ $key != "$(<"$scratch/two")" ]]
	assert_fails 3 'exists' yonder key new "$scratch/one"
	assert_eq "$(<"$scratch/one")" "$key"
}

test_bench_merge()
{
	local report='{"workload": "%s", "ops": %d, "elapsed_ns": %d, "threads": 2,
		"counters": {"verbs": 300}, "histogram_ns": {"%d": %d}}'

	# shellcheck disable=SC2059 # the format is above
	{
		printf "$report" c 100 1000000000 10 100 >"$scratch/1"
		printf "$report" c 300 2000000000 20 300 >"$scratch/2"
		printf "$report" a 300 2000000000 20 300 >"$scratch/3"
	}
	assert_eq "$(yonder bench merge "$scratch"/[12] --json |
		jq -c '[.ops_per_sec, .p50_us, .verbs_per_op, .threads | . + 0]')" '[200,0.02,1.5,4]'
	assert_fails 3 'differs from the first in its workload' yonder bench merge "$scratch"/[13]
	assert_fails 3 'is not from' yonder bench merge VERSION
}

tap_main "$@"
