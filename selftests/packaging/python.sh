#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The Python package as installed, its types, and building where Python's headers are missing.

. selftests/support/tap.sh

prefix=$(mktemp -d)
trap 'rm -rf "$prefix"' EXIT

# installed ARGUMENT...: runs Python where it sees nothing of the tree.
installed()
{
	(cd "$prefix"; PYTHONPATH=${home[0]} /usr/bin/python3 -B "$@")
}

test_finds_the_library_that_was_installed_with_it()
{
	assert_eq "$(installed -c 'import yonder; print(yonder.version())')" "$(<VERSION)"
	assert_match "$(installed -c 'import yonder; print(open("/proc/self/maps").read())')" \
		"$prefix/usr/local/lib/libyonder.so.0"
}

test_the_stub_agrees_with_the_module()
{
	MYPYPATH=${home[0]} installed -m mypy.stubtest --concise yonder._native >&2
}

test_a_program_gets_the_types()
{
	cat >"$prefix/program.py" <<-END
		import yonder
		value: bytes = yonder.Index("name")["key"]
		yonder.Index("name").insert("key", 5)
	END
	assert_fails 1 '^program.py:3: error: Argument 2 to "insert"[^:]*$' \
		installed -m mypy --strict --no-error-summary program.py
}

test_building_without_the_headers()
{
	local tree

	tree=$prefix/yonder-$(<VERSION)
	scripts/build/dist.sh -r "$prefix"
	assert_fails 2 'needs the headers of Python 3.11.*PYTHON= ' \
		make -sC "$tree" userspace PYTHON=/no/python
	make -sC "$tree" install-userspace PYTHON= DESTDIR="$prefix/without" >/dev/null
	assert_eq "$(find "$prefix/without" -path '*python*')" ''
	[[ -x $prefix/without/usr/local/bin/yonder ]]
}

make -s install-userspace DESTDIR="$prefix" PREFIX=/usr/local >/dev/null
home=("$prefix"/usr/local/lib/python3*/dist-packages)
tap_main "$@"
