#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# ycsb.sh [CASES]: every YCSB workload, key choice, batch and record size, beside Redis.

set -euo pipefail
# shellcheck source=scripts/bench/common.sh
. "$(dirname "$0")/common.sh"

bench_boot 2G
guest_run guest bench_pool 768M
bench_measure "${1-}"
