#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# suite.sh COMMAND...: for scripts/test/run.sh. Runs the guest tests in one boot of
# $KVER, each on a new pool, and reports in the form that scripts/test/tally.sh reads.

set -uo pipefail
# shellcheck source=scripts/guest/guests.sh
. "$(dirname "$0")/../guest/guests.sh"
# shellcheck source=scripts/test/program.sh
. "$YONDER_ROOT/scripts/test/program.sh"

LIMIT=300

# In the guest. start_afresh PROGRAM: the test before may have left another NIC.
start_afresh()
{
	[[ $(nic_name) == "$NIC" ]] || nic_replace "$NIC"
	[[ $1 == *.sh && $(<"$1") == *$'\n# pool: its own\n'* ]] || pool_start
}

run_test()
{
	local status=0

	guest_run solo start_afresh "${1%% *}" &&
		guest_run -t $LIMIT solo "$1 2>&1" || status=$?
	if guest_is_up solo && ! guest_run solo pool_stop; then
		guest_fail "the pool did not stop cleanly"
		guest_check solo
		guest_kill solo
		return 1
	fi
	guest_check solo || { guest_kill solo; return 1; }
	return $status
}

for command; do
	guest_is_up solo || guest_boot --cpus 2 --limit $((LIMIT * ($# + 1))) solo
	run_program "$KVER/" "$command" run_test "$command"
done
