#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# growth.sh [CASES]: what an operation costs, on an index and on one ten times its size.

set -euo pipefail
# shellcheck source=scripts/bench/common.sh
. "$(dirname "$0")/common.sh"

bench_boot 2G
guest_run guest bench_pool 1G
bench_measure "${1-}"
