#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# index.sh [CASES]: the index beside perftest, LMDB and Redis, all in one guest.

set -euo pipefail
# shellcheck source=scripts/bench/common.sh
. "$(dirname "$0")/common.sh"

bench_boot 2G
guest_run guest bench_pool 768M
bench_measure "${1-}"
