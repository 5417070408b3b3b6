#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
#
# probe.sh NAME SOURCE COMPILER...: compiles one section of probes.c, and prints the
# line of C that records the outcome. An interface is absent only if the compiler's first
# error is in that section. Any other failure is the toolchain's, and ends the build.

name=$1 source=$2
shift 2

if log=$(LC_ALL=C "$@" -DYONDER_PROBING "-DPROBE_$name" -fsyntax-only -fdiagnostics-color=never \
	-Wno-error -Werror=implicit-function-declaration -Werror=incompatible-pointer-types \
	"$source" 2>&1); then
	echo "#define YONDER_HAVE_$name"
elif printf '%s\n' "$log" | grep -m 1 'error: ' | grep -qE 'probes\.c:[0-9:]+ (fatal )?error: '; then
	echo "#undef YONDER_HAVE_$name"
else
	printf '%s\n' "$log" \
		"yonder: cannot tell whether this kernel has $name, as the compiler failed." \
		"yonder: check that the kernel's headers, and the compiler that built it, are installed." >&2
	exit 1
fi
