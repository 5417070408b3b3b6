#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# run.sh [-k KVER] [-l] [-n] [NAME[:CASE,...]...]: builds and runs tests, for `make test`,
# which lists the C programs in $NATIVE_TESTS and $GUEST_TESTS. -l is `make soak`.
# -n only prints the tests that the names choose.

set -euo pipefail
shopt -s nullglob extglob
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../common.sh"
# shellcheck source=scripts/guest/nics.sh
. "$YONDER_ROOT/scripts/guest/nics.sh"
# shellcheck source=scripts/test/program.sh
. "$YONDER_ROOT/scripts/test/program.sh"
cd "$YONDER_ROOT"

KERNELS="6.12 6.1 newest"
MAIN_KERNEL=6.12
chosen_kernel='' native_limit=600 only_list=''

while getopts k:ln option; do
	case $option in
	k) chosen_kernel=$OPTARG ;;
	l) export YONDER_SOAK=1 && native_limit=43200 ;;
	n) only_list=1 ;;
	*) exit 2 ;;
	esac
done
shift $((OPTIND - 1))
wanted=("$@")
declare -A matched

# source_of PROGRAM
source_of()
{
	if [[ $1 == *.sh ]]; then echo "$1"; else echo "${1#build/}.c"; fi
}

# case_arguments PROGRAM CASE,...: what has the program run only those. With none, a line such as
# "// long form only: leased" keeps that variant of a C test's fixture for `make soak`.
case_arguments()
{
	local case source

	source=$(source_of "$1")
	[[ -n $2${YONDER_SOAK-} || ! -e $source ]] || sed -n 's,^// long form only: , -V ,p' "$source"
	for case in ${2//,/ }; do
		if [[ $1 == *.sh ]]; then
			printf ' %s' "$case"
			continue
		fi
		# The kernel's harness passes over a name that it does not know.
		[[ ! -e $source ]] || grep -qE "^TEST.*[( ]${case##*.}[),]" "$source" ||
			die "$source has no case '$case'"
		if [[ $case == *.* ]]; then printf ' -r %s' "$case"; else printf ' -t %s' "$case"; fi
	done
}

# choose ARRAY PROGRAM...: adds a command line for each of the programs that is wanted.
# A test goes by its own name, and by that of each directory above it.
choose()
{
	local -n commands=$1
	local file path want name

	for file in "${@:2}"; do
		((${#wanted[@]})) || commands+=("$file$(case_arguments "$file" '')")
		path=/${file#*selftests/}
		for want in "${wanted[@]}"; do
			name=${want%%:*}
			[[ ${path%.sh} == */"$name" || $path == */"$want"/* ]] || continue
			matched[$want]=1
			commands+=("$file$(case_arguments "$file" "${want:${#name}+1}")")
		done
	done
}

# A test runs on the main kernel, or on those of a line such as "# kernels: 6.1 newest".
# Choosing a kernel, or the long forms, overrides that, except for those that need the debug kernel.
runs_on()
{
	local source kernels=''

	source=$(source_of "${2%% *}")
	[[ ! -e $source ]] || kernels=$(sed -En 's,^(#|//) kernels: ,,p' "$source")
	[[ (-n $chosen_kernel${YONDER_SOAK-} && $kernels != debug) || " ${kernels:-$MAIN_KERNEL} " == *" $1 "* ]]
}

# on_kernel KVER ARRAY COMMAND...: sets ARRAY to those that run on that kernel.
on_kernel()
{
	local -n chosen=$2
	local command

	chosen=()
	for command in "${@:3}"; do
		! runs_on "$1" "$command" || chosen+=("$command")
	done
}

# programs_in COMMAND...: prints those that have to be built.
programs_in()
{
	printf '%s\n' "${@%% *}" | sed -n '\,^build/,p'
}

# What guests and scripts need. Each further kernel's module is built when its turn comes.
build()
{
	local targets

	mapfile -t targets < <(programs_in "${guest[@]}")
	if ((${#guest[@]} + ${#cluster[@]})) || [[ ${native[*]} == *.sh* ]]; then
		targets+=(userspace test-tools)
	fi
	on_kernel "${chosen_kernel:-$MAIN_KERNEL}" suite "${guest[@]}" "${cluster[@]}"
	((${#suite[@]} == 0)) || targets=(module nic KVER="${chosen_kernel:-$MAIN_KERNEL}" "${targets[@]}")
	((${#targets[@]} == 0)) || make -s "${targets[@]}"
}

run_native()
{
	local command words targets

	mapfile -t targets < <(programs_in "${native[@]}")
	((${#targets[@]} == 0)) || make -s "${targets[@]}" || {
		printf '\n@exit 0\n@exit 1 native/build\n'
		return
	}
	for command in "${native[@]}"; do
		read -ra words <<<"$command"
		PATH=$PWD/build/bin:$PATH run_program '' "$command" \
			timeout --foreground -k 10 $native_limit "${words[@]}"
	done
}

# The tests that need guests, on $KVER.
run_guests()
{
	local command words suite scripts

	on_kernel "$KVER" suite "${guest[@]}"
	on_kernel "$KVER" scripts "${cluster[@]}"
	((${#suite[@]} + ${#scripts[@]})) || return 0
	make -s module nic KVER="$KVER" || return
	((${#suite[@]} == 0)) || scripts/test/suite.sh "${suite[@]}" </dev/null
	printf '\n@exit %d %s\n' $? "$KVER/guest"
	for command in "${scripts[@]}"; do
		read -ra words <<<"$command"
		run_program "$KVER/" "$command" "${words[@]}"
	done
}

run_kernels()
{
	for KVER in ${chosen_kernel:-$KERNELS}; do
		export KVER
		printf '\n@exit 0\n'
		run_guests
		printf '\n@exit %d %s\n' $? "$KVER/build"
	done
}

# Guests leave a CPU idle much of the time, so the native tests run beside them, and report
# afterwards: tac holds their output back. A background job would ignore SIGINT.
run_all()
{
	set +e
	unset MAKEFLAGS MAKELEVEL MFLAGS
	echo "# building took $SECONDS s"
	if ((${#guest[@]} + ${#cluster[@]})); then
		(renice -n 5 -p $BASHPID >/dev/null; run_native) 2>&1 | tac | tac |
			{ run_kernels </dev/null; cat; }
	else
		run_native
	fi
	echo "# all took $SECONDS s"
}

native=() guest=() cluster=()
read -ra programs <<<"${NATIVE_TESTS-}"
if [[ $chosen_kernel != debug ]]; then
	choose native "${programs[@]/#/build/}" selftests/{unit/*,packaging,bench}/*.sh
	# These would run next to nothing of the module on the debug kernel, or cannot run on it.
	choose cluster selftests/cluster/@(bench|harness|packaging)/*.sh
fi
guest_tests=${GUEST_TESTS-}
if [[ $chosen_kernel == debug ]]; then
	# That kernel has no userfaultfd.
	guest_tests=${guest_tests/selftests\/guest\/api\/uring_close/}
fi
read -ra programs <<<"$guest_tests"
choose guest "${programs[@]/#/build/}" selftests/guest/*/*.sh
choose cluster selftests/cluster/!(bench|harness|packaging)/*.sh
for want in "${wanted[@]}"; do
	[[ -n ${matched[$want]-} ]] || die "no test is named '${want%%:*}'"
done

if [[ -n $only_list ]]; then
	printf '%s\n' "${native[@]}" "${guest[@]}" "${cluster[@]}"
	exit
fi
build >&2
run_all 2>&1 | scripts/test/tally.sh
