#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# run.sh [-k KVER] [-l] [NAME[:CASE]...]: builds and runs tests, for `make test`,
# which lists the C programs in $NATIVE_TESTS and $GUEST_TESTS. -l is `make soak`.

set -euo pipefail
shopt -s nullglob
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../common.sh"
# shellcheck source=scripts/guest/nics.sh
. "$YONDER_ROOT/scripts/guest/nics.sh"
cd "$YONDER_ROOT"

KERNELS="6.12 6.1 newest"
MAIN_KERNEL=6.12
chosen_kernel='' native_limit=600

while getopts k:l option; do
	case $option in
	k) chosen_kernel=$OPTARG ;;
	l) export YONDER_SOAK=1 && native_limit=43200 ;;
	*) exit 2 ;;
	esac
done
shift $((OPTIND - 1))
wanted=("$@")
declare -A matched

# choose ARRAY FILE...: adds a command line for each wanted test among the files.
# A test goes by its own name and by that of each directory above it.
choose()
{
	local -n commands=$1
	local file want case

	for file in "${@:2}"; do
		((${#wanted[@]})) || commands+=("$file")
		for want in "${wanted[@]}"; do
			[[ ${file%.sh} == */"${want%%:*}" || /${file#*selftests/} == */"$want"/* ]] || continue
			matched[$want]=1
			case=${want#*:}
			if [[ $want != *:* ]]; then
				commands+=("$file")
			elif [[ $file == *.sh ]]; then
				commands+=("$file $case")
			elif [[ $case == *.* ]]; then
				commands+=("$file -r $case")
			else
				commands+=("$file -t $case")
			fi
		done
	done
}

# A test runs on the main kernel, or on those of a line such as "# kernels: 6.1 newest".
# Choosing a kernel, or the long forms, overrides that, except for those that need the debug kernel.
runs_on()
{
	local source=${2%% *} kernels=''

	[[ $source == *.sh ]] || source=${source#build/}.c
	[[ ! -e $source ]] || kernels=$(sed -En 's,^(#|//) kernels: ,,p' "$source")
	[[ (-n $chosen_kernel${YONDER_SOAK-} && $kernels != debug) || " ${kernels:-$MAIN_KERNEL} " == *" $1 "* ]]
}

build()
{
	local targets=() command kernel

	for command in "${native[@]}" "${guest[@]}"; do
		[[ $command != build/* ]] || targets+=("${command%% *}")
	done
	if ((${#guest[@]} + ${#scenarios[@]})) || [[ ${native[*]} == *.sh* ]]; then
		targets+=(userspace test-tools)
	fi
	make -s "${targets[@]}"
	for kernel in ${chosen_kernel:-$KERNELS}; do
		for command in "${guest[@]}" "${scenarios[@]}"; do
			runs_on "$kernel" "$command" || continue
			make module nic KVER="$kernel"
			break
		done
	done
}

# run_program PREFIX COMMAND [WRAPPER...]
run_program()
{
	local words start=$SECONDS name

	read -ra words <<<"$2"
	name=$1/$(basename "${words[0]}" .sh)
	printf '\n@begin %s\n' "$name"
	"${@:3}" "${words[@]}" </dev/null
	printf '\n@end %d\n# %s took %d s\n' $? "$name" $((SECONDS - start))
}

run_all()
{
	local command start suite

	set +e
	unset MAKEFLAGS MAKELEVEL MFLAGS
	for command in "${native[@]}"; do
		PATH=$PWD/build/bin:$PATH run_program native "$command" \
			timeout --foreground -k 10 $native_limit
	done
	for KVER in ${chosen_kernel:-$KERNELS}; do
		export KVER
		for command in "${scenarios[@]}"; do
			! runs_on "$KVER" "$command" || run_program "$KVER" "$command"
		done
		suite=()
		for command in "${guest[@]}"; do
			! runs_on "$KVER" "$command" || suite+=("$command")
		done
		((${#suite[@]})) || continue
		start=$SECONDS
		printf '\n@exit 0\n'
		scripts/test/suite.sh "${suite[@]}" </dev/null
		printf '\n@exit %d %s\n' $? "$KVER/guest"
		echo "# the guest tests on $KVER took $((SECONDS - start)) s"
	done
}

native=() guest=() scenarios=()
read -ra programs <<<"${NATIVE_TESTS-}"
if [[ $chosen_kernel != debug ]]; then
	choose native "${programs[@]/#/build/}" selftests/{unit/*,packaging,bench}/*.sh
fi
read -ra programs <<<"${GUEST_TESTS-}"
choose guest "${programs[@]/#/build/}" selftests/guest/*/*.sh
choose scenarios selftests/cluster/*/*.sh
for want in "${wanted[@]}"; do
	[[ -n ${matched[$want]-} ]] || die "no test is named '${want%%:*}'"
done

build >&2
run_all 2>&1 | scripts/test/tally.sh
