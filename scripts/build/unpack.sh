#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# unpack.sh PACKAGE...: prints a directory of the cache with those Debian packages
# unpacked in it. For the programs of packages that would add to the boot if installed.

set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=scripts/build/cache.sh
. "$(dirname "$0")/cache.sh"

# Debian 13's packages have in /usr/sbin what Debian 12's have in /sbin.
unpack_programs()
{
	unpack "$@"
	[[ -e $1/sbin ]] || ln -s usr/sbin "$1/sbin"
}

cached "$1" "$1" unpack_programs "$@"
