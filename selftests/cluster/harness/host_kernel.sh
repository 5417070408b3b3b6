#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# A guest whose host has the same kernel installed, and so a directory of modules in its way.

. scripts/guest/guests.sh
. selftests/support/tap.sh

# The first process reads its settings once it has the host's files in /new, and
# before it sees to the modules. So they can add what installing would have added.
eval "plain_$(declare -f guest_settings)"
guest_settings()
{
	plain_guest_settings "$@"
	cat <<-'END'
		if [ -d /new/usr ]; then
			mkdir -p "/new/usr/lib/modules/$(uname -r)/kernel"
			: >/new/run/installed
		fi
	END
}

test_boots_and_loads_its_own_modules()
{
	guest_run host 'test -e /run/installed; modprobe dummy; test -d /sys/module/dummy'
}

guest_boot host
tap_main "$@"
