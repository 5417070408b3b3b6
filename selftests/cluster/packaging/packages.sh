#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# The Debian packages, installed in one guest as the README says. Two servers there
# stand for its two hosts; boot.sh has the hosts, and systemd.
#
# The long form builds the packages as `make deb` does, and the module by DKMS.

. selftests/support/packages.sh

# In the guest: there is nobody to copy the key to, and no service manager.

scp()
{
	[[ -s $2 ]]
}

systemctl()
{
	# shellcheck source=/dev/null
	. /etc/yonder/yonder.conf
	server_spawn 9663 "$SIZE" --key-file /etc/yonder/pool.key
	server_start 9664 "$SIZE" --key-file /etc/yonder/pool.key
	server_wait 9663
	yonder key load /etc/yonder/pool.key
	modprobe yonder "servers=${SERVERS/192.0.2.2/192.0.2.1:9664}"
}

# Builds the module from its package, in trees of DKMS's own.
offer_a_release()
{
	local trees=$SCRATCH/dkms dkms kernel module

	dkms=$("$YONDER_ROOT/scripts/build/unpack.sh" dkms)/usr/sbin/dkms
	kernel=$("$YONDER_ROOT/scripts/guest/kernel.sh" "$KVER")
	module=yonder/$(<"$YONDER_ROOT/VERSION")
	"$YONDER_ROOT/scripts/build/deb.sh" "$DEBS" >/dev/null
	mkdir -p "$trees/state"
	dpkg-deb -x "$DEBS"/yonder-dkms_*.deb "$trees"
	# BTF would need pahole.
	if ! MAKEFLAGS=CONFIG_DEBUG_INFO_BTF_MODULES='' "$dkms" build "$module" -k "$(<"$kernel/release")" \
		--kernelsourcedir "$kernel/build" --sourcetree "$trees/usr/src" \
		--dkmstree "$trees/state" --installtree "$trees" &>"$SCRATCH/dkms.log"; then
		tail -n 30 "$SCRATCH/dkms.log" "$trees/state/$module/build/make.log" >&2
		die "DKMS did not build the module"
	fi
	offer_module "$trees/state/$module"/*/*/module/yonder.ko*
}

pooled()
{
	# Its helper for systemd takes seconds, several times over.
	guest_run host 'prepare_host; ln -sf false /usr/bin/deb-systemd-helper'
	guest_run host as_operator "$(readme 1)" &>"$SCRATCH/readme.log" || fail "$(tail "$SCRATCH/readme.log")"
}

loaded()
{
	once pooled
	write_words
	guest_run host as_operator 'yonder status --wait 30; yonder index create list; yonder load list words' >/dev/null
}

test_lintian_finds_no_error()
{
	assert_eq "$(cd "$DEBS"; printf '%s\n' *.deb | cut -d_ -f1 | LC_ALL=C sort | xargs)" \
		'libyonder-dev libyonder0 python3-yonder yonder yonder-dkms'
	lintian --allow-root --fail-on error "$DEBS"/*.changes >&2
}

test_dkms_gets_all_the_source()
{
	local name

	dpkg-deb -x "$DEBS"/yonder-dkms_*.deb "$SCRATCH/source"
	for name in Kbuild VERSION kernel uapi; do
		diff -r "$YONDER_ROOT/$name" "$SCRATCH"/source/usr/src/yonder-*/"$name"
	done
}

test_the_readme_makes_a_pool()
{
	assert_eq "$(readme 1 | wc -l)" 5
	once pooled
	assert_match "$(guest_run host cat /run/dkms-called)" "^yonder $(<"$YONDER_ROOT/VERSION") "
	assert_match "$(guest_run host as_operator "$(readme 2)")" $':9663 +up.*:9664 +up.*\nyonder\tover there$'
}

test_the_main_job()
{
	once loaded
	guest_run host as_operator 'yonder scan list' | cmp - "$DEBS/words"
	assert_eq "$(guest_run host as_operator \
		"python3 -c 'import yonder; print(yonder.Index(\"list\")[b\"AA\"].decode())'")" \
		"$(sed -n 's/^AA\t//p' "$DEBS/words")"
}

test_the_selftests_run_on_this_pool()
{
	once loaded
	assert_match "$(guest_run host "unset YONDER_SOAK; scripts/test/real_pool.sh ${pool_tests[*]}")" \
		'[1-9][0-9]* passed, 0 failed$'
	guest_run host yonder scan list | cmp - "$DEBS/words"
}

pool_tests=(build/selftests/guest/api/uapi)
if [[ -n ${YONDER_SOAK-} ]]; then
	read -ra pool_tests <<<"$(make -s print-pool-tests)"
	offer_a_release
else
	offer_this_build
fi
make -sC "$YONDER_ROOT" "${pool_tests[@]}" >&2
guest_boot host
tap_main "$@"
