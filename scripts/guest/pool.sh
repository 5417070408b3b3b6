# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Servers and the module, inside a guest. Every command that the host sends can
# call these; a script sources this file.

# shellcheck source=scripts/common.sh
. "${BASH_SOURCE[0]%/*}/../common.sh"

[[ -n ${GUEST_NAME-} ]] || die "this runs only in a guest; try scripts/guest/run.sh $0"

SERVER_PORT=9663
export YONDER_SERVERS=$GUEST_ADDR:9663,$GUEST_ADDR:9664

BOUNCING_MODULE=$YONDER_ROOT/build/kernel/$GUEST_RELEASE/bouncing/yonder.ko
export NIC_MODULES=$YONDER_ROOT/build/kernel/$GUEST_RELEASE/selftests/support/nic/module
STRICT_NIC=/sys/module/strict_nic/parameters

# Prints the name of the NIC that this guest's devices imitate.
nic_name()
{
	if [[ -d $STRICT_NIC ]]; then echo "$(<$STRICT_NIC/nic)"; else echo plain; fi
}

# nic_add NIC [pcie_atomics]: makes rxe0. It and every later device imitate that NIC.
nic_add()
{
	[[ -d $STRICT_NIC || $1 == plain ]] || insmod "$NIC_MODULES/strict_nic.ko" || return
	if [[ -d $STRICT_NIC ]]; then
		echo "$1" >$STRICT_NIC/nic && echo $(($# > 1)) >$STRICT_NIC/pcie_atomics || return
	fi
	rdma link add rxe0 type rxe netdev eth0
}

# nic_replace NIC [pcie_atomics]: swaps rxe0 for another kind. Stop the pool first.
nic_replace()
{
	rdma link delete rxe0 && nic_add "$@"
}

# nic_preload: programs that this shell starts from now on get the NIC's habits in full.
nic_preload()
{
	[[ $(nic_name) == plain ]] ||
		export LD_PRELOAD=${LD_PRELOAD:+$LD_PRELOAD:}$YONDER_ROOT/build/selftests/support/nic/preload.so
}

server_log()
{
	echo "$SCRATCH/$GUEST_NAME-yonderd-${1:-$SERVER_PORT}.log"
}

server_pid()
{
	echo "$(<"/run/yonderd-${1:-$SERVER_PORT}.pid")"
}

server_exited()
{
	[[ -s /run/yonderd-${1:-$SERVER_PORT}.status ]]
}

server_listens_or_exited()
{
	server_exited "$1" || [[ $(rdma resource show cm_id) =~ LISTEN[^$'\n']*:$1\  ]]
}

# server_spawn [PORT [SIZE [YONDERD_ARG...]]]: --listen and --no-auth have defaults.
server_spawn()
{
	local port=${1:-$SERVER_PORT} size=${2:-${YONDER_SERVER_SIZE:-256M}} args=("${@:3}")
	local run=/run/yonderd-$port

	[[ ${args[*]} == *--listen* ]] || args+=(--listen "$GUEST_ADDR:$port")
	[[ ${args[*]} == *--key-file* ]] || args+=(--no-auth)
	: >"$run.status"
	(
		set +e -m
		trap - ERR
		nic_preload
		yonderd --size "$size" "${args[@]}" &
		echo $! >"$run.pid"
		# Under job control a stop would end the wait, and bash 5.2's wait -f can loop for ever.
		set +m
		wait $!
		echo $? >"$run.status"
	) </dev/null &>>"$(server_log "$port")" &
}

# server_failed PORT WHAT
server_failed()
{
	say "yonderd on port $1 $2; its log ends:"
	tail -n 20 "$(server_log "$1")" >&2
	return 1
}

server_wait()
{
	local port=${1:-$SERVER_PORT}

	if ! wait_until 60 server_listens_or_exited "$port" || server_exited "$port"; then
		server_failed "$port" "did not start"
	fi
}

# Takes server_spawn's arguments, and returns once the server listens. On the default
# store, it has all that the last server on its port held.
server_start()
{
	server_spawn "$@" && server_wait "${1-}"
}

# server_clear [PORT]: removes the default store that a server has left, as a power cut would.
server_clear()
{
	rm -f /dev/shm/yonderd-*:"${1:-$SERVER_PORT}"
}

# As server_start, but the server has lost all that the last one on its port held.
server_start_empty()
{
	server_clear "${1-}" && server_start "$@"
}

# server_end SIGNAL PORT: signal it and wait until it is gone.
server_end()
{
	server_exited "$2" || kill "-$1" "$(server_pid "$2")"
	wait_until 30 server_exited "$2" || server_failed "$2" "outlived SIG$1" || return
	rm -f "/run/yonderd-$2.pid"
}

# Fails unless the server exits with status 0.
server_stop()
{
	local port=${1:-$SERVER_PORT} status

	server_end TERM "$port" || return
	status=$(<"/run/yonderd-$port.status")
	((status == 0)) || server_failed "$port" "exited with status $status"
}

server_kill()
{
	server_end KILL "${1:-$SERVER_PORT}"
}

# module_insert [PARAMETER=VALUE...]: only insmod. What it needs is loaded at boot.
module_insert()
{
	insmod "$YONDER_MODULE" "$@"
}

# module_bounce [PARAMETER=VALUE...]: loads bounce.ko, and has this shell use the bouncing build.
module_bounce()
{
	insmod "$NIC_MODULES/bounce.ko" "$@" && YONDER_MODULE=$BOUNCING_MODULE
}

# module_load [SERVERS [PARAMETER=VALUE...]]: returns once every server is up.
module_load()
{
	local status

	module_insert "servers=${1:-$YONDER_SERVERS}" "${@:2}" || return
	status=$(yonder status --wait $((30 * YONDER_SLOWDOWN))) || { say "$status"; return 1; }
}

module_unload()
{
	[[ ! -d /sys/module/yonder ]] || rmmod yonder
}

# pool_start [PARAMETER=VALUE...]: the two servers of $YONDER_SERVERS, and the module.
pool_start()
{
	server_spawn 9663 && server_spawn 9664 && server_wait 9663 && server_wait 9664 &&
		module_load "$YONDER_SERVERS" "$@"
}

# Unloads the module, stops every server in this guest, and removes their default stores.
pool_stop()
{
	local file status=0

	module_unload || status=1
	for file in /run/yonderd-*.pid; do
		[[ ! -e $file ]] || server_stop "${file//[^0-9]/}" || status=1
	done
	rm -f /dev/shm/yonderd-*
	return $status
}

# On the debug kernel: fails, with the report, if kmemleak finds anything.
leak_check()
{
	local control=/sys/kernel/debug/kmemleak disk

	# A test may end with its swap still on.
	while read -r disk _; do
		[[ $disk != /dev/yonder* ]] || { swapoff "$disk" && yonder disk detach "$disk"; } || return
	done <<<"$(</proc/swaps)"
	module_unload || return
	# kmemleak reports an object once it is 5 s old and two scans found it unchanged.
	echo scan >$control && sleep 5 && echo scan >$control || return
	[[ -n $(<$control) ]] || return 0
	# The module tends to get its old address back, which gives the traces their names.
	module_insert 2>/dev/null || true
	head -n 200 $control >&2
	return 1
}
