#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# module.sh install|uninstall|path KVER
# module.sh build KVER [OBJECT...]
# module.sh check KVER [OBJECT...]     builds those, and runs sparse on them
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
	# Lint and the tests share one build for each of Debian's kernels. Debugging information
	# would take a quarter of its time; the debug kernel's build has it.
	[[ $1 != @(6.1|6.12|newest) ]] || options+=(W=1 KCFLAGS='-Werror -g0')
	# Every debug kernel has one release, and its headers do not tell kbuild which options have
	# changed. Its directory ends in their hash, and a new flag has everything built again.
	[[ $1 != debug ]] || options+=(KCPPFLAGS="-DDEBUG_CONFIG_${dir##*-}")
}

NIC_MODULES=selftests/support/nic/module
# The kernel's own struct io_rings, which compat.h reads, has an array of flexible structures.
CHECK_OPTIONS=(-s -k C=2 CF='-Wsparse-error -Wno-flexible-array-array')
# Debian's sparse cannot parse the newest kernel's headers, which leaves W=1.
[[ ${2-} != newest ]] || CHECK_OPTIONS+=(C=0)

# link_sources DIR PATH...: kbuild writes beside its sources, so give it links to them.
link_sources()
{
	local path

	mkdir -p "$1"
	# Another build may be at work elsewhere in DIR, so look for dead links only below each PATH.
	for path in "${@:2}"; do
		[[ ! -d $1/${path##*/} ]] || find "$1/${path##*/}" -xtype l -delete
	done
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

# take_turn NAME: waits until no other build of those modules for this kernel is under way.
take_turn()
{
	mkdir -p "${built%/*}"
	exec {lock}>"${built%/*}/$1.lock"
	flock "$lock"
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
	take_turn nic
	link_sources "$1/selftests/support" "$YONDER_ROOT/selftests/support/nic"
	kbuild "$1" $NIC_MODULES "${@:2}"
}

# kbuild_bouncing TOP: only kernel/fabric/ maps memory for DMA. The other objects are copied
# from the plain build in TOP, with kbuild's records of them.
kbuild_bouncing()
{
	local source flags=()

	rm -rf "$1/bouncing"
	mkdir "$1/bouncing"
	cp -a "$1"/{kernel,probes} "$1/bouncing"
	find "$1/bouncing" -name '.*.cmd' -exec sed -i "s|$1/|$1/bouncing/|g" {} +
	while read -r source; do
		flags+=("CFLAGS_${source%.c}.o=-include $YONDER_ROOT/$NIC_MODULES/bouncing.h")
	done < <(cd "$YONDER_ROOT" && find kernel/fabric -name '*.c')
	kbuild_yonder "$1/bouncing" "${flags[@]}" KBUILD_EXTRA_SYMBOLS="$1/$NIC_MODULES/Module.symvers" modules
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
	shift 2
	take_turn yonder
	kbuild_yonder "${built%/*}" "${@:-modules}"
	;;
check)
	shift 2
	take_turn yonder
	kbuild_yonder "${built%/*}" "${CHECK_OPTIONS[@]}" "${@:-modules}"
	;;
nic)
	kbuild_nic "${built%/*}" modules
	;;
check-nic)
	kbuild_nic "${built%/*}" "${CHECK_OPTIONS[@]}" modules
	;;
bouncing)
	take_turn yonder
	kbuild_bouncing "${built%/*}"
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
