# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Paths and small helpers that every script shares. Source it.

YONDER_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
YONDER_CACHE=${YONDER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/yonder}
export YONDER_ROOT YONDER_CACHE

# Debian leaves depmod, modprobe and ip out of an ordinary user's path.
PATH=$PATH:/usr/sbin:/sbin

say()
{
	printf '%s\n' "$*" >&2
}

die()
{
	say "${0##*/}: $*"
	exit 1
}

# wait_until SECONDS COMMAND...: poll until COMMAND succeeds, or fail.
wait_until()
{
	local deadline=$((SECONDS + $1 * ${YONDER_SLOWDOWN:-1}))

	shift
	until "$@"; do
		((SECONDS <= deadline)) || return 1
		sleep 0.05
	done
}
