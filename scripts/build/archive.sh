# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
#
# Fetching packages of any Debian release, from the mirrors that this host's apt
# uses. It needs no root, and leaves the host's packages and lists alone. Source it.

# shellcheck source=scripts/build/cache.sh
. "${BASH_SOURCE[0]%/*}/cache.sh"

# mirror LABEL: the address of the host's first source with that label, if it has one.
mirror()
{
	# shellcheck disable=SC2016 # apt expands it
	apt-get indextargets --format '$(REPO_URI)' "Label: $1" 'Created-By: Packages' | sed -n 1p
}

# archive_sources SUITE...
archive_sources()
{
	local suite uri

	for suite; do
		if [[ $suite == *-security ]]; then
			uri=$(mirror Debian-Security)
		else
			uri=$(mirror Debian)
		fi
		[[ -n $uri ]] || die "apt lists no mirror that would have Debian's $suite;" \
			"check its sources, and run 'apt-get update'"
		echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $uri $suite main"
	done
}

# archive_open DIR ARCHITECTURE SUITE...: has `closure` and `unpack` use those suites,
# as on a system with nothing installed. Their lists are kept in DIR/apt until archive_close.
archive_open()
{
	local log

	archive=$1/apt
	mkdir -p "$archive"/{lists/partial,empty}
	archive_sources "${@:3}" >"$archive/sources.list"
	printf '%s\n' 'Package: *' 'Pin: release o=Debian Backports' 'Pin-Priority: 500' \
		>"$archive/preferences"
	cat >"$archive/apt.conf" <<-END
		#clear APT::Update;
		#clear APT::Architectures;
		#clear APT::Default-Release;
		APT { Architecture "$2"; Architectures { "$2"; }; Install-Recommends "false"; };
		Acquire::Languages "none";
		Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
		Dir::State "$archive" { Lists "lists"; status "/dev/null"; };
		Dir::Cache "$archive" { pkgcache "pkgcache.bin"; };
		Dir::Etc { SourceList "$archive/sources.list"; SourceParts "$archive/empty"; };
		Dir::Etc { Preferences "$archive/preferences"; PreferencesParts "$archive/empty"; };
	END
	apt_options=(-c "$archive/apt.conf")
	log=$(apt-get "${apt_options[@]}" -q --error-on=any update 2>&1) ||
		die "cannot fetch the package lists of ${*:3}"$'\n'"$log"
}

archive_close()
{
	rm -r "$archive"
	apt_options=()
}

# closure PACKAGE...: prints those packages and all that they depend on.
closure()
{
	LC_ALL=C apt-get "${apt_options[@]}" --simulate install "$@" | awk '$1 == "Inst" { print $2 }'
}

# unpack_toolchain DIR PACKAGE...: a compiler, with its C library but without its sanitizers.
unpack_toolchain()
{
	local dir=$1 packages

	shift
	packages=$(closure "$@" | grep -vE '^lib([a-z]*san|gprofng)[0-9]')
	mkdir -p "$dir"
	# shellcheck disable=SC2086 # one package a word
	unpack "$dir" $packages
	use_libraries "$dir" "$dir"/usr/{bin,lib*/gcc*}
}

# use_libraries ROOT DIR...: has the programs in each DIR run with the loader and the
# libraries in ROOT, as the host's may be too old. A script takes each program's place.
use_libraries()
{
	local path=$1/usr/lib/x86_64-linux-gnu:$1/lib/x86_64-linux-gnu loader program

	loader=$(find "$1" -name ld-linux-x86-64.so.2 -type f)
	find -H "${@:2}" -type f -executable -print0 | sort -z | while read -r -d '' program; do
		[[ $(LC_ALL=C readelf -l "$program" 2>&1) == *'program interpreter'* ]] || continue
		mv "$program" "$program.elf"
		cat >"$program" <<-END
			#!/bin/sh
			exec ${loader@Q} --library-path ${path@Q} --argv0 "\$0" ${program@Q}.elf "\$@"
		END
		chmod +x "$program"
	done
}
