#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# lint.sh [FILE|DIRECTORY...]: checks those, or the whole tree. Any finding fails it.

set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../common.sh"

# A macro that walks a list, or names a field, cannot avoid these.
CHECKPATCH_IGNORES=MACRO_ARG_REUSE,MACRO_ARG_PRECEDENCE
# Advice to use what only the kernel has, and the names in libc and libraries.
USERSPACE_IGNORES=PREFER_KERNEL_TYPES,PREFER_DEFINED_ATTRIBUTE_MACRO,PREFER_FALLTHROUGH,BIT_MACRO
USERSPACE_IGNORES+=,STRCPY,STRNCPY,SSCANF_TO_KSTRTO,CAMELCASE,VOLATILE
# The shim defines the very things that checkpatch wants used.
SHIM_IGNORES=MEMORY_BARRIER,DATA_RACE,NEW_TYPEDEFS,ARRAY_SIZE,MACRO_ARG_UNUSED
SHIM_IGNORES+=,COMPLEX_MACRO,IS_ENABLED_CONFIG,PRINTK_WITHOUT_KERN_LEVEL,UNNECESSARY_CASTS,WAITQUEUE_ACTIVE
# Stand-ins that ignore an argument, probes of one line, and the layout that all tracepoints have.
COMPAT_IGNORES=MACRO_ARG_UNUSED
TRACE_IGNORES=OPEN_ENDED_LINE,PARENTHESIS_ALIGNMENT
# Python's types, which checkpatch would take for factors in a product.
PYTHON_TYPES=userspace/python/typedefs.checkpatch
# The strict NIC rewrites a device's operations, and knows the guests' kernels by their versions.
NIC_IGNORES=CONST_STRUCT,LINUX_VERSION_CODE,CONSTANT_COMPARISON,COMPLEX_MACRO

# clang 14 cannot parse the per-CPU code of a 6.12 that was configured for gcc.
TIDY_KERNEL=6.1

# Each line of standard input is a command and its arguments, quoted as for a shell.
run_in_parallel()
{
	# shellcheck disable=SC2016 # the inner shell expands these
	xargs -r -d '\n' -n 1 -P "$(nproc)" bash -c \
		'output=$(eval "$0" 2>&1) || { grep -v " generated\.$" <<<"$output"; exit 1; }'
}

