#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# A pool in the middle of an upgrade. selftests/unit/server/session/sessions.c has the later client.

. scripts/guest/pool.sh
. selftests/support/tap.sh

test_a_later_server_joins()
{
	PATH=$YONDER_ROOT/build/selftests/support/server/later:$PATH server_start 9665 16M
	yonder server add "$GUEST_ADDR:9665"
	yonder status --wait 30 >/dev/null
	grep -q 'offered the features 0xffff' "$(server_log 9665)"

	yonder index create t --on "$GUEST_ADDR:9665"
	yonder put t k v
	assert_eq "$(yonder get t k)" v
}

tap_main "$@"
