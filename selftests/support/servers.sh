# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# What the module says of its servers, for tests that take them away. These run in a guest.

# server_is ADDRESS:PORT STATE
server_is()
{
	[[ $(<"/sys/kernel/yonder/servers/$1/state") == "$2" ]]
}

# kill_server ADDRESS:PORT: kills a server of this guest, and waits until the module has noticed.
kill_server()
{
	server_kill "${1##*:}"
	wait_until 20 server_is "$1" down
}

# Waits until every server is up.
all_up()
{
	yonder status --wait $((30 * YONDER_SLOWDOWN)) >/dev/null
}

# Prints the addresses of the pool's members, in order, on one line.
members()
{
	yonder server list --json | jq -r 'map(.address) | sort | join(" ")'
}

# status_has REGEX: for wait_until. `yonder status` itself fails while a server is not up.
status_has()
{
	[[ $(yonder status 2>&1) =~ $1 ]]
}

# kernel_has_logged TEXT
kernel_has_logged()
{
	[[ $(dmesg) == *"$1"* ]]
}

# with_io_timeout SECONDS COMMAND...
with_io_timeout()
{
	local parameter=/sys/module/yonder/parameters/io_timeout before status=0

	before=$(<$parameter)
	echo "$1" >$parameter
	"${@:2}" || status=$?
	echo "$before" >$parameter
	return $status
}

# impatiently COMMAND...: for one that is going to time out.
impatiently()
{
	with_io_timeout 1 "$@"
}
