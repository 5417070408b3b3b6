# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
#
# Boots QEMU guests and runs commands in them; docs/testing.md is the manual.
# Sourcing this makes $SCRATCH and takes over the EXIT trap, which ends the
# guests and fails the script if one of them timed out or its kernel complained.
# All state is in files, so the functions work from subshells too.

# shellcheck source=scripts/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../common.sh"
# shellcheck source=scripts/guest/qemu.sh
. "$YONDER_ROOT/scripts/guest/qemu.sh"
# shellcheck source=scripts/guest/nics.sh
. "$YONDER_ROOT/scripts/guest/nics.sh"

GUEST_MAX=4
KVER=${KVER:-6.12}
export YONDER_SLOWDOWN=1 YONDER_CHECKERS_MIB=0
# KASAN and kmemleak may take that much more memory while a test runs.
[[ $KVER != debug ]] || YONDER_SLOWDOWN=10 YONDER_CHECKERS_MIB=16
SCRATCH=$(mktemp -d /tmp/yonder.XXXXXX)
GUEST_STATE=$SCRATCH/.guests
mkdir "$GUEST_STATE"
: >"$GUEST_STATE/names"

KERNEL_COMPLAINTS='WARNING:|BUG[: ]|Oops|Kernel panic|UBSAN:|INFO: (task|rcu|trying)'

# Fails the whole run, even if the caller ignores the status.
guest_fail()
{
	echo "$*" >>"$GUEST_STATE/failed"
	say "# $*"
	return 1
}

# Time limits stretch on the debug kernel, and for the long forms of tests.
guest_seconds()
{
	local seconds=$(($1 * YONDER_SLOWDOWN))

	[[ -z ${YONDER_SOAK-} ]] || seconds=$((seconds * 20))
	echo "$seconds"
}

# Guests are numbered from 1, in the order in which they first boot.
guest_number()
{
	local line

	line=$(grep -nxF "$1" "$GUEST_STATE/names") || die "no guest named '$1'"
	echo "${line%%:*}"
}

guest_addr()
{
	echo "192.0.2.$(guest_number "$1")"
}

guest_addr6()
{
	echo "2001:db8::$(guest_number "$1")"
}

guest_is_up()
{
	[[ -e $GUEST_STATE/$1/ready ]] && ! qemu_is_down "$GUEST_STATE/$1"
}

# One set of guests at a time: more would starve each other into time-outs.
guest_take_turn()
{
	[[ ! -d $GUEST_STATE/hub ]] || return 0
	((BASHPID == $$)) || die "the first guest_boot must not be in a subshell or a test case"
	[[ -z ${YONDER_HAS_TURN-} ]] || { hub_start; return; }
	# Only the hub keeps the lock open, so the turn ends with the script, whatever that leaves behind.
	{
		if ! flock -n 9; then
			say "# waiting for another set of guests to finish"
			flock 9
		fi
		hub_start
	} 9>"$YONDER_CACHE/guests.lock"
	export YONDER_HAS_TURN=1
}

# guest_settings NAME: the guest's environment. Reads guest_boot's variables.
guest_settings()
{
	local number name

	number=$(guest_number "$1")
	for name in "${!YONDER_@}" KVER NIC SCRATCH; do
		echo "export $name=${!name@Q}"
	done
	cat <<-END
		export YONDER_MODULE=${YONDER_ROOT@Q}/build/kernel/$(<"$kernel/release")/yonder.ko
		export GUEST_RELEASE=$(<"$kernel/release") GUEST_NAME=$1 GUEST_ADDR=192.0.2.$number GUEST_ADDR6=2001:db8::$number
		export GUEST_MAC=02:00:00:00:00:0$number GUEST_MTU=$mtu GUEST_KERNEL_DIR=${kernel@Q}
		export GUEST_CHECKOUT_CACHE=$checkout_cache GUEST_SEED=$SRANDOM$SRANDOM$SRANDOM$SRANDOM
	END
}

