#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# bench.sh [-k KVER] [NAME[:CASES]...]: runs scripts/bench/NAME.sh, or all of them.
# Each is a scenario that prints its figures, and takes CASES, a shell pattern, as
# its argument. Their guests have no memory checks.

set -euo pipefail
shopt -s nullglob
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
cd "$YONDER_ROOT"

if [[ ${1-} == -k ]]; then
	KVER=$2
	shift 2
fi
export KVER=${KVER:-6.12} YONDER_BENCH=1

benchmarks=()
for name; do
	[[ -x scripts/bench/${name%%:*}.sh ]] || die "no benchmark is named '${name%%:*}'"
	benchmarks+=("$name")
done
(($#)) || for file in scripts/bench/*.sh; do
	[[ ! -x $file ]] || benchmarks+=("$(basename "$file" .sh)")
done
((${#benchmarks[@]})) || die "scripts/bench/ has no benchmarks"

make all test-tools KVER="$KVER" >&2
status=0
for benchmark in "${benchmarks[@]}"; do
	printf '\n== %s, on Linux %s ==\n' "$benchmark" "$KVER"
	IFS=: read -r name cases <<<"$benchmark"
	"scripts/bench/$name.sh" ${cases:+"$cases"} || status=1
done
exit $status
