#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# docs/procedures.md, with ports for its hosts. cluster/packaging/boot.sh has the upgrade.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/procedures.sh

# follow HEADING N
follow()
{
	local lines

	lines=$(commands docs/procedures.md "$@")
	lines=${lines//192.0.2.2/$GUEST_ADDR:9664}
	eval "${lines//192.0.2.3/$GUEST_ADDR:9665}" >>log
}

test_a_backup_is_restored_on_a_server_that_replaces_a_dead_one()
{
	cd "$(mktemp -d)"
	seq -w 500 | sed 's/.*/&\tvalue &/' >records
	head -c 1000000 /dev/urandom >bytes
	yonder index create users --on "$GUEST_ADDR:9664"
	yonder load users records >/dev/null
	yonder region create scratch 1000000 --on "$GUEST_ADDR:9664"
	yonder region write scratch <bytes

	follow 'Backing up' 1
	cd backup-2*
	assert_eq "$(stat -c %a users.dump scratch.bytes | xargs)" '600 600'

	server_kill 9664
	server_start 9665 16M
	follow 'Replacing a dead server' 1
	assert_fails 1 'accept-loss' yonder doctor
	follow Restoring 1
	follow 'Replacing a dead server' 2
	yonder scan users | cmp - ../records
	yonder region read scratch | cmp - ../bytes
}

tap_main "$@"
