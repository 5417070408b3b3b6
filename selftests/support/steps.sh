# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# For tests that drive regions with selftests/support/tools/region_steps.

# steps GUEST NAME STEP...: all of them must work.
steps()
{
	assert_eq "$(guest_run "$1" region_steps "${@:2}" 2>&1)" ""
}

# ends_with JOB LINE...
ends_with()
{
	assert_eq "$(guest_wait "$1")" "$(printf '%s\n' "${@:2}")"
}

marked()
{
	wait_until 60 test -e "$SCRATCH/$1"
}
