# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# For tests that follow the manual.

# commands FILE HEADING N: the Nth block of commands in that section of the project's FILE.
commands()
{
	awk -v heading="## $2" -v n="$3" '/^## / { here = $0 == heading } here && /^```/ { fences++; next }
		here && fences == 2 * n - 1 { print; found = 1 } END { exit !found }' "$YONDER_ROOT/$1"
}

# In a guest, where the tests are root.
sudo()
{
	"$@"
}
