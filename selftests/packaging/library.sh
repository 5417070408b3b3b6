#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# libyonder as installed: what it exports and needs, and programs built on it.

. selftests/support/tap.sh

prefix=$(mktemp -d)
trap 'rm -rf "$prefix"' EXIT
library=$prefix/usr/local/lib/libyonder.so

flags()
{
	PKG_CONFIG_SYSROOT_DIR=$prefix PKG_CONFIG_LIBDIR=$prefix/usr/local/lib/pkgconfig \
		pkg-config "$@" yonder
}

test_exports_its_header_and_no_more()
{
	local declared exported

	declared=$(sed -nE 's/^(int|void|const char) \*?(yonder_\w+)\(.*/\2/p' userspace/lib/yonder.h)
	exported=$(nm -D --defined-only "$library" | sed -n 's/.* T //p')
	assert_match "$exported" 'yonder_open@@YONDER_'
	assert_eq "$(cut -d@ -f1 <<<"$exported" | sort)" "$(sort <<<"$declared")"
}

test_has_a_soname_and_needs_only_libc()
{
	local headers

	headers=$(objdump -p "$library")
	assert_match "$headers" 'SONAME +libyonder\.so\.0'
	assert_eq "$(awk '$1 == "NEEDED" && $2 !~ /^ld/ { print $2 }' <<<"$headers")" libc.so.6
}

# build_and_run COMPILER [FLAG...]
build_and_run()
{
	local cflags libs

	read -ra cflags < <(flags --cflags)
	read -ra libs < <(flags --libs)
	"$@" -Wall -Wextra -Wpedantic -Werror "${cflags[@]}" - -o "$prefix/program" "${libs[@]}" <<-END
		#include <errno.h>
		#include <stdio.h>
		#include <yonder.h>
		int main(void)
		{
			struct yonder_op op;

			yonder_prep_delete(&op, "", 513);
			op.status = -E2BIG;
			yonder_op_status(&op);
			return printf("%s: %s", yonder_library_version(), yonder_error()) < 0;
		}
	END
	assert_eq "$(LD_LIBRARY_PATH=${library%/*} "$prefix/program")" \
		"$(flags --modversion): a key of 513 bytes is past the limit of 512"
}

test_links_statically_from_c99()
{
	build_and_run cc -x c -std=c99 -static
}

test_links_from_cxx()
{
	build_and_run c++ -x c++ -std=c++11
}

make -s install-userspace DESTDIR="$prefix" PREFIX=/usr/local >/dev/null
tap_main "$@"
