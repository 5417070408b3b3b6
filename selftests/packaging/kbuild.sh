#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# How the module's build finds out about a kernel, and about MLNX_OFED or DOCA.
# Most cases give the real Kbuild a module of one file; the long form gives it all.

. selftests/support/tap.sh

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
kernel=$(scripts/guest/kernel.sh "${KVER:-6.12}")
release=$(<"$kernel/release")

# What the stand-in's ib_core gives as the version of every symbol.
OFED_CRC=0xfed0fed0

# Sets tree.
make_tree()
{
	tree=$(mktemp -d "$work/tree.XXXXXX")
	mkdir -p "$tree"/kernel/{base,fabric}
	cp Kbuild VERSION "$tree"
	cp kernel/base/probe.sh "$tree/kernel/base"
	cat >"$tree/kernel/base/probes.c" <<-END
		#ifdef PROBE_PRESENT
		#include <linux/types.h>
		static inline void probe(u32 *word) { *word = 0; }
		#endif
		#ifdef PROBE_ABSENT
		static inline void probe(void) { no_such_function(); }
		#endif
	END
	cat >"$tree/kernel/fabric/user.c" <<-END
		#include <linux/module.h>
		#include <rdma/ib_verbs.h>
		static struct ib_client client;
		static int start(void) { return ib_register_client(&client); }
		module_init(start);
		MODULE_LICENSE("GPL");
	END
}

kbuild()
{
	make -C "$kernel/build" -j"$(nproc)" M="$tree" CONFIG_DEBUG_INFO_BTF_MODULES= \
		OFED_ROOT="$tree/ofa_kernel" INSTALL_MOD_PATH="$tree" "$@" modules
}

# make_ofed DIRECTORY: headers that leave a mark in the module, and other versions of RDMA's symbols.
make_ofed()
{
	mkdir -p "$1"/include/{rdma,linux}
	echo '#define OFED_MARK "ofed=yes"' >"$1/include/linux/compat-2.6.h"
	cat >"$1/include/rdma/ib_verbs.h" <<-END
		#pragma once
		#include_next <rdma/ib_verbs.h>
		static const char ofed_mark[] __used __section(".modinfo") __aligned(1) = OFED_MARK;
	END
	awk -v crc="$OFED_CRC" 'BEGIN { FS = OFS = "\t" }
		$3 ~ /^drivers\/infiniband\/core\// { $1 = crc; $3 = "/build/ofed/" $3; print }' \
		"$kernel/build/Module.symvers" >"$1/Module.symvers"
}

# Prints whose headers the module was built with, and whose versions of symbols it wants.
built_against()
{
	local headers=kernel

	kbuild &>"$tree/log" || fail "$(tail "$tree/log")"
	[[ $(matching -ca ofed=yes "$tree/yonder.ko") == 0 ]] || headers=ofed
	echo "$headers" "$(sed -nE 's/.*\{ (0x[0-9a-f]+), "_*(ib|rdma)_.*/\1/p' "$tree/yonder.mod.c" |
		sed "s/$OFED_CRC/ofed/; s/^0x.*/kernel/" | sort -u | xargs)"
}

test_only_the_header_knows_of_differences()
{
	assert_eq "$(matching -rlE 'LINUX_VERSION_CODE|KERNEL_VERSION' kernel uapi)" ''
	assert_eq "$(grep -rlE '^#.*YONDER_HAVE_' --include '*.[ch]' kernel uapi)" kernel/base/compat.h
	assert_eq "$(grep -oE 'YONDER_HAVE_\w+' kernel/base/compat.h | sed s/YONDER_HAVE_// | sort -u)" \
		"$(sed -nE 's/^#ifdef PROBE_(\w+).*/\1/p' kernel/base/probes.c | sort)"
}

