#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# cross.sh [arm64|glibc...]: builds for other systems, in build/cross/. A warning fails it.
#
#   arm64   the module and the programs, for Debian 12 with Linux 6.12
#   glibc   the programs, for glibc 2.34, against the libraries of Debian 11
#
# The compiler and the libraries are unpacked in the cache, and nothing is installed.

set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=scripts/build/archive.sh
. "$(dirname "$0")/archive.sh"

LIBRARIES=(libc6-dev libibverbs-dev librdmacm-dev libnuma-dev libjson-c-dev
	libbsd-dev libnl-3-dev libsodium-dev libsystemd-dev libunistring-dev libxxhash-dev)
# A sysroot in the cache is good for one list of libraries.
LIBRARIES_SUM=$(cksum <<<"${LIBRARIES[*]}" | cut -d ' ' -f 1)

# The manual pages are left out, since making them runs the programs.
PROGRAMS=(build/bin/yonder build/bin/yonderd build/lib/libyonder.so build/lib/python/_native.abi3.so)

# make_sysroot DIR ARCHITECTURE SUITE
make_sysroot()
{
	local dir=$1 packages link

	say "  FETCH   libraries for $2 of Debian $3"
	archive_open "$@"
	packages=$(closure "${LIBRARIES[@]}")
	# shellcheck disable=SC2086 # one package a word
	unpack "$dir" $packages
	archive_close
	# These would lead to the host's own libraries.
	find "$dir" -lname '/*' | while read -r link; do
		ln -sfn "$dir$(readlink "$link")" "$link"
	done
}

# No Debian has glibc 2.34. This is 2.31, with the two later changes that the programs rely on:
# one new function, left for the loader to find, and libdl as a part of libc.
make_glibc_sysroot()
{
	make_sysroot "$1" amd64 bullseye
	echo '__attribute__((weak)) int posix_spawn_file_actions_addclosefrom_np(
		posix_spawn_file_actions_t *, int);' >>"$1/usr/include/spawn.h"
	echo 'GROUP ( AS_NEEDED ( -ldl ) )' >>"$1/usr/lib/x86_64-linux-gnu/libc.so"
}

# make_python_headers DIR ARCHITECTURE: those of the oldest Python that the package serves.
make_python_headers()
{
	archive_open "$1" "$2" bookworm
	unpack "$1" libpython3.11-dev
	archive_close
}

# build_programs NAME SYSROOT COMPILER ARCHIVER ARCHITECTURE
build_programs()
{
	local tree=$YONDER_ROOT/build/cross/$1 sysroot=$2 libraries python

	python=$(cached "python-$5" "python-$5" make_python_headers "$5")/usr/include
	# The compiler would look beside itself first, and find the host's libraries there.
	libraries=$(dirname "$sysroot"/usr/lib/*/libc.so)
	mkdir -p "$tree"
	ln -sf -t "$tree" "$YONDER_ROOT"/{Makefile,VERSION,scripts,uapi,kernel,userspace,selftests}
	make --no-print-directory -k -C "$tree" AR="$4" PYTHON_INCLUDE="$python/python3.11 $python" \
		CC="$3 --sysroot=$sysroot -B$libraries -B$sysroot/lib/${libraries##*/}" \
		CFLAGS='-O2 -Werror' LDFLAGS=-Wl,--fatal-warnings "${PROGRAMS[@]}"
}

cross_arm64()
{
	local kernel tools sysroot

	kernel=$("$YONDER_ROOT/scripts/guest/kernel.sh" arm64)
	tools=$kernel/toolchain/usr/bin/aarch64-linux-gnu
	KCFLAGS=-Werror "$YONDER_ROOT/scripts/build/module.sh" build "$(<"$kernel/release")"
	sysroot=$(cached sysroot-arm64 "sysroot-arm64-$LIBRARIES_SUM" make_sysroot arm64 bookworm)
	build_programs arm64 "$sysroot" "$tools-gcc-12" "$tools-ar" arm64
}

cross_glibc()
{
	local sysroot

	sysroot=$(cached sysroot-glibc "sysroot-glibc-$LIBRARIES_SUM" make_glibc_sysroot)
	build_programs glibc "$sysroot" gcc ar amd64
}

(($#)) || set -- arm64 glibc
for target; do
	[[ $target == @(arm64|glibc) ]] || die "no target named '$target'; there are arm64 and glibc"
	"cross_$target"
done
