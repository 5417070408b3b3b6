#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# load_store.sh: passes over a mapping of a region whose server's shared memory is attached.

set -euo pipefail
# shellcheck source=scripts/bench/common.sh
. "$(dirname "$0")/common.sh"

bench_boot 1G
server=$(guest_addr guest)
guest_run guest "server_start 9663 64M --store shm:bench && module_load $server &&
	yonder server attach $server /dev/shm/bench && yonder region create bench 64M"
bench_measure "${1-}" bench