lint_checkpatch()
{
	local tools file ignores
	local -A groups

	tools=$(scripts/guest/kernel.sh tools) || return
	for file in "${c_files[@]}"; do
		ignores=$CHECKPATCH_IGNORES
		[[ $file == @(kernel|selftests/support/nic/module)/* ]] || ignores+=,$USERSPACE_IGNORES
		[[ $file != @(userspace/common/shim|selftests/sim/linux)/* ]] || ignores+=,$SHIM_IGNORES
		[[ $file != kernel/base/compat.h ]] || ignores+=,$COMPAT_IGNORES
		[[ $file != selftests/support/nic/module/* ]] || ignores+=,$COMPAT_IGNORES,$NIC_IGNORES
		[[ $file != kernel/base/trace.h ]] || ignores+=,$TRACE_IGNORES
		groups[$ignores]+=" $file"
	done
	# Starting checkpatch takes as long as checking a file, so each run gets several.
	for ignores in "${!groups[@]}"; do
		xargs -n 25 echo "${tools@Q}/checkpatch.pl --no-tree --strict --terse --no-summary" \
			"--show-types --quiet --typedefsfile $PYTHON_TYPES --ignore $ignores --file" \
			<<<"${groups[$ignores]}"
	done | run_in_parallel
}

lint_sparse()
{
	local kernel objects=("${kernel_sources[@]/%.c/.o}") status=0

	for kernel in 6.1 6.12 newest; do
		((${#objects[@]} == 0)) || scripts/build/module.sh check $kernel "${objects[@]}" || status=1
		((${#nic_sources[@]} == 0)) || scripts/build/module.sh check-nic $kernel || status=1
	done
	return $status
}

# What the preprocessor needs, out of the command that kbuild recorded.
kernel_tidy_commands()
{
	local kernel objects source flags

	kernel=$(scripts/guest/kernel.sh $TIDY_KERNEL) || return
	objects=$PWD/build/kernel/$(<"$kernel/release")
	for source in "${kernel_sources[@]}" "${nic_sources[@]}"; do
		flags=$(head -n 1 "$objects/${source%/*}/.$(basename "$source" .c).o.cmd" |
			grep -oE -- ' (-[ID]|-include |-std=)[^ ]+' | tr -d '\n') || continue
		echo "cd ${kernel@Q}/build && clang-tidy --quiet --config-file=${PWD@Q}/.clang-tidy" \
			"${PWD@Q}/$source -- -nostdinc -fshort-wchar -w ${flags//"$objects"/"$PWD"} -I${objects@Q}/probes"
	done
}

# Each source once, with the flags of the first program that has it.
userspace_tidy_commands()
{
	local source flags all

	all=$(make -s print-flags) || return
	for source in "${c_files[@]}"; do
		[[ $source == *.c && $source != @(kernel|selftests/support/nic/module)/* ]] || continue
		if flags=$(grep -m 1 "^$source " <<<"$all"); then
			echo "clang-tidy --quiet $source -- ${flags#* } -Wno-unknown-warning-option"
		else
			echo "echo $source: no build.mk compiles it; false"
		fi
	done
}

lint_clang-tidy()
{
	{ kernel_tidy_commands && userspace_tidy_commands; } | run_in_parallel
}

lint_shellcheck()
{
	local file

	for file in "${shell_files[@]}"; do
		echo "shellcheck --format=gcc $file"
	done | run_in_parallel
}

# The harness and its own test spell out what they refuse.
lint_shell_forms()
{
	local file tests=()

	for file in "${shell_files[@]}"; do
		[[ $file != selftests/* || $file == */tap.sh ]] || tests+=("$file")
	done
	scripts/test/shell_forms.py "${tests[@]}"
}

lint_ruff()
{
	((${#python_files[@]} == 0)) || scripts/test/ruff.sh check -q --no-cache "${python_files[@]}"
}

# Tests need no annotations.
lint_mypy()
{
	local file sources=()

	for file in "${python_files[@]}"; do
		[[ $file == selftests/* ]] || sources+=("$file")
	done
	((${#sources[@]} == 0)) ||
		/usr/bin/mypy --strict --no-error-summary --cache-dir build/lint/mypy "${sources[@]}"
}

lint_layers()
{
	scripts/test/layers.py
}

lint_mutants()
{
	scripts/test/mutate.py --check
}

paths=$(realpath -e --relative-to="$YONDER_ROOT" "${@:-$YONDER_ROOT}")
mapfile -t paths <<<"$paths"
cd "$YONDER_ROOT"

c_files=() kernel_sources=() nic_sources=() shell_files=() python_files=()
while read -r file; do
	case $file in
	kernel/*.c) c_files+=("$file") && kernel_sources+=("$file") ;;
	selftests/support/nic/module/*.c) c_files+=("$file") && nic_sources+=("$file") ;;
	*.[ch]) c_files+=("$file") ;;
	*.py | *.pyi) python_files+=("$file") ;;
	*.sh) shell_files+=("$file") ;;
	*) ! grep -qIE '^(#!/bin/(ba)?sh|# shellcheck shell=)' "$file" || shell_files+=("$file") ;;
	esac
done < <(find "${paths[@]}" \( -path ./build -o -path ./.git \) -prune -o -type f ! -name '*.md' -print |
	sed 's|^\./||' | sort)

failed=()
for check in layers mutants shellcheck shell_forms ruff mypy checkpatch sparse clang-tidy; do
	printf '  %-7s %s\n' LINT $check
	"lint_$check" || failed+=("$check")
done
((${#failed[@]} == 0)) || die "findings from: ${failed[*]}"
