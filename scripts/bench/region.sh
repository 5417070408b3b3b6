#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# region.sh [CASES]: sequential passes over a region beside perftest, all in one
# guest. docs/benchmarks.md explains QUICK, ROUNDS and CPUS.

set -euo pipefail
# shellcheck source=scripts/guest.sh
. "$(dirname "$0")/../guest.sh"

LIMIT=1800
results=build/bench/region.json

guest_boot --cpus "${CPUS:-2}" --limit $((LIMIT + 120)) guest
guest_run guest "server_start && module_load $(guest_addr guest) && yonder region create bench 64M"
status=0
guest_run -t $LIMIT guest python3 -B scripts/bench/region.py bench --cases "${1:-*}" \
	--output "$SCRATCH/region.json" ${QUICK:+--rounds 1} ${ROUNDS:+--rounds "$ROUNDS"} || status=$?
if [[ -e $SCRATCH/region.json ]]; then
	install -D -m 644 "$SCRATCH/region.json" "$YONDER_ROOT/$results"
	say "Every figure is in $results."
fi
exit $status
