#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The man pages and the completion, as installed, cover every command and option.

. selftests/support/tap.sh

prefix=$(mktemp -d)
trap 'rm -rf "$prefix"' EXIT
share=$prefix/usr/local/share

# The commands as the sources define them, so as not to rest on --help alone.
mapfile -t commands < <(grep -rhoP '^\t\t\.name = "\K[a-z -]+(?=",$)' userspace/cli)

# options_of COMMAND...: those that its --help lists.
options_of()
{
	"$@" --help | matching -oP '^  \K--[a-z-]+|^  --help, \K--version'
}

rendered()
{
	groff -man -Tascii -P-cbou -rLL=500n "$share/man/$1"
}

# completes LINE: what Tab offers at its end, in one line.
completes()
{
	local COMP_LINE=$1 COMP_POINT=${#1} COMPREPLY

	_yonder "${1%% *}" "${1##*[ :=]}"
	echo "${COMPREPLY[*]}"
}

test_man_pages_are_well_formed()
{
	local page

	for page in man1/yonder.1 man8/yonderd.8 man3/libyonder.3 man4/yonder.4; do
		assert_eq "$(groff -man -ww -z "$share/man/$page" 2>&1)" ''
	done
}

test_every_command_and_its_options()
{
	local page command words section option offered

	assert_le 30 ${#commands[@]}
	page=$(rendered man1/yonder.1)
	for command in "${commands[@]}"; do
		read -ra words <<<"$command"
		section=$(sed -En "/^   yonder $command( |\$)/,/^ +\\$ yonder $command/p" <<<"$page")
		assert_match "$section" "^   yonder $command.*\\$ yonder $command"
		assert_match " $(completes "yonder ${command%?}") " " ${words[-1]} "
		offered=$(completes "yonder $command --")
		for option in $(options_of yonder "${words[@]}"); do
			assert_match "$section" $'\n'" +${option}[[:space:]]"
			assert_match " $offered " " $option "
		done
	done
}

test_every_option_of_the_server()
{
	local page offered option count=0

	page=$(rendered man8/yonderd.8 | sed -n '/^OPTIONS/,/^SIGNALS/p')
	offered=$(completes 'yonderd --')
	while read -r option; do
		assert_match "$page" " --${option}[[:space:],]"
		assert_match " $offered " " --$option "
		count=$((count + 1))
	done < <(grep -rhoP '\{ "\K[a-z-]+(?=", \w+_argument)' userspace/server)
	assert_le 11 "$count"
	assert_match "$(yonderd --help)" 'Example:.  yonderd --listen'
}

test_completion_of_values()
{
	local real

	# A pool that needs no module.
	real=$(command -v yonder)
	mkdir "$prefix/bin"
	cat >"$prefix/bin/yonder" <<-END
		#!/bin/sh
		case "\$*" in
		'index list') printf 'NAME  USED\nusers  1\nurls  2\n' ;;
		'region list') printf 'NAME  SIZE\nscratch  1\n' ;;
		'server list') printf 'SERVER  STATE\n192.0.2.1:9663  up\n192.0.2.1:9700  up\n' ;;
		*) exec "$real" "\$@" ;;
		esac
	END
	chmod +x "$prefix/bin/yonder"
	PATH=$prefix/bin:$PATH

	assert_eq "$(completes 'yonder get u')" 'urls users'
	assert_eq "$(completes 'yonder scan --limit 5 --reverse us')" users
	assert_eq "$(completes 'yonder get users u')" ''
	assert_eq "$(completes 'yonder index create u')" ''
	assert_eq "$(completes 'yonder disk attach ')" scratch
	assert_eq "$(completes 'yonder chmod 600 ')" 'scratch urls users'
	assert_eq "$(completes 'yonder server remove 192.0.2.1:97')" 9700
	assert_eq "$(completes 'yonder load users --format ')" 'csv mdb tsv'
	assert_eq "$(completes 'yonder load users --format=c')" csv
	assert_eq "$(completes 'yonder nonsense --')" ''
}

test_completion_of_files()
{
	# shellcheck disable=SC2317 # the completion calls it
	compopt() { echo "$*"; }

	assert_eq "$(completes 'yonder load users ')" '-o default'
	assert_eq "$(completes 'yonder bench merge a b ')" '-o default'
	assert_eq "$(completes 'yonderd --key-file ')" '-o default'
	assert_eq "$(completes 'yonder scan users --limit ')" ''
}

make -s install-userspace DESTDIR="$prefix" PREFIX=/usr/local >/dev/null
# shellcheck source=userspace/completion/yonder
. "$share/bash-completion/completions/yonderd"
tap_main "$@"
