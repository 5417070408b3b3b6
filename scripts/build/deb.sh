#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# deb.sh [-r] DIRECTORY: builds the Debian packages there, from the release tarball.
# -r, for tests, reuses what `make` has compiled, and so does without Debian's hardening flags.

set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../common.sh"

reuse=()
if [[ $1 == -r ]]; then
	reuse=(-r) && shift
	export DEB_CFLAGS_SET=${CFLAGS:--O2 -g} DEB_CPPFLAGS_SET=${CPPFLAGS-} DEB_LDFLAGS_SET=${LDFLAGS-}
fi
tree=$1/yonder-$(<"$YONDER_ROOT/VERSION")

mkdir -p "$1"
rm -rf "$tree" "$1"/*yonder*.{deb,changes,buildinfo}
"$YONDER_ROOT/scripts/build/dist.sh" "${reuse[@]}" "$1"

unset MAKEFLAGS MAKELEVEL MFLAGS
# The tree is new, so there is nothing to clean.
(cd "$tree" && dpkg-buildpackage --build=binary --no-sign --no-pre-clean --check-builddeps) >"$1/log" 2>&1 || {
	tail -n 30 "$1/log" >&2
	die "the build failed; all of its output is in $1/log"
}
rm -r "$tree"
printf '  DEB     %s\n' "$1"/*.deb