# guest_launch NAME: reads guest_boot's variables.
guest_launch()
{
	local dir number backends

	[[ $1 =~ ^[a-z][a-z0-9]*$ && $1 != @(hub|names|failed) ]] || die "bad guest name '$1'"
	! guest_is_up "$1" || die "guest $1 is up already"
	grep -qxF "$1" "$GUEST_STATE/names" || echo "$1" >>"$GUEST_STATE/names"
	number=$(guest_number "$1")
	((number <= GUEST_MAX)) || die "at most $GUEST_MAX guests share a link"

	dir=$(mktemp -d "$GUEST_STATE/$1-boot.XXXXXX")
	ln -sfn "$dir" "$GUEST_STATE/$1"
	echo "$1" >"$dir/name"
	guest_settings "$1" >"$dir/settings"
	qemu_backends "$dir" "$terminal" \
		"stream,server=off,addr.type=unix,addr.path=$GUEST_STATE/hub/$number"
	qemu_start "$dir" "$limit" "${machine[@]}" "${backends[@]}" "${extra[@]}" </dev/null
	# The lines last while the pipe is open. QEMU opens it just before the console.
	{
		printf '%s\n' "$EPOCHSECONDS" "$SCRATCH" "$dir/settings"
		wait_until 30 test -e "$dir/console" || true
	} 1<>"$dir/control.in"
}

guest_is_ready_or_down()
{
	[[ -e $GUEST_STATE/$1/ready ]] || qemu_is_down "$GUEST_STATE/$1"
}

