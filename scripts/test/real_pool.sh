#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# real_pool.sh PROGRAM...: for `make test-pool`. Runs guest tests on this host,
# with the module that is loaded and the servers that it lists.

set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../common.sh"
# shellcheck source=scripts/test/program.sh
. "$YONDER_ROOT/scripts/test/program.sh"

((EUID == 0)) || die "the tests change cache_mb for a while, so they need root"
[[ -e /dev/yonder ]] || die "the module is not loaded; join a pool first"

for program; do
	run_program pool/ "$program" "$program" 2>&1
done | "$YONDER_ROOT/scripts/test/tally.sh"
