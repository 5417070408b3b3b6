#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The release tarball, make install and uninstall, and what systemd makes of the installed files.

. selftests/support/tap.sh

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
release=$work/yonder-$(<VERSION)
prefix=$work/prefix
generator=$prefix/lib/systemd/system-generators/yonder-generator

files_in()
{
	(cd "$1"; find . ! -type d | sort)
}

# generate TABLE FSTAB: runs the generator, into $units.
generate()
{
	units=$(mktemp -d "$work/units.XXXXXX")
	printf %b "$1" >"$units.disks"
	printf %b "$2" >"$units.fstab"
	export YONDER_DISKS=$units.disks SYSTEMD_FSTAB=$units.fstab
	"$generator" "$units" 2>"$units.log"
}

test_a_tarball_makes_the_same_tarball()
{
	local copy=$work/copy

	mkdir "$copy"
	scripts/build/dist.sh | tar -C "$copy" -xz --strip-components 1
	make -sC "$copy" dist
	assert_eq "$(tar -tzf "$copy"/build/yonder-*.tar.gz | sort)" "$(scripts/build/dist.sh | tar -tz | sort)"
}

test_uninstall_keeps_only_what_was_edited()
{
	local root=$work/root

	make -sC "$release" install-userspace DESTDIR="$root" >/dev/null
	assert_match "$(<"$root/usr/local/lib/systemd/system/yonderd.service")" \
		'=/etc/yonder/yonder.conf.*ExecStart=/usr/local/bin/yonderd '
	echo SIZE=1G >>"$root/etc/yonder/yonder.conf"
	make -sC "$release" install-userspace DESTDIR="$root" >/dev/null
	assert_eq "$(tail -n 1 "$root/etc/yonder/yonder.conf")" SIZE=1G

	/usr/bin/python3 -m compileall -q "$root"
	make -sC "$release" uninstall DESTDIR="$root"
	assert_eq "$(files_in "$root")" ./etc/yonder/yonder.conf
	assert_eq "$(find "$root" -name yonder)" "$root/etc/yonder"
}

test_another_prefix_holds_everything()
{
	assert_eq "$(files_in "$work/staged" | matching -v "^\.$prefix/")" ''
	assert_eq "$("$prefix/bin/yonder" --version)" "yonder $(<VERSION)"
}

test_the_server_is_confined()
{
	systemd-analyze security --offline=true --threshold=20 \
		"$prefix/lib/systemd/system/yonderd.service" >/dev/null
}

test_the_table_of_disks()
{
	generate '# none\n\n  a.b-c  --size 1G # big\r\n../x\nq --size "1G"\na.b-c\nlast --on [::1]:7' ''
	assert_eq "$(grep -h ^Environment "$units"/yonder-disk@*/*)" \
		$'Environment="OPTIONS=--size 1G"\nEnvironment="OPTIONS=--on [::1]:7"'
	assert_eq "$(grep ^Wants "$units"/yonder.service.d/* | sort)" \
		$'Wants=yonder-disk@a.b-c.service\nWants=yonder-disk@last.service'
	assert_match "$(<"$units.log")" ":4: '../x' is no name.*:5: .*no quotes.*:6: .* on line 3 already"
}

test_fstab_follows_the_disks()
{
	local id=/dev/disk/by-id/yonder

	generate 'a\nb-part1\n' "$id-a-part2 /my\\\\040a ext4 _netdev\n$id-b-part1 /b ext4 ro,_netdev
		$id-c /c ext4 defaults\n/dev/sda /d ext4 defaults"
	grep -qx Requires=yonder-disk@a.service "$units"/'my\x20a.mount.d'/*
	grep -qx Requires=yonder-disk@b-part1.service "$units"/b.mount.d/*
	assert_eq "$(<"$units.log")" "yonder-generator: $units.fstab: /c needs the option _netdev"
	[[ ! -e $units/c.mount.d && ! -e $units/d.mount.d ]]
}

test_a_shutdown_may_take_any_time()
{
	generate '' ''
	assert_eq "$(grep -lx JobTimeoutSec=infinity "$units"/{reboot,poweroff}.target.d/* | wc -l)" 2
}

test_systemd_finds_no_fault()
{
	local examples=$prefix/etc/yonder/disks

	generate "$(sed -n 's/^#\([a-z]\)/\1/p' "$examples")" "$(sed -n 's,^# */dev,/dev,p' "$examples")"
	/lib/systemd/system-generators/systemd-fstab-generator "$units"{,,} 2>/dev/null
	assert_eq "$(SYSTEMD_UNIT_PATH=$units:$prefix/lib/systemd/system:/lib/systemd/system \
		systemd-analyze verify --man=no scratch.mount run-yonderd.mount \
		yonder{,d,d-store,d-linger,-disks,-disk@swap-a}.service 2>&1)" ''
}

scripts/build/dist.sh -r "$work"
make -sC "$release" install-userspace PREFIX="$prefix" DESTDIR="$work/staged" >/dev/null
ln -s "$work/staged$prefix" "$prefix"
tap_main "$@"