# guest_boot [--cpus N] [--memory SIZE] [--mtu N] [--limit SECONDS] [--terminal] NAME...
#            [-- QEMU_ARG...]
guest_boot()
{
	local cpus=1 memory=1G mtu=4200 limit=300 terminal=null checkout_cache=loose
	local names=() extra=() name kernel machine saved QEMU_TERMINAL=

	while (($#)); do
		case $1 in
		--cpus) cpus=$2 && shift ;;
		--memory) memory=$2 && shift ;;
		--mtu) mtu=$2 && shift ;;
		--limit) limit=$2 && shift ;;
		--terminal)
			terminal=stdio,signal=off checkout_cache=none
			exec {QEMU_TERMINAL}<>/dev/tty
			;;
		--) extra=("${@:2}") && break ;;
		*) names+=("$1") ;;
		esac
		shift
	done
	limit=$(guest_seconds "$limit")
	kernel=$("$YONDER_ROOT/scripts/guest/kernel.sh" "$KVER") || exit
	[[ $NIC == plain || -e $YONDER_ROOT/build/kernel/$(<"$kernel/release")/selftests ]] ||
		die "NIC=$NIC needs the strict NIC; run 'make nic KVER=$KVER'"
	guest_take_turn
	[[ -z ${ICOUNT-} ]] || cpus=1
	qemu_machine "$kernel" "$cpus" "$memory"
	if ((${#extra[@]} == 0)) && [[ ${machine[1]} != kvm && -z ${ICOUNT-} ]]; then
		saved=$(qemu_saved_machine "$kernel") || die "Linux $KVER did not boot"
		extra=(-incoming "exec:cat ${saved@Q}")
	fi

	for name in "${names[@]}"; do
		guest_launch "$name"
	done
	for name in "${names[@]}"; do
		wait_until $BOOT_SECONDS guest_is_ready_or_down "$name" || true
		guest_is_up "$name" && continue
		cat "$GUEST_STATE/$name/qemu.log" >&2
		guest_fail "guest $name did not boot" || exit
	done
}

# The functions that the calling script defines, so that a guest can run them.
guest_script_functions()
(
	shopt -s extdebug
	# shellcheck disable=SC2046 # one name a word
	declare -F $(compgen -A function) | while read -r name _ file; do
		[[ $file == ?(*/)scripts/?(*/)@(common|guests|qemu).sh ]] || declare -f "$name"
	done
)

# guest_spawn NAME COMMAND...: starts it and prints a job for guest_wait.
# A single word is a line of bash; several are a command and its arguments.
guest_spawn()
{
	local dir job

	dir=$(readlink "$GUEST_STATE/$1") || die "no guest named '$1'"
	job=$(mktemp -d "$dir/job.XXXXXX")
	shift
	{
		guest_script_functions
		# A test's commands are as strict in a guest as they are here; see tap.sh.
		[[ -z ${TAP_FAILURES-} ]] || echo "tap_strict $job/failures"
		if (($# == 1)); then echo "$1"; else echo "${@@Q}"; fi
	} >"$job/command"
	echo "$*" >"$job/title"
	: >"$job/out"
	: >"$job/err"
	echo "$job" 1<>"$dir/control.in"
	echo "$job"
}

# Copies what standard input has so far, without the cost of a process.
guest_relay()
{
	local LC_ALL=C chunk

	while IFS= read -r -d '' chunk; do
		printf '%s\0' "$chunk"
	done
	printf '%s' "$chunk"
}

# guest_follow JOB SECONDS: relays descriptors 3 and 4 until the job or its guest ends.
guest_follow()
{
	local deadline=$((SECONDS + $2)) over=

	while [[ -z $over ]]; do
		if [[ -s $1/status ]] || qemu_is_down "${1%/*}"; then
			over=1
		else
			((SECONDS <= deadline)) || return 1
			# A pause: nothing is ever written to this pipe.
			read -r -t 0.02 <>"${1%/*}/control.out" || true
		fi
		guest_relay <&3
		guest_relay <&4 >&2
	done
}

# guest_wait [-t SECONDS] JOB: gives the job's output and status. After a
# time-out (default 120 s) that is 124, and if the guest went down, 255.
guest_wait()
{
	local limit=120 dir status

	[[ $1 != -t ]] || { limit=$2 && shift 2; }
	limit=$(guest_seconds "$limit")
	dir=${1%/*}
	if ! guest_follow "$1" "$limit" 3<"$1/out" 4<"$1/err"; then
		guest_fail "guest $(<"$dir/name") timed out after $limit s in: $(<"$1/title")" || true
		guest_abandon "$1"
		return 124
	fi
	if [[ ! -s $1/status ]]; then
		guest_inspect "$dir" || true
		return 255
	fi
	status=$(<"$1/status")
	[[ $status != 0 || ! -e $1/failures ]] || { cat "$1/failures" >&2; status=1; }
	return "$status"
}

# Shows where the job's processes are stuck, and kills them.
guest_abandon()
{
	local job

	[[ -s $1/pid ]] || return 0
	job=$(guest_spawn "$(<"${1%/*}/name")" "
		for pid in \$(pgrep -g $(<"$1/pid")); do
			tail -n 12 /proc/\$pid/task/*/{comm,stack} || true
		done | head -n 100 | sed 's/^/# /' >&2 || true
		kill -KILL -- -$(<"$1/pid")")
	guest_follow "$job" $((10 * YONDER_SLOWDOWN)) 3<"$job/out" 4<"$job/err" || true
}

# guest_run [-t SECONDS] NAME COMMAND...
guest_run()
{
	local options=() job

	[[ $1 != -t ]] || { options=(-t "$2") && shift 2; }
	job=$(guest_spawn "$@") || return
	guest_wait "${options[@]}" "$job"
}

# guest_each 'NAME...' COMMAND...: runs it on all of them at once.
guest_each()
{
	local name job jobs=()

	for name in $1; do
		jobs+=("$(guest_spawn "$name" "${@:2}")")
	done
	for job in "${jobs[@]}"; do
		guest_wait "$job" || return
	done
}

# guest_signal SIGNAL JOB: signals all of the job's processes.
guest_signal()
{
	wait_until 30 test -s "$2/pid" &&
		guest_run "$(<"${2%/*}/name")" kill "-$1" -- "-$(<"$2/pid")"
}

# Its link goes down too, or the hub would block on its full socket and stop all traffic.
guest_freeze()
{
	link_cut "$1"
	: >"$GUEST_STATE/$1/frozen"
	kill -STOP "$(<"$GUEST_STATE/$1/pid")"
}

guest_thaw()
{
	kill -CONT "$(<"$GUEST_STATE/$1/pid")"
	rm -f "$GUEST_STATE/$1/frozen"
	link_restore "$1"
}

# A power cut. guest_boot brings the name back, at the same address.
guest_kill()
{
	qemu_is_down "$GUEST_STATE/$1" || : >"$GUEST_STATE/$1/dismissed"
	qemu_kill "$GUEST_STATE/$1"
}

# guest_poweroff NAME [COMMAND]: through the kernel's shutdown path, which must finish.
guest_poweroff()
{
	local dir=$GUEST_STATE/$1

	: >"$dir/dismissed"
	guest_spawn "$1" "${2:-busybox poweroff -f}" >/dev/null
	wait_until 60 qemu_is_down "$dir" || true
	grep -q 'reboot: Power down' "$dir/console" || guest_fail "guest $1 did not power off"
}

# Hands process 1 to systemd, which boots from the guest's files as they are now.
guest_start_systemd()
{
	echo systemd 1<>"$GUEST_STATE/$1/control.in"
}

# The hub drops the guest's frames, both ways. The guest keeps its carrier.
link_cut()
{
	hub_set_link "$(guest_number "$1")" false
}

link_restore()
{
	hub_set_link "$(guest_number "$1")" true
}

# link_capture NAME FILE: from now on, its frames also go to that pcap file.
link_capture()
{
	hub_command "\"object-add\", \"arguments\": {\"qom-type\": \"filter-dump\",
		\"id\": \"$1\", \"netdev\": \"port$(guest_number "$1")\", \"file\": \"$2\"}"
}

# link_loss NAME PERCENT: of the frames that it sends.
link_loss()
{
	guest_run "$1" tc qdisc replace dev eth0 root netem limit 100000 loss "$2%"
}

# guest_inspect DIR: fails the run, once, if that boot of a guest went wrong.
guest_inspect()
{
	local name

	[[ ! -e $1/reported ]] || return 1
	name=$(<"$1/name")
	if grep -qsE "$KERNEL_COMPLAINTS" "$1/console"; then
		: >"$1/reported"
		grep -E -m 1 -B 15 -A 80 "$KERNEL_COMPLAINTS" "$1/console" | sed 's/\r//; s/^/# /' >&2
		guest_fail "the kernel of guest $name complained"
	elif qemu_is_down "$1" && [[ ! -e $1/dismissed ]]; then
		: >"$1/reported"
		tail -n 15 "$1/console" | sed 's/\r//; s/^/# /' >&2
		guest_fail "guest $name $(<"$1/down")"
	fi
}

# Fails if the guest's kernel has complained, or it went down unbidden.
guest_check()
{
	guest_inspect "$GUEST_STATE/$1"
}

guest_leak_check()
{
	[[ $KVER == debug && ! -e $GUEST_STATE/$1/frozen ]] && guest_is_up "$1" || return 0
	guest_run "$1" leak_check || guest_fail "guest $1 leaked kernel memory, or kept the module"
}

guest_finish()
{
	local status=$? name dir logs=$YONDER_ROOT/build/logs/${GUEST_LOGS:-$(basename "$0" .sh)}-$KVER

	set +e
	trap - ERR
	if ((status == 0)); then
		for name in $(<"$GUEST_STATE/names"); do
			guest_leak_check "$name"
		done
	fi
	rm -rf "$logs"
	mkdir -p "$logs"
	for dir in "$GUEST_STATE"/*-boot.*; do
		[[ -s $dir/pid ]] || continue
		guest_inspect "$dir"
		qemu_kill "$dir"
		cp "$dir/console" "$logs/${dir##*/}.console"
	done
	for dir in "$GUEST_STATE"/{saving.*,hub}; do
		[[ ! -s $dir/pid ]] || qemu_kill "$dir"
	done
	cp "$SCRATCH"/*.log "$logs" 2>/dev/null
	[[ $status != 0 || ! -e $GUEST_STATE/failed ]] || status=1
	((status == 0)) || say "# consoles and server logs are in ${logs#"$PWD"/}"
	rm -rf "$SCRATCH"
	exit "$status"
}

trap guest_finish EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP
