#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# drain.sh: a region drained from one server to another and back, beside perftest.

set -euo pipefail
# shellcheck source=scripts/bench/common.sh
. "$(dirname "$0")/common.sh"

bench_boot 1G
guest_run guest pool_start
bench_measure "${1-}"
