# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Filling the cache that all checkouts share. Source it.

# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/../common.sh"

# With none, packages come from the release that the host runs.
apt_options=()

# unpack DIR PACKAGE...
unpack()
{
	local dir=$1 debs deb log

	shift
	debs=$(mktemp -d "$dir/debs.XXXXXX")
	log=$(cd "$debs" && apt-get "${apt_options[@]}" -q download "$@" 2>&1) ||
		die "cannot download $*; run 'apt-get update'"$'\n'"$log"
	for deb in "$debs"/*.deb; do
		dpkg-deb -x "$deb" "$dir"
	done
	rm -r "$debs"
}

# cached LOCK NAME MAKER [ARG]: print NAME's directory, once MAKER has filled it.
cached()
{
	local lock=$YONDER_CACHE/$1.lock dir=$YONDER_CACHE/$2

	if [[ ! -e $dir/.done ]]; then
		mkdir -p "$YONDER_CACHE"
		exec 9>"$lock"
		flock -n 9 || { say "  WAIT    for another process to make $dir"; flock 9; }
	fi
	if [[ ! -e $dir/.done ]]; then
		rm -rf "$dir"
		mkdir -p "$dir"
		"$3" "$dir" "${@:4}" >&2
		touch "$dir/.done"
	fi
	echo "$dir"
}
