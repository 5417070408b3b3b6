#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# region.sh [CASES]: sequential passes over a region beside perftest, all in one guest.

set -euo pipefail
# shellcheck source=scripts/bench/common.sh
. "$(dirname "$0")/common.sh"

bench_boot 1G
guest_run guest "server_start && module_load $(guest_addr guest) && yonder region create bench 64M"
bench_measure "${1-}" bench
