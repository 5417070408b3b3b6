# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
#
# Writers that work on one index and record what they are told, for the simulator's checker
# to judge. A writer runs on this machine, or in a guest that this machine has booted.

# How many batches make progress, for go_on.
BATCHES=3

# A process id or a guest's job, for each writer.
declare -A writers=()

# history_begin INDEX DIRECTORY: every writer must be able to reach the directory.
history_begin()
{
	history_index=$1
	history=$(mktemp -d -p "$2")
	: >"$history/clock"
	trap end_writers EXIT
}

# start_writer NAME [GUEST]
start_writer()
{
	local line="exec build/selftests/sim/record-history $history_index 1 $((${#writers[@]} + 1))"

	line+=" $history/clock $history/$1.history >$history/$1.summary"
	: >"$history/$1.history"
	if (($# == 2)); then
		writers[$1]=$(guest_spawn "$2" "$line")
	else
		eval "$line" &
		writers[$1]=$!
	fi
}

writer_is_running()
{
	case ${writers[$1]} in
	/*) [[ ! -s ${writers[$1]}/status ]] ;;
	*) [[ -d /proc/${writers[$1]} ]] ;;
	esac
}

# batches WRITER: how many it has finished. Each is recorded twice.
batches()
{
	echo $(($(matching -c '^end$' "$history/$1.history") / 2))
}

# has_run WRITER BATCHES
has_run()
{
	writer_is_running "$1" || { stop_writer "$1"; fail "writer $1 has stopped"; }
	(($(batches "$1") >= $2))
}

# go_on WRITER...: each finishes $BATCHES more batches.
go_on()
{
	local writer
	local -A goal

	for writer; do
		goal[$writer]=$(($(batches "$writer") + BATCHES))
	done
	for writer; do
		wait_until $((60 + 2 * BATCHES)) has_run "$writer" "${goal[$writer]}" ||
			fail "writer $writer does not go on"
	done
}

# stop_writer NAME: sets $summary, a line of counts such as "unknown=0 failed=0 longest_ms=7".
stop_writer()
{
	local writer=${writers[$1]}

	if [[ $writer == /* ]]; then
		guest_signal TERM "$writer" || true
		guest_wait "$writer"
	else
		kill "$writer" || true
		wait "$writer"
	fi
	unset "writers[$1]"
	summary=$(<"$history/$1.summary")
	echo "# $1: $summary"
}

# A case that fails would leave its writers running. A guest that is frozen or off cannot be told.
end_writers()
{
	local writer

	for writer in "${writers[@]}"; do
		if [[ $writer != /* ]]; then
			kill -KILL "$writer" || true
		elif [[ ! -s $writer/status && ! -e ${writer%/*}/frozen && ! -s ${writer%/*}/down ]]; then
			guest_signal KILL "$writer" || true
		fi
	done
}

judge_history()
{
	build/selftests/sim/check-history "$history"/*.history | cut -c-300 | sed 's/^/# /'
}

# fences SERVERS_GUEST CLIENT_GUEST: how many of the client's connections the servers have ended.
fences()
{
	cat "$SCRATCH/$1"-yonderd-*.log | matching -c "($(guest_addr "$2")[:)].* ended"
}

# is_fenced SERVERS_GUEST CLIENT_GUEST FENCES_BEFORE: by both servers.
is_fenced()
{
	(($(fences "$1" "$2") >= $3 + 2))
}
