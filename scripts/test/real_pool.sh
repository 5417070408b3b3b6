#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# real_pool.sh PROGRAM...: for `make test-pool`. Runs guest tests on this host,
# with the module that is loaded and the servers that it lists.

set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../common.sh"

((EUID == 0)) || die "the tests change cache_mb for a while, so they need root"
[[ -e /dev/yonder ]] || die "the module is not loaded; join a pool first"

for program; do
	printf '\n@begin pool/%s\n' "${program##*/}"
	status=0
	"$program" </dev/null 2>&1 || status=$?
	printf '\n@end %d\n' $status
done | "$YONDER_ROOT/scripts/test/tally.sh"
