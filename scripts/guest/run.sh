#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only

set -euo pipefail

usage()
{
	cat <<-END
		usage: [NIC=NAME] scripts/guest/run.sh [-k KVER] [-c CPUS] [-m MEMORY] [-t SECONDS] [-n] [-i] [COMMAND...]

		Builds, boots a guest, starts two servers, loads the module, and runs COMMAND
		at the top of the checkout. With no COMMAND, gives a prompt.
		-n builds, starts and loads nothing of Yonder.
		-i gives the guest one CPU, on which each instruction takes a nanosecond.
		KVER is 6.1, 6.12, newest or debug. NIC is connectx (the default), broadcom, intel or plain.
	END
}

cpus=2 memory=1G limit='' bare=''
while getopts k:c:m:t:nih option; do
	case $option in
	k) KVER=$OPTARG ;;
	c) cpus=$OPTARG ;;
	m) memory=$OPTARG ;;
	t) limit=$OPTARG ;;
	n) bare=1 ;;
	i) ICOUNT=1 ;;
	h) usage && exit ;;
	*) usage >&2 && exit 2 ;;
	esac
done
shift $((OPTIND - 1))

# shellcheck source=scripts/guest/guests.sh
. "$(dirname "$0")/guests.sh"

boot()
{
	guest_boot --cpus "$cpus" --memory "$memory" --limit $((limit + 120)) "$@" solo
	[[ -n $bare ]] || guest_run solo pool_start
}

# In the guest, on the serial port that QEMU joins to this terminal.
prompt()
{
	export TERM=$1
	{
		stty rows "$2" cols "$3" 115200
		setsid -wc bash --rcfile scripts/guest/bashrc -i || true
	} <>/dev/ttyS1 >&0 2>&0
}

interact()
{
	local modes rows columns status=0

	modes=$(stty -g </dev/tty) || die "a prompt needs a terminal; give a command instead"
	read -r rows columns < <(stty size </dev/tty)
	boot --terminal
	guest_run -t "$limit" solo prompt "${TERM:-vt100}" "$rows" "$columns" || status=$?
	stty "$modes" </dev/tty
	return $status
}

[[ -n $bare ]] || make -C "$YONDER_ROOT" KVER="$KVER" all >&2
[[ $NIC == plain ]] || make -s -C "$YONDER_ROOT" KVER="$KVER" nic >&2

if (($#)); then
	limit=${limit:-300}
	boot
	guest_run -t "$limit" solo "$@"
else
	limit=${limit:-14400}
	interact
fi
