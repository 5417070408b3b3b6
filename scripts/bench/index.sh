#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# index.sh [CASES]: the index beside perftest, LMDB and Redis, all in one guest.
# docs/benchmarks.md explains QUICK, RECORDS, ROUNDS and CPUS.

set -euo pipefail
# shellcheck source=scripts/guest.sh
. "$(dirname "$0")/../guest.sh"

LIMIT=7200
results=$YONDER_ROOT/build/bench

start_pool()
{
	server_start 9663 384M --threads 1
	server_start 9664 384M --threads 1
	module_load
}

guest_boot --cpus "${CPUS:-2}" --memory 2G --limit $((LIMIT + 120)) guest
guest_run guest start_pool
status=0
guest_run -t $LIMIT guest python3 -B scripts/bench/index.py --cases "${1:-*}" \
	--output "$SCRATCH/index.json" ${QUICK:+--quick} ${RECORDS:+--records "$RECORDS"} \
	${ROUNDS:+--rounds "$ROUNDS"} || status=$?
[[ ! -e $SCRATCH/index.json ]] || install -D -m 644 "$SCRATCH/index.json" "$results/index.json"
[[ ! -e $SCRATCH/index.json ]] || say "Every figure is in ${results#"$PWD"/}/index.json."
exit $status
