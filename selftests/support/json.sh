# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
# Reading plain JSON without jq, which is slow to start in a guest.

# field NAME JSON: the value of the first member of that name, without its quotes.
field()
{
	[[ $2 =~ \"$1\":\ *\"?([^\",$'\n']*) ]] || fail "no $1 in $2"
	echo "${BASH_REMATCH[1]}"
}

# fields 'NAME...' ARG...: those of what `yonder ARG... --json` prints, on one line.
fields()
{
	local json name found=()

	json=$(yonder "${@:2}" --json)
	for name in $1; do
		found+=("$(field "$name" "$json")")
	done
	echo "${found[*]}"
}
