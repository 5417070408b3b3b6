# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# What the benchmarks that need guests share. docs/benchmarks.md explains the variables.

# shellcheck source=scripts/guest/guests.sh
. "${BASH_SOURCE[0]%/*}/../guest/guests.sh"

BENCH=$(basename "$0" .sh)
BENCH_LIMIT=14400
export YONDER_LOCKS=${LOCKS:-auto}

# bench_boot MEMORY: the one guest, which has the client, the servers and the peers.
bench_boot()
{
	guest_boot --cpus "${CPUS:-2}" --limit $((BENCH_LIMIT + 120)) --memory "$1" guest
}

# bench_pool SIZE: in the guest, the module and one server with one thread, as each peer has.
bench_pool()
{
	mount -o remount,size=100% /dev/shm
	server_start 9663 "$1" --threads 1 --locks "$YONDER_LOCKS"
	module_load "$GUEST_ADDR"
}

# bench_measure CASES [ARG...]: runs the Python file of this benchmark's name in the guest.
bench_measure()
{
	local status=0

	guest_run -t "$BENCH_LIMIT" guest python3 -B "scripts/bench/$BENCH.py" --cases "${1:-*}" \
		--output "$SCRATCH/$BENCH.json" ${QUICK:+--quick} ${ROUNDS:+--rounds "$ROUNDS"} \
		${RECORDS:+--records "$RECORDS"} "${@:2}" || status=$?
	[[ ! -e $SCRATCH/$BENCH.json ]] ||
		install -D -m 644 "$SCRATCH/$BENCH.json" "$YONDER_ROOT/build/bench/$BENCH.json"
	return $status
}
