#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Joins many programs' TAP into one stream, and counts. Each program's output
# stands between "@begin NAME" and "@end STATUS". "@exit STATUS NAME" reports
# on something that ran programs. A skip, a wrong or missing plan, and a bad
# exit status that no failed case explains each count as a failure.

# mawk would wait for a full buffer of input.
awk=(awk)
[[ $(awk -W version 2>&1) != mawk* ]] || awk+=(-W interactive)

# shellcheck disable=SC2016 # the dollars are awk's
exec "${awk[@]}" '
function result(ok, title) {
	print (ok ? "ok " : "not ok ") (passed + failed + 1) " " title
	if (ok)
		passed++
	else
		failures[++failed] = title
}

function finish(status) {
	if (plan == "" || plan == 0)
		result(0, name ": no plan (exit status " status ")")
	else if (plan != seen)
		result(0, name ": ran " seen " of " plan " cases (exit status " status ")")
	else if (status != 0 && failed == failed_before)
		result(0, name ": exit status " status)
	name = ""
}

BEGIN { print "TAP version 13" }

/^@begin / {
	name = $2; plan = ""; seen = 0; failed_before = failed
	next
}
/^@end / { finish($2); fflush(); next }
/^@exit / {
	if (name != "")
		finish($2)
	else if ($2 != 0 && failed == failed_at_exit)
		result(0, $3 ": exit status " $2)
	failed_at_exit = failed
	next
}
name != "" && /^1\.\.[0-9]+/ { plan = substr($1, 4) + 0; next }
name != "" && /^(not )?ok( |$)/ {
	title = $0
	sub(/^(not )?ok *[0-9]* *(- )?/, "", title)
	skipped = sub(/# *([Ss][Kk][Ii][Pp]|XFAIL|T[O]DO)/, "was skipped:", title)
	seen++
	result($1 == "ok" && !skipped, name ": " title)
	fflush()
	next
}
# What the kselftest harness says about tests that are going well.
/^$|^TAP version|^# +(RUN|OK) |^# (Starting [0-9]+ tests|PASSED:|Totals:)/ { next }
{ print (/^#/ ? "" : "# ") $0; fflush() }

END {
	print "1.." (passed + failed)
	for (i = 1; i <= failed; i++)
		print "# failed: " failures[i]
	print (passed + 0) " passed, " (failed + 0) " failed"
	exit failed || !passed
}
'
