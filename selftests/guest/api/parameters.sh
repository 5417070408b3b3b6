#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The module's parameters.

. scripts/guest/pool.sh
. selftests/support/tap.sh

PARAMETERS=/sys/module/yonder/parameters

test_parameters_refuse_nonsense()
{
	assert_fails 1 Invalid tee "$PARAMETERS/io_timeout" <<<0
	assert_fails 1 Invalid tee "$PARAMETERS/cache_mb" <<<4000000000
	assert_fails 1 Invalid tee "$PARAMETERS/handover" <<<maybe
	assert_eq "$(cat "$PARAMETERS"/{io_timeout,cache_mb,handover} | xargs)" "30 64 Y"
}

tap_main "$@"