# A probe with a slip in it would fail on every kernel, and one that tests nothing would pass on all.
test_each_probe_tells_old_from_new()
{
	local old new sources=(kernel/api/*.c)

	# Any one object needs all the probes.
	scripts/build/module.sh build 6.1 "${sources[0]%.c}.o" >&2
	scripts/build/module.sh build newest "${sources[0]%.c}.o" >&2
	old=$(dirname "$(scripts/build/module.sh path 6.1)")/probes/found.h
	new=$(dirname "$(scripts/build/module.sh path newest)")/probes/found.h
	assert_eq "$(matching -v '^#define' "$new")" ''
	# The stable series has gained this one.
	assert_eq "$(grep -v '^#undef' "$old")" '#define YONDER_HAVE_TIMER_DELETE_SYNC'
}

test_probes_run_again_only_if_their_flags_change()
{
	make_tree
	assert_eq "$(kbuild 2>&1 | grep -c ' PROBE ')" 2
	assert_eq "$(<"$tree/probes/found.h")" $'#define YONDER_HAVE_PRESENT\n#undef YONDER_HAVE_ABSENT'
	touch "$tree/kernel/fabric/user.c"
	assert_eq "$(kbuild 2>&1 | sed -n '/ PROBE /p')" ''
	kbuild KCFLAGS=-Dno_such_function=__builtin_trap &>/dev/null
	assert_match "$(<"$tree/probes/found.h")" '#define YONDER_HAVE_ABSENT'
}

test_a_broken_toolchain_is_no_answer()
{
	local fault

	make_tree
	# shellcheck disable=SC2016 # the wrapper expands it
	for fault in 'kill -KILL $$' 'echo "cc1: fatal error: out of memory" >&2; exit 1' \
		'echo "linux/types.h:1:1: error: unknown type name" >&2; exit 1'; do
		assert_fails 1 'cannot tell whether this kernel has PRESENT' \
			kernel/base/probe.sh PRESENT "$tree/kernel/base/probes.c" sh -c "$fault"
	done
	# Missing headers look like missing interfaces, so nothing may be probed then.
	cp kernel/base/probes.c "$tree/kernel/base"
	assert_fails 2 'error: .*linux/blk-mq.h' kbuild c_flags=-nostdinc
	assert_eq "$(find "$tree" -name '*.have' -o -name found.h)" ''
}

test_ofed_is_used_for_its_own_kernel_only()
{
	make_tree
	[[ -z ${YONDER_SOAK-} ]] || { rm -r "$tree/kernel"; cp -r kernel uapi "$tree"; }
	make_ofed "$tree/ofa_kernel/x86_64/another"
	ln -s x86_64/another "$tree/ofa_kernel/default"
	assert_eq "$(built_against)" 'kernel kernel'
	make_ofed "$tree/ofa_kernel/x86_64/$release"
	assert_eq "$(built_against)" 'ofed ofed'
}

test_ofed_is_found_in_each_of_its_layouts()
{
	local place

	for place in "ofa_kernel-dkms/x86_64/$release" "ofa_kernel/$release" ofa_kernel/default; do
		make_tree
		make_ofed "$tree/$place"
		[[ $place != */default ]] || mkdir -p "$tree/lib/modules/$release/weak-updates/mlnx-ofa_kernel"
		assert_eq "$(built_against)" 'ofed ofed'
	done
}

# Prints what DKMS would build first, if $1 is its tree.
dkms_depends()
(
	# shellcheck disable=SC2034 # dkms.conf reads it
	dkms_tree=$1 BUILD_DEPENDS=()
	# shellcheck source=/dev/null
	. debian/yonder-dkms.dkms
	echo "${BUILD_DEPENDS[*]}"
)

test_dkms_builds_ofed_first()
{
	assert_eq "$(dkms_depends "$work/dkms")" ''
	mkdir -p "$work/dkms/mlnx-ofed-kernel"
	assert_eq "$(dkms_depends "$work/dkms")" mlnx-ofed-kernel
}

tap_main "$@"
