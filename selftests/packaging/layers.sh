#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Calls go down the layers, and the check that says so can tell when they do not.

. selftests/support/tap.sh

layers=$PWD/scripts/test/layers.py

# Enters a new tree, whose module and server each have two layers.
enter_tree()
{
	tree=$(mktemp -d)
	trap 'rm -rf "$tree"' EXIT
	cd "$tree"
	mkdir -p kernel/{low,high/inside} userspace/server/{low,high}
	echo 'yonder-layers := low high' >Kbuild
	echo 'server-layers := low high' >userspace/server/build.mk
}

# calls FILE CALLEE: compiles FILE.c, with a function that has its name and calls CALLEE.
calls()
{
	mkdir -p "objects/${1%/*}"
	echo "void $2(void); void ${1##*/}(void) { $2(); }" >"$1.c"
	cc -c -o "objects/$1.o" "$1.c"
}

# circle N: that many files of one folder, each of which calls the next.
circle()
{
	local i

	for ((i = 0; i < $1; i++)); do
		calls "kernel/low/f$i" "f$(((i + 1) % $1))"
	done
}

test_the_module_and_the_programs()
{
	local module

	make -s module KVER=6.12 >&2
	module=$(scripts/build/module.sh path 6.12)
	$layers "${module%/*}" build/obj/bin/yonderd build/obj/bin/yonder
}

test_an_include_that_goes_up()
{
	local top

	enter_tree
	for top in kernel userspace/server; do
		touch "$top"/{low/a,high/b}.h
		echo '#include "low/a.h"' >"$top"/high/b.c
		"$layers"
		echo '#include "high/b.h"' >"$top"/low/a.c
		assert_fails 1 "^$top/low/a.c: includes high/b.h" "$layers"
		echo '#include "../high/b.h"' >"$top"/low/a.c
		assert_fails 1 "^$top/low/a.c: includes ../high/b.h" "$layers"
		rm "$top"/*/*.[ch]
	done
}

test_a_header_with_too_many_functions()
{
	enter_tree
	printf 'int f%d(void);\n' {1..50} >kernel/low/a.h
	$layers
	printf 'static inline int\nlast(void)\n{\n\treturn f1();\n}\n' >>kernel/low/a.h
	assert_fails 1 'has 51 functions' "$layers"
}

test_a_call_that_goes_up()
{
	enter_tree
	calls kernel/high/b elsewhere
	calls kernel/low/a b
	assert_fails 1 '^kernel/low/a.c: uses b of kernel/high/b.c' "$layers" objects
}

test_circles()
{
	enter_tree
	circle 8
	$layers objects
	circle 9
	assert_fails 1 'in a circle: kernel/low/f0.c' "$layers" objects
	circle 2
	calls kernel/high/a b
	calls kernel/high/inside/b a
	assert_fails 1 'in a circle: kernel/high/a.c kernel/high/inside/b.c$' "$layers" objects
}

tap_main "$@"
