#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: none, but for `make soak`
#
# The README's two hosts, from packages to power-off, under systemd. Both lend
# and borrow, and `second` has a filesystem and swap in its fstab.

set -euo pipefail
# shellcheck source=selftests/lib/packages.sh
. "$(dirname "$0")/../lib/packages.sh"

# In a guest: the host delivers it.
scp()
{
	cp "$1" "$2" "$SCRATCH/sent"
	echo "${3#192.0.2.2:}${2##*/}" >"$SCRATCH/sent-to"
}

# In a guest: make a plain host of what the build machine has. Little is left to
# start, but the targets and their order are systemd's own.
become_plain_host()
{
	modprobe ext4
	prepare_host
	rm -rf /.dockerenv /usr/sbin/policy-rc.d /etc/{systemd/system,fstab} /lib/systemd/system/*.target.wants
	find /lib/systemd/system-generators /lib/udev/rules.d ! -type d \
		! -name '*fstab*' ! -name '99-systemd*' -delete
	mkdir -p /etc/systemd/{system/{sysinit,multi-user}.target.wants,journald.conf.d}
	ln -s /lib/systemd/system/systemd-{journald,udevd}.service /etc/systemd/system/sysinit.target.wants
	ln -s /lib/systemd/system/remote-fs.target /etc/systemd/system/multi-user.target.wants
	ln -s /lib/systemd/system/multi-user.target /etc/systemd/system/default.target
	ln -s /dev/null /etc/systemd/system/systemd-tmpfiles-setup.service
	printf '[Journal]\nStorage=volatile\nReadKMsg=no\nForwardToConsole=yes\n' \
		>/etc/systemd/journald.conf.d/test.conf
	printf '[Manager]\nShowStatus=no\nStatusUnitFormat=name\n' >/etc/systemd/system.conf
}

add_disks()
{
	cat >>/etc/yonder/disks <<-END
		scratch --size 8M --format ext4 --on 192.0.2.1
		swap-b --size 4M --format swap
	END
	cat >/etc/fstab <<-END
		/dev/disk/by-id/yonder-scratch /scratch ext4 _netdev,nofail 0 2
		/dev/disk/by-id/yonder-swap-b none swap nofail 0 0
	END
}

# In a guest: await UNIT...
await()
{
	local unit

	for unit; do
		wait_until 60 eval "systemctl -q is-active ${unit@Q} 2>/dev/null || ! sleep 0.5" && continue
		systemctl --no-pager list-jobs >&2
		fail "$unit did not start"
	done
}

# In a guest: second_server STORE FILE. One runs for a moment, from a copy of the unit, and leaves FILE.
second_server()
{
	[[ -e /run/other.conf ]] || sed 's,^EnvironmentFile=.*,EnvironmentFile=/run/other.conf,' \
		/lib/systemd/system/yonderd.service >/run/systemd/system/other.service
	printf '%s\n' LISTEN=0.0.0.0:9700 SIZE=8M ON_STOP= "OPTIONS=--store $1" >/run/other.conf
	systemctl start other
	systemctl stop other
	assert_eq "$(systemctl show -P Result other)" success
	test -s "$2"
}

on_both()
{
	local job

	job=$(guest_spawn second "$@")
	guest_run first "$@" && guest_wait "$job"
}

# follow_readme N: the Nth of the five commands.
follow_readme()
{
	local line

	line=$(readme 1 | sed -n "$1p")
	case $line in
	*'# on both'*) on_both as_operator "$line" ;;
	*'# on the first'*) guest_run first as_operator "$line" ;;
	*) fail "the README does not say where to run '$line'" ;;
	esac &>>"$SCRATCH/readme.log" || fail "'$line' failed: $(tail "$SCRATCH/readme.log")"
}

installed()
{
	on_both become_plain_host
	follow_readme 1
}

booted()
{
	once installed
	follow_readme 2
	follow_readme 3
	guest_run second "cp -p $SCRATCH/sent $(<"$SCRATCH/sent-to")"
	follow_readme 4
	guest_run second add_disks
	guest_start_systemd first
	guest_start_systemd second
	on_both await multi-user.target
}

pooled()
{
	once booted
	follow_readme 5
	guest_run second await scratch.mount 'dev-disk-by\x2did-yonder\x2dswap\x2db.swap'
}

loaded()
{
	once pooled
	write_words
	guest_run first as_operator 'yonder status --wait 30; yonder index create list --mode 644 --on 192.0.2.2
		yonder load list words' >/dev/null
}

powered_off()
{
	once loaded
	guest_run second 'echo last >/scratch/word'
	guest_poweroff second 'systemctl start --no-block poweroff.target'
}

# in_order FILE TEXT...
in_order()
{
	local rest text

	rest=$(<"$1")
	for text in "${@:2}"; do
		[[ $rest == *"$text"* ]] || fail "no '$text' in its place among: ${*:2}"
		rest=${rest#*"$text"}
	done
}

test_a_borrower_boots_while_the_pool_is_down()
{
	once booted
	wait_until 60 grep -q "waiting for 'scratch'" "$GUEST_STATE/second/console"
	assert_eq "$(guest_run second 'systemctl is-active yonder yonder-disk@scratch scratch.mount | xargs')" \
		'active activating inactive'
	assert_eq "$(grep -i 'ordering cycle' "$GUEST_STATE/second/console" || true)" ''
}

test_the_readme_makes_a_pool()
{
	once pooled
	assert_match "$(guest_run second as_operator "$(readme 2)")" \
		$'192.0.2.1:9663 +up.*192.0.2.2:9663 +up.*\nyonder\tover there$'
}

test_the_server_runs_confined()
{
	once pooled
	# shellcheck disable=SC2016 # the guest expands these
	assert_match "$(guest_run first 'cd /proc/$(systemctl show -P MainPID yonderd)
		stat -c %U .; cat oom_score_adj status limits')" \
		$'^yonderd\n-1000\n.*NoNewPrivs:\t1\nSeccomp:\t2\n.*locked memory +unlimited'
	assert_eq "$(grep -E 'paged out|OOM killer' "$GUEST_STATE/first/console" || true)" ''
}

test_stores_work_in_confinement()
{
	once pooled
	guest_run first second_server shm:lent /dev/shm/lent
	guest_run first second_server file:/var/lib/yonderd/image /var/lib/yonderd/image
}

test_the_group_may_use_the_pool()
{
	once loaded
	guest_run second as_operator 'setpriv --reuid nobody --regid nogroup --groups yonder yonder scan list' |
		cmp - "$DEBS/words"
	assert_fails 3 "the group 'yonder'" \
		guest_run second as_operator 'setpriv --reuid nobody --regid nogroup --clear-groups yonder status'
}

test_a_disk_keeps_its_files()
{
	once pooled
	guest_run second 'echo kept >/scratch/file; systemctl stop yonder-disk@scratch
		test ! -e /scratch/file; udevadm settle; systemctl start /scratch'
	assert_eq "$(guest_run second cat /scratch/file)" kept
}

test_shutdown_goes_in_order()
{
	local console=$GUEST_STATE/second/console

	once powered_off
	in_order "$console" 'Unmounted scratch.mount' 'Stopped yonder-disk@scratch' 'Stopping yonderd' \
		'Stopped yonderd' 'Stopped yonder.service'
	in_order "$console" 'Deactivated swap dev-disk-by' 'Stopped yonder-disk@swap-b' 'Stopping yonderd'
	assert_eq "$(grep -E 'yonder.*: (Failed|Control process exited)' "$console" || true)" ''
	assert_eq "$(guest_run first as_operator 'yonder disk attach scratch >/dev/null
		wait_until 20 test -e /dev/disk/by-id/yonder-scratch
		mount /dev/disk/by-id/yonder-scratch /mnt; cat /mnt/word; umount /mnt')" last
}

test_a_lender_drains_first()
{
	once powered_off
	guest_run first as_operator 'yonder scan list' | cmp - "$DEBS/words"
}

offer_this_build
guest_boot first second
tap_main "$@"
