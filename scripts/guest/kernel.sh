#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Keeps the guests' kernels in a cache that all checkouts share, and prints the
# directory of the one asked for, making it first if need be. Nothing is
# installed on the host. Remove the cache to move on to Debian's newest kernels.
#
#   kernel.sh 6.1|6.12|newest|debug   release, vmlinux, build/ (headers), lib/modules/
#   kernel.sh arm64                   release, build/, toolchain/ (a cross-compiler)
#   kernel.sh tools                   checkpatch.pl and the kselftest headers

set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=scripts/build/archive.sh
. "$(dirname "$0")/../build/archive.sh"

DEBUG_CONFIG=$YONDER_ROOT/scripts/guest/debug.config
SOURCE=linux-source-6.12

# The kernels of long standing are those of Debian 12, whichever release the host runs.
DEBIAN_12=(bookworm bookworm-security)
BACKPORTS=(stable stable-backports)

# Guests have none of this hardware, and depmod would take half a minute to read its drivers.
UNUSED_DRIVERS=(sound drivers/{gpu,media,iio,staging,comedi,usb,hid,input,hwmon,platform}
	drivers/net/{wireless,ethernet,usb,can})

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

# unpack_kernel DIR META-PACKAGE...: the packages of one version that stand behind those.
unpack_kernel()
{
	local dir=$1 packages headers

	packages=$(closure "${@:2}" | grep -E '^linux-[a-z]+-[0-9]')
	# shellcheck disable=SC2086 # one package a word
	unpack "$dir" $packages
	headers=$(dirname "$dir"/usr/src/linux-headers-*/Module.symvers)
	sed -i "s|\([ =]\)/usr/src/|\1$dir/usr/src/|" "$headers/Makefile"
	ln -s "${headers#"$dir"/}" "$dir/build"
	echo "${headers##*/linux-headers-}" >"$dir/release"
}

# add_toolchain DIR TRIPLET: the compiler that built the kernel in DIR, which kbuild then
# finds by itself, and the libraries that kbuild's own programs need.
add_toolchain()
{
	local dir=$1 gcc kbuild libraries

	gcc=gcc-$(($(sed -n 's/^CONFIG_GCC_VERSION=//p' "$dir/build/.config") / 10000))
	[[ $2 == x86_64-* ]] || gcc+=-$2
	kbuild=$(basename "$dir"/usr/lib/linux-kbuild-*)
	libraries=$(LC_ALL=C apt-cache "${apt_options[@]}" depends "$kbuild" |
		awk '$1 == "Depends:" && $2 ~ /^lib/ { print $2 }')
	say "  FETCH   $gcc"
	# shellcheck disable=SC2086 # one package a word
	unpack_toolchain "$dir/toolchain" "$gcc" $libraries
	use_libraries "$dir/toolchain" "$dir/usr/lib/$kbuild"
	# The first line is for kbuild, and the second for the compiler's search for an assembler.
	cat >>"$dir/build/.kernelvariables" <<-END
		override CROSS_COMPILE = $dir/toolchain/usr/bin/$2-
		export PATH := $dir/toolchain/usr/bin:\$(PATH)
	END
}

# make_debian DIR FLAVOUR SUITE...: the kernel behind the meta-package linux-image-FLAVOUR.
make_debian()
{
	local dir=$1 release

	say "  FETCH   linux-image-$2 of Debian $3"
	archive_open "$dir" amd64 "${@:3}"
	unpack_kernel "$dir" "linux-image-$2" "linux-headers-$2"
	grep -qx "VERSION_CODENAME=$3" /etc/os-release || add_toolchain "$dir" x86_64-linux-gnu
	archive_close

	release=$(<"$dir/release")
	[[ -d $dir/lib/modules ]] || ln -s usr/lib "$dir/lib"
	(cd "$dir/lib/modules/$release/kernel" && rm -rf "${UNUSED_DRIVERS[@]}")
	depmod -b "$dir" "$release"
	decompress_image "$(find "$dir"/{boot,lib/modules/"$release"} -maxdepth 1 -type f -name 'vmlinuz*' \
		2>/dev/null | sed -n 1p)" >"$dir/vmlinux"
}

# Only headers, for cross-compiling. kbuild's own programs are those for this host.
make_arm64()
{
	local dir=$1

	say "  FETCH   linux-headers-6.12-arm64"
	archive_open "$dir" arm64 "${DEBIAN_12[@]}"
	unpack_kernel "$dir" linux-headers-6.12-arm64
	archive_close
	archive_open "$dir" amd64 "${DEBIAN_12[@]}"
	unpack "$dir" "$(basename "$dir"/usr/lib/linux-kbuild-*)"
	add_toolchain "$dir" aarch64-linux-gnu
	archive_close
}

# unpack_source DIR [MEMBER...]
unpack_source()
{
	local dir=$1

	shift
	say "  FETCH   $SOURCE"
	archive_open "$dir" amd64 "${DEBIAN_12[@]}"
	unpack "$dir" "$SOURCE"
	archive_close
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
6.1) cached 6.1 linux-6.1 make_debian amd64 "${DEBIAN_12[@]}" ;;
6.12) cached 6.12 linux-6.12 make_debian 6.12-amd64 "${DEBIAN_12[@]}" ;;
newest) cached newest linux-newest make_debian amd64 "${BACKPORTS[@]}" ;;
debug) cached debug "linux-debug-$(grep ^CONFIG_ "$DEBUG_CONFIG" | sha256sum | cut -c-12)" make_debug ;;
arm64) cached arm64 linux-arm64 make_arm64 ;;
tools) cached tools tools make_tools ;;
*) die "no kernel named '${1-}'; there are 6.1, 6.12, newest and debug" ;;
esac
