#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# fuzz.sh SECONDS FUZZER...: for `make fuzz`. Runs $FUZZ_JOBS at a time, or one
# for each CPU. Beside each fuzzer it keeps a log, the inputs that it has grown,
# from which the next run goes on, and any input that failed.

set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../common.sh"
cd "$YONDER_ROOT"

run_fuzzer()
{
	local seconds=$1 fuzzer=$2 name=${2##*/}

	mkdir -p "$fuzzer.corpus"
	if "$fuzzer" -max_total_time="$seconds" -timeout=60 -max_len=1024 -len_control=0 \
		-print_final_stats=1 -artifact_prefix="$fuzzer." \
		"$fuzzer.corpus" "selftests/fuzz/corpus/$name" &>"$fuzzer.log"; then
		echo "$name: $(sed -n 's/^stat::number_of_executed_units: *//p' "$fuzzer.log") inputs passed"
	else
		echo "$name: FAILED; see $fuzzer.log"
		grep -E '^SUMMARY|Test unit written' "$fuzzer.log"
		return 1
	fi
}

export -f run_fuzzer
printf '%s\n' "${@:2}" | xargs -n 1 -P "${FUZZ_JOBS:-$(nproc)}" bash -c 'run_fuzzer "$@"' - "$1"
