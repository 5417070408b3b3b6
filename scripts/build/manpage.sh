#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# manpage.sh TEMPLATE PROGRAM: prints the man page. The line @COMMANDS@ or
# @OPTIONS@ is replaced by what PROGRAM's --help says, so the two cannot drift apart.

set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../common.sh"

template=$1 program=$2 version=$(<"$YONDER_ROOT/VERSION")

# From --help to roff. With a command's name, the usage, summary and example too.
convert()
{
	sed "s/\\\\/\\\\e/g; s/-/\\\\-/g; s/'/\\\\(aq/g" | awk -v command="${1-}" '
		function text(line) { sub(/^ +/, "", line); if (line != "") print "\\&" line }
		example { print ".PP\n.EX"; text("$" substr($0, 2)); print ".EE"; next }
		match($0, /^  \\-[^ ]*(, [^ ]+)*( [^ ]+)?/) {
			tag = substr($0, 3, RLENGTH - 2)
			rest = substr($0, RLENGTH + 1)
			if (tag !~ /,/)
				sub(/ /, " \\fI", tag)
			print ".TP\n\\fB" tag "\\fR"
			text(rest)
			option = 1
			next
		}
		option && /^   / { text($0); next }
		{ option = 0 }
		command == "" { next }
		/^usage: / { print ".SS " substr($0, 8); next }
		/^Example:/ { example = 1; next }
		{ text($0) }'
}

commands()
{
	local command

	"$program" --help | sed -n 's/^  \(.\{16\}\).*/\1/p' | while read -r command; do
		# shellcheck disable=SC2086 # one word or two
		"$program" $command --help | convert "$command"
	done
}

while IFS= read -r line; do
	case $line in
	@COMMANDS@) commands ;;
	@OPTIONS@) "$program" --help | convert ;;
	*) printf '%s\n' "${line//@VERSION@/$version}" ;;
	esac
done <"$template"
