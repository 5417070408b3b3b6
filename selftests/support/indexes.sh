# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Indexes that span a pool of two servers. These run in a guest.

# info INDEX FILTER
info()
{
	yonder index info "$1" --json | jq -r "$2"
}

# Enough to need both servers.
fill()
{
	seq 1500 | sed "s/\$/\t$(printf %0900d 0)/" | yonder load "$1" >/dev/null
}

pool_is_empty()
{
	[[ $(yonder server list --json | jq 'map(.used_bytes) | add') == 0 ]]
}
