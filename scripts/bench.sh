#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# bench.sh [-k KVER] [NAME[:CASES]...]: runs scripts/bench/NAME.sh, or all of them.
# Each is a scenario that prints its figures, and takes CASES, a shell pattern, as
# its argument. Their guests have no memory checks. Ends with one report of them all.

set -euo pipefail
shopt -s nullglob
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=scripts/guest/nics.sh
. "$YONDER_ROOT/scripts/guest/nics.sh"
cd "$YONDER_ROOT"

# With QUICK and no names: a few cases of the main kinds, in under five minutes.
QUICK_CASES=(
	'index:memory-24+100,counts-reads-zipf,link-shared,redis-c-1,redis-a-64,switch-*'
	'ycsb:[be]-zipf-64-24+100' 'growth:memory-loaded,reads-zipf' hosts
	'disk:read-32,swap-8' region:map
)

if [[ ${1-} == -k ]]; then
	KVER=$2
	shift 2
fi
export KVER=${KVER:-6.12} YONDER_BENCH=1

benchmarks=() whole=$(($# == 0))
if ((whole)) && [[ ${QUICK-} ]]; then
	export RECORDS=${RECORDS:-100000}
	set -- "${QUICK_CASES[@]}"
fi
for name; do
	[[ -x scripts/bench/${name%%:*}.sh ]] || die "no benchmark is named '${name%%:*}'"
	benchmarks+=("$name")
done
(($#)) || for file in scripts/bench/*.sh; do
	[[ ! -x $file ]] || benchmarks+=("$(basename "$file" .sh)")
done
((${#benchmarks[@]})) || die "scripts/bench/ has no benchmarks"

make all nic test-tools KVER="$KVER" >&2
status=0 summary=
((!whole)) || rm -f build/bench/report.json build/bench/*.svg
for benchmark in "${benchmarks[@]}"; do
	printf '\n== %s, on Linux %s with NIC=%s ==\n' "$benchmark" "$KVER" "$NIC"
	IFS=: read -r name cases <<<"$benchmark"
	rm -f "build/bench/$name.json"
	"scripts/bench/$name.sh" ${cases:+"$cases"} || status=1
	[[ -e build/bench/$name.json ]] || continue
	summary=$(python3 -B scripts/bench/report.py "build/bench/$name.json") || status=1
done
[[ -z $summary ]] || printf '\n%s\n' "$summary"
exit $status
