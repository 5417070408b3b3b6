#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Keeps the guests' kernels in a cache that all checkouts share, and prints the
# directory of the one asked for, making it first if need be. Nothing is
# installed on the host. Remove the cache to move on to Debian's newest kernels.
#
#   kernel.sh 6.1|6.12|debug   release, vmlinux, build/ (headers), lib/modules/
#   kernel.sh tools            checkpatch.pl and the kselftest headers

set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=scripts/cache.sh
. "$(dirname "$0")/cache.sh"

DEBUG_CONFIG=$YONDER_ROOT/scripts/debug.config
SOURCE=linux-source-6.12

# depends PACKAGE PATTERN: those of its dependencies that match.
depends()
{
	LC_ALL=C apt-cache depends "$1" | awk '$1 == "Depends:" { print $2 }' |
		grep -E "$2" || die "apt does not know $1; run 'apt-get update'"
}

# Unpacking the kernel here saves each emulated boot from doing it.
decompress_image()
{
	local image=$1 sectors offset length

	# The x86 boot protocol's setup_sects, payload_offset and payload_length.
	sectors=$(od -An -tu1 -j $((0x1f1)) -N1 "$image")
	read -r offset length < <(od -An -tu4 -j $((0x248)) -N8 "$image")
	# The payload ends with four bytes of size. zstd reads xz and gzip too.
	dd if="$image" iflag=skip_bytes,count_bytes bs=1M status=none \
		skip=$(((sectors + 1) * 512 + offset)) count=$((length - 4)) | zstd -dc
}

# make_debian DIR SUFFIX: the kernel behind the meta-package linux-image-SUFFIX.
make_debian()
{
	local dir=$1 image release headers parts

	image=$(depends "linux-image-$2" '^linux-image-')
	release=${image#linux-image-}
	headers=linux-headers-$release
	parts=$(depends "$headers" '^linux-(headers|kbuild)-')
	say "  FETCH   Linux $release"
	# shellcheck disable=SC2086 # one package a word
	unpack "$dir" "$image" "$headers" $parts

	[[ -d $dir/lib/modules ]] || ln -s usr/lib "$dir/lib"
	depmod -b "$dir" "$release"
	sed -i "s| /usr/src/| $dir/usr/src/|" "$dir/usr/src/$headers/Makefile"
	ln -s "usr/src/$headers" "$dir/build"
	decompress_image "$dir/boot/vmlinuz-$release" >"$dir/vmlinux"
	echo "$release" >"$dir/release"
}

# unpack_source DIR [MEMBER...]
unpack_source()
{
	local dir=$1

	shift
	say "  FETCH   $SOURCE"
	unpack "$dir" "$SOURCE"
	tar -C "$dir" -I 'xz -T0' -xf "$dir/usr/src/$SOURCE.tar.xz" "${@/#/$SOURCE/}"
	rm -r "${dir:?}/usr"
}

make_tools()
{
	local dir=$1
	local files=(scripts/{checkpatch.pl,spelling.txt,const_structs.checkpatch}
		tools/testing/selftests/kselftest{,_harness}.h)

	unpack_source "$dir" "${files[@]}"
	mv "${files[@]/#/$dir/$SOURCE/}" "$dir"
	rm -r "${dir:?}/$SOURCE"
}

# The source tree stays, so that a change of configuration recompiles little.
make_debug()
{
	local dir=$1 tree=$YONDER_CACHE/debug-source/$SOURCE lost release

	if [[ ! -e $tree/.unpacked ]]; then
		mkdir -p "$tree"
		unpack_source "${tree%/*}"
		touch "$tree/.unpacked"
	fi
	cd "$tree"
	make -s KCONFIG_ALLCONFIG="$DEBUG_CONFIG" allnoconfig
	if lost=$(grep ^CONFIG_ "$DEBUG_CONFIG" | grep -vxFf .config); then
		die "these options did not take effect:"$'\n'"$lost"
	fi
	say "  BUILD   the debug kernel (once; about 30 CPU-minutes)"
	make -s -j"$(nproc)" vmlinux modules
	release=$(make -s kernelrelease)
	make -s INSTALL_MOD_PATH="$dir" modules_install
	# shellcheck disable=SC2016 # make expands it
	make -s run-command KBUILD_RUN_COMMAND='$(srctree)/scripts/package/install-extmod-build '"$dir/build"
	cp .config "$dir/build"
	cp vmlinux "$dir"
	echo "$release" >"$dir/release"
}

# A calling make's variables and job server mean nothing to the kernel's.
unset MAKEFLAGS MAKELEVEL MFLAGS

case ${1-} in
6.1) cached 6.1 linux-6.1 make_debian amd64 ;;
6.12) cached 6.12 linux-6.12 make_debian 6.12-amd64 ;;
debug) cached debug "linux-debug-$(grep ^CONFIG_ "$DEBUG_CONFIG" | sha256sum | cut -c-12)" make_debug ;;
tools) cached tools tools make_tools ;;
*) die "no kernel named '${1-}'; there are 6.1, 6.12 and debug" ;;
esac
