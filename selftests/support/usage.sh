# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# What a process has taken of its host's CPUs. Source it.

# wakeups PID
wakeups()
{
	awk '/^voluntary_ctxt/ { sum += $2 } END { print sum }' /proc/"$1"/task/*/status
}

# cpu_ns PID [THREAD_NAME]
cpu_ns()
{
	local task ns sum=0

	for task in /proc/"$1"/task/*; do
		[[ $# == 1 || $(<"$task/comm") == "$2" ]] || continue
		read -r ns _ <"$task/schedstat"
		sum=$((sum + ns))
	done
	echo $sum
}
