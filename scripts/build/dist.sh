#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# dist.sh                  writes the release tarball: in a clone, the files that git tracks
# dist.sh [-r] DIRECTORY   unpacks it there. -r, for tests, adds new files and what `make`
#                          has compiled

set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../common.sh"

NAME=yonder-$(<"$YONDER_ROOT/VERSION")

pack()
(
	cd "$YONDER_ROOT"
	if [[ -e .git ]]; then
		git ls-files -z --cached "${untracked[@]}"
	else
		find . \( -path ./build -o -name __pycache__ \) -prune -o ! -type d -printf '%P\0' |
			LC_ALL=C sort -z
	fi | tar -c --null -T - --owner 0 --group 0 --numeric-owner --mode u+w,go=rX \
		--transform "s,^,$NAME/,S" "$@"
)

untracked=()
[[ ${1-} != -r ]] || untracked=(--others --exclude-standard)

if (($# == 0)); then
	pack --gzip
	exit
fi

pack | tar -C "${!#}" -x
if [[ $1 == -r ]]; then
	mkdir -p "$2/$NAME/build/obj"
	cp -a "$YONDER_ROOT"/build/{bin,lib} "$2/$NAME/build"
	cp -a "$YONDER_ROOT"/build/obj/{bin,lib} "$2/$NAME/build/obj"
fi
