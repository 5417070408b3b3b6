#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# deps.sh [build|bench]: installs those of the Debian packages below that are
# missing. With `build`, only what `make install` and `make deb` need. With
# `bench`, also what draws the benchmarks' charts, and their profiler.

set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

packages=(
	build-essential kmod pkg-config
	libibverbs-dev librdmacm-dev libnl-3-dev libnuma-dev
	libbsd-dev libjson-c-dev libkeyutils-dev libsodium-dev libsystemd-dev
	libunistring-dev libxxhash-dev
	debhelper dh-dkms dh-python libpython3-dev python3
)

[[ ${1-} == build ]] || packages+=(
	# Guest kernels
	bc bison debian-archive-keyring flex libelf-dev libssl-dev xz-utils zstd
	# Guests
	busybox-static cpio qemu-system-x86
	ibverbs-providers ibverbs-utils iproute2 procps
	# Tests and benchmarks
	gcc-multilib g++ liblmdb-dev lmdb-utils liburcu-dev liburing-dev perftest wamerican
	groff-base jq keyutils libhiredis-dev python3-numpy redis-tools
	openssh-client tmux
	e2fsprogs fdisk fio libnl-genl-3-200 nbdkit
	lintian systemd udev
	# Fuzzers
	clang libclang-rt-dev llvm
	# Lint
	clang-tidy mypy python3-venv perl shellcheck sparse
)

[[ ${1-} != bench ]] || packages+=(linux-perf python3-hiredis python3-matplotlib python3-redis)

as_root()
{
	if ((EUID == 0)); then
		"$@"
	else
		sudo "$@"
	fi
}

install_missing()
{
	local missing

	mapfile -t missing < <(printf '%s\n' "$@" | grep -vxFf <(
		dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p'))
	((${#missing[@]})) || return 0
	say "Installing ${missing[*]}"
	as_root apt-get -qq update
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

command -v apt-get >/dev/null || die "this needs Debian's apt-get to install: ${packages[*]}"

install_missing "${packages[@]}"
# CPython's own tests, whose package is named for its version.
[[ ${1-} == build ]] || install_missing "lib$(basename "$(realpath /usr/bin/python3)")-testsuite"

# Container images come without package lists, which say where the kernels are to be had.
[[ $# != 0 || -n $(apt-get indextargets 'Label: Debian') ]] || as_root apt-get -qq update
