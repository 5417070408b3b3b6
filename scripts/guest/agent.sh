#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Process 1 of a running guest. Each line from the host, on descriptor 3, names
# a job: a directory in the scratch space with a `command`, beside which this
# leaves `pid`, `out`, `err` and, last, `status`. The line "systemd" makes
# that process 1, and a child goes on with the jobs.

export HOME=/root LANG=C PATH=/usr/bin:/bin
# shellcheck source=scripts/guest/pool.sh
. "${0%/*}/pool.sh"
PATH=$YONDER_ROOT/build/bin:$YONDER_ROOT/build/selftests/support/tools:$PATH

# Guests that start from one saved machine would draw the same random numbers.
reseed()
{
	perl -e 'open(my $f, ">", "/dev/urandom") or die; syswrite($f, $ARGV[0]);
		 my $RNDRESEEDCRNG = 0x5207; ioctl($f, $RNDRESEEDCRNG, 0) or die' "$GUEST_SEED"
}

run_job()
{
	set -m
	(
		set -e
		echo "$BASHPID" >"$1/pid"
		# shellcheck source=/dev/null
		. "$1/command"
	) </dev/null >>"$1/out" 2>>"$1/err" &
	wait $! 2>/dev/null
	echo $? >"$1/status"
}

serve()
{
	while read -r job <&3; do
		if [[ $job == systemd ]]; then
			serve &
			exec -c /lib/systemd/systemd 3<&-
		fi
		run_job "$job" 3<&- &
	done
}

set -e
cd "$YONDER_ROOT"
ulimit -l unlimited
reseed
nic_add "$NIC"
echo 7 >/proc/sys/kernel/printk
: >"${1%/*}/ready"
set +e

serve
