#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# module.sh build|install|uninstall|path KVER
# module.sh check KVER [OBJECT...]     with sparse and W=1, in build/lint/
# module.sh nic KVER                   the tests' modules: selftests/support/nic/module/
# module.sh check-nic KVER             those, as `check` does
# module.sh bouncing KVER              yonder.ko on their bounce.ko, in bouncing/
#
# KVER is 6.1, 6.12, newest or debug for a guest kernel, the release of a kernel whose
# headers are installed (or in $KDIR), or empty for the running one.

set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../common.sh"

# Sets release, headers and options.
find_kernel()
{
	local dir

	case $1 in
	6.1 | 6.12 | newest | debug)
		dir=$("$YONDER_ROOT/scripts/guest/kernel.sh" "$1")
		;;
	*)
		release=${1:-$(uname -r)}
		headers=${KDIR:-/lib/modules/$release/build}
		options=()
		[[ ! -d $headers ]] || return 0
		dir=$(grep -slxF "$release" "$YONDER_CACHE"/linux-*/release | head -n 1) || return 0
		dir=${dir%/*}
		;;
	esac
	release=$(<"$dir/release")
	headers=$dir/build
	# BTF would need pahole, and guests have no use for it.
	options=(CONFIG_DEBUG_INFO_BTF_MODULES= CONFIG_PAHOLE_VERSION=0 PAHOLE_VERSION=0)
}

NIC_MODULES=selftests/support/nic/module
# The kernel's own struct io_rings, which compat.h reads, has an array of flexible structures.
CHECK_OPTIONS=(-s -k W=1 C=1 KCFLAGS=-Werror CF='-Wsparse-error -Wno-flexible-array-array')
# Debian's sparse cannot parse the newest kernel's headers, which leaves W=1.
[[ ${2-} != newest ]] || CHECK_OPTIONS+=(C=0)

# link_sources DIR PATH...: kbuild writes beside its sources, so give it links to them.
link_sources()
{
	mkdir -p "$1"
	find "$1" -xtype l -delete
	cp -rsf "${@:2}" "$1"
}

# kbuild TOP SUBDIRECTORY ARG...
kbuild()
{
	local top=$1 dir=$1${2:+/$2}

	shift 2
	[[ -d $headers ]] || die "Linux $release has no headers in $headers." \
		"Install them (linux-headers-$release), or name a guest's kernel:" \
		"KVER=6.1, 6.12, newest or debug"
	[[ ${MAKEFLAGS-} == *-j* ]] || options+=(-j"$(nproc)")
	# Have messages name the sources, not the links.
	make --no-print-directory -C "$headers" M="$dir" "${options[@]}" "$@" 2>&1 |
		sed -u "s|$top/||g"
}

# kbuild_yonder TOP ARG...
kbuild_yonder()
{
	link_sources "$1" "$YONDER_ROOT"/{Kbuild,VERSION,kernel,uapi}
	kbuild "$1" '' "${@:2}"
}

# kbuild_nic TOP ARG...
kbuild_nic()
{
	link_sources "$1/selftests/support" "$YONDER_ROOT/selftests/support/nic"
	kbuild "$1" $NIC_MODULES "${@:2}"
}

refresh_modules()
{
	[[ -n ${DESTDIR-} ]] || depmod "$release"
}

find_kernel "${2-}"
built=$YONDER_ROOT/build/kernel/$release/yonder.ko
installed=${DESTDIR-}/lib/modules/$release/updates/yonder.ko

case ${1-} in
build)
	kbuild_yonder "${built%/*}" modules
	;;
check)
	shift 2
	kbuild_yonder "$YONDER_ROOT/build/lint/$release" "${CHECK_OPTIONS[@]}" "${@:-modules}"
	;;
nic)
	kbuild_nic "${built%/*}" modules
	;;
check-nic)
	kbuild_nic "$YONDER_ROOT/build/lint/$release" "${CHECK_OPTIONS[@]}" modules
	;;
bouncing)
	kbuild_yonder "${built%/*}/bouncing" KCFLAGS="-include $YONDER_ROOT/$NIC_MODULES/bouncing.h" \
		KBUILD_EXTRA_SYMBOLS="${built%/*}/$NIC_MODULES/Module.symvers" modules
	;;
path)
	echo "$built"
	;;
install)
	printf '  %-7s %s\n' INSTALL "$installed"
	install -D -m 644 "$built" "$installed"
	refresh_modules
	;;
uninstall)
	if [[ -e $installed ]]; then
		rm "$installed"
		refresh_modules
	fi
	;;
*)
	die "usage: module.sh build|check|install|uninstall|path|nic|check-nic|bouncing KVER"
	;;
esac
