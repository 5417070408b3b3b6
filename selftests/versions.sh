#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: 6.12
# A pool in the middle of an upgrade. selftests/server/sessions.c has the later client.

set -euo pipefail
# shellcheck source=scripts/guest/pool.sh
. "$(dirname "$0")/../scripts/guest/pool.sh"
# shellcheck source=selftests/lib/tap.sh
. "$YONDER_ROOT/selftests/lib/tap.sh"

test_a_later_server_joins()
{
	PATH=$YONDER_ROOT/build/selftests/later:$PATH server_start 9665 16M
	yonder server add "$GUEST_ADDR:9665"
	yonder status --wait 30 >/dev/null
	grep -q 'offered the features 0xffff' "$(server_log 9665)"

	yonder index create t --on "$GUEST_ADDR:9665"
	yonder put t k v
	assert_eq "$(yonder get t k)" v
}

tap_main "$@"
