#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# What one user of a host keeps from another: indexes, regions, and above all disks.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/indexes.sh

# Even in root's group.
stranger()
{
	as 1001 0 "$@"
}

# mode_of KIND NAME
mode_of()
{
	yonder "$1" info "$2" | awk '$1 == "mode" { print $2 }'
}

# as UID GID COMMAND...
as()
{
	setpriv --reuid "$1" --regid "$2" --clear-groups "${@:3}"
}

test_only_root_and_its_group_open_the_device()
{
	assert_eq "$DEVICE_MODE" '660 0'
	chmod 660 /dev/yonder
	trap 'chmod 666 /dev/yonder' EXIT
	assert_fails 3 'group' setpriv --reuid 1 --regid 1 --clear-groups \
		"$(command -v yonder)" status
}

test_permissions_are_those_of_files()
{
	as 1001 100 yonder index create private --mode 640
	assert_eq "$(info private '"\(.uid) \(.gid) \(.mode)"')" "1001 100 0640"
	as 1001 100 yonder put private k v
	assert_eq "$(as 1002 100 yonder get private k)" v
	assert_fails 3 "no permission to write" as 1002 100 yonder put private k w
	assert_fails 3 "no permission to read" as 1002 101 yonder get private k
	assert_eq "$(as 1002 101 yonder index info private --json | jq '.leases | length')" 0
	assert_fails 3 owner as 1002 100 yonder chmod 666 private
	assert_fails 3 owner as 1002 100 yonder index drop private
	assert_fails 3 CAP_CHOWN as 1001 100 yonder chown 1002 private
	assert_fails 3 group as 1001 100 yonder chown :101 private
	assert_fails 3 CAP_SYS_ADMIN as 1001 100 yonder server remove "$GUEST_ADDR"
	as 1001 100 yonder chmod 666 private
	as 1002 101 yonder put private k w
	as 1001 100 yonder index drop private
}

test_objects_are_private_unless_given_a_mode()
{
	umask 0
	yonder index create i
	yonder region create r 1M
	assert_eq "$(mode_of index i) $(mode_of region r)" '0600 0600'
	assert_fails 3 'no permission to read' stranger yonder region read r

	umask 022
	yonder chmod +rw r
	yonder index create ours --mode 660
	yonder region create theirs 1M --mode go+r
	assert_eq "$(mode_of region r) $(mode_of index ours) $(mode_of region theirs)" '0644 0660 0644'
	stranger yonder put ours k v
}

test_a_disk_needs_a_private_region()
{
	yonder region create d 1M --mode 640
	assert_fails 3 'mode 0640' yonder disk attach d --read-only
	assert_fails 3 "run 'yonder chmod 600 d'" yonder disk attach d
	yonder chmod 600 d
	yonder disk attach d >/dev/null
	assert_fails 3 'must stay private' yonder chmod o+r d
	assert_fails 3 'must stay private' yonder chown 1001 d
	yonder chmod 400 d
	yonder disk detach d
	yonder chmod o+r d
}

test_a_disk_needs_a_region_of_ones_own()
{
	stranger yonder region create planted 1M
	assert_fails 3 "user 1001 owns the region.*'yonder chown 0 planted'" yonder disk attach planted
	assert_fails 3 "cannot set up 'planted': user 1001 owns" \
		yonder disk setup planted --size 1M --format swap
	assert_eq "$(yonder region read planted | tr -d '\0')" ''
	yonder chown 0 planted
	yonder disk attach planted >/dev/null
	yonder disk detach planted
}

test_a_descriptor_from_before_the_chmod_keeps_the_disk_off()
{
	yonder region create watched 1M --mode 644
	# It stays in the middle of the region until the pipe is read.
	exec 3< <(stranger yonder region read watched)
	head -c 1 <&3 >/dev/null
	yonder chmod 600 watched
	assert_fails 3 'is open .*on this host' yonder disk attach watched
	cat <&3 >/dev/null
	wait $!
	yonder disk attach watched >/dev/null
	# Not even root, so a chmod on another host lets nobody in.
	assert_fails 3 'attached as a disk' yonder region read watched --length 1
	yonder disk detach watched
}

DEVICE_MODE=$(stat -c '%a %u' /dev/yonder)
chmod 666 /dev/yonder
trap 'chmod 660 /dev/yonder' EXIT
tap_main "$@"
