#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The programs on systems other than this one. The long form builds for them.

. selftests/support/tap.sh

# That of RHEL 9.
OLDEST_GLIBC=2.34

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# glibc_symbols NM_OPTION FILE...: lines of a name and the minor version of glibc that it has.
glibc_symbols()
{
	nm -D "$@" | sed -nE 's/.* ([^ @]+)@+GLIBC_2\.([0-9]+).*/\1 \2/p'
}

# too_new FILE...: what they take from glibc that $OLDEST_GLIBC does not have in any version.
# New headers turn strtol() and its like into __isoc23_strtol(), which old headers do not.
too_new()
{
	local glibc

	mapfile -t glibc < <(ldd "$@" | grep -oE '/[^ ]*/(libc|libm|ld-linux[^ ]*)\.so\.[0-9]+')
	glibc_symbols --defined-only "${glibc[@]}" |
		awk -v minor="${OLDEST_GLIBC#*.}" '$2 <= minor { print $1 }' | sort -u >"$work/old"
	glibc_symbols --undefined-only "$@" | sed 's/^__isoc23_//; s/ .*//' | sort -u | comm -23 - "$work/old"
}

test_programs_need_nothing_of_a_newer_glibc()
{
	cc -x c -o "$work/new" - <<<$'#include <stdlib.h>\nint main(void) { return arc4random(); }'
	assert_eq "$(too_new "$work/new")" arc4random
	assert_eq "$(too_new build/bin/yonder build/bin/yonderd build/lib/{libyonder.so,python/*.so})" ''
}

if [[ -n ${YONDER_SOAK-} ]]; then
	test_programs_build_on_an_old_glibc()
	{
		local newest

		make -s cross T=glibc >&2
		newest=$(glibc_symbols --undefined-only build/cross/glibc/build/bin/* |
			cut -d' ' -f2 | sort -n | tail -n 1)
		assert_le "$newest" "${OLDEST_GLIBC#*.}"
	}

	test_everything_builds_for_arm64()
	{
		local file release

		make -s cross T=arm64 >&2
		release=$(<"$(scripts/guest/kernel.sh arm64)/release")
		for file in "$(scripts/build/module.sh path "$release")" \
			build/cross/arm64/build/{bin/yonder,bin/yonderd,lib/libyonder.so,lib/python/_native.abi3.so}; do
			assert_match "$(LC_ALL=C readelf -h "$file")" 'Machine: +AArch64'
		done
	}
fi

tap_main "$@"
