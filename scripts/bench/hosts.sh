#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# hosts.sh [CASES]: two hosts, each also a server, contend for the keys of one index in
# shared mode. This takes the figures, and hosts.py judges them.

set -euo pipefail
# shellcheck source=scripts/bench/common.sh
. "$(dirname "$0")/common.sh"

records=1000000 rounds=5 seconds=4
[[ -z ${QUICK-} ]] || records=200000 rounds=1 seconds=1
records=${RECORDS:-$records} rounds=${ROUNDS:-$rounds}
ycsb=(yonder bench ycsb --index bench --mode shared --records "$records" --json)

# together NAME OPTION...: leaves each host's result in NAME-HOST.json.
together()
{
	local run=("${ycsb[@]}" --phase run --duration "$seconds" --wait 100 "${@:2}") job

	job=$(guest_spawn a "${run[@]}" --host 1/2)
	guest_run b "${run[@]}" --host 2/2 >"$SCRATCH/$1-b.json"
	guest_wait "$job" >"$SCRATCH/$1-a.json"
}

guest_boot --cpus "${CPUS:-1}" --limit "$BENCH_LIMIT" a b
for host in a b; do
	guest_run "$host" server_start 9663 256M --locks "$YONDER_LOCKS"
done
for host in a b; do
	guest_run "$host" module_load "$(guest_addr a),$(guest_addr b)"
done
guest_run -t "$BENCH_LIMIT" a "${ycsb[@]}" --phase load --load sorted >/dev/null

# A batch of workload A has 32 gets and 32 puts, on average.
for ((round = 0; round < rounds; round++)); do
	together "gets-$round" --seed "$round" --batch 32 --workload c --warmup $((records / 100))
	together "puts-$round" --seed "$round" --batch 32 --workload a --read-ratio 0
	together "both-$round" --seed "$round" --batch 64 --workload a
done
mkdir -p "$YONDER_ROOT/build/bench"
python3 -B "$YONDER_ROOT/scripts/bench/hosts.py" --cases "${1:-*}" --rounds "$rounds" \
	--records "$records" --output "$YONDER_ROOT/build/bench/hosts.json" \
	--kernel "$(guest_run a uname -r)" --cpus "${CPUS:-1}" "$SCRATCH"
