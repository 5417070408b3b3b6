#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: none, but for `make soak`
#
# The README's two hosts, from packages through reboots and power cuts, under systemd.
# Both lend and borrow, and `second` has a filesystem and swap in its fstab, which lie
# on `first`. Each host's /var/lib/yonderd is an ext4 in a file that outlasts its guest.

. selftests/support/packages.sh

SWAP='dev-disk-by\x2did-yonder\x2dswap\x2db.swap'
IMAGE=/var/lib/yonderd/store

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
	modprobe -a ext4 loop
	mkdir -p /var/lib/yonderd
	mount -o loop "$SCRATCH/$GUEST_NAME.ext4" /var/lib/yonderd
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

# In a guest: keep what has been installed and configured, for its next boots.
keep_files()
{
	{ dpkg -L yonder; find /etc/{yonder,systemd/system,passwd,group}; echo /etc/fstab; } |
		tar -cPf "$SCRATCH/$GUEST_NAME.tar" --no-recursion -T - --ignore-failed-read 2>/dev/null
}

restore_files()
{
	become_plain_host
	tar -xPf "$SCRATCH/$GUEST_NAME.tar" --keep-directory-symlink --no-overwrite-dir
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
		if wait_until 60 eval "systemctl -q is-active ${unit@Q} 2>/dev/null || ! sleep 0.5"; then
			continue
		fi
		systemctl --no-pager list-jobs >&2
		fail "$unit did not start"
	done
}

# In a guest: second_server STORE FILE. One runs for a moment, from a copy of the unit, and leaves FILE.
second_server()
{
	[[ -e /run/other.conf ]] || sed 's,^EnvironmentFile=.*,EnvironmentFile=/run/other.conf,' \
		/lib/systemd/system/yonderd.service >/run/systemd/system/other.service
	printf '%s\n' LISTEN=0.0.0.0:9700 SIZE=8M "OPTIONS=--store $1" >/run/other.conf
	systemctl start other
	systemctl stop other
	assert_eq "$(systemctl show -P Result other)" success
	test -s "$2"
}

on_both()
{
	guest_each 'first second' "$@"
}

# shut_down reboot|poweroff HOST...: all at once. A guest that reboots ends, until boot_again.
shut_down()
{
	local host

	for host in "${@:2}"; do
		: >"$GUEST_STATE/$host/dismissed"
		guest_spawn "$host" systemctl start --no-block "$1.target" >/dev/null
	done
	for host in "${@:2}"; do
		wait_until 200 qemu_is_down "$GUEST_STATE/$host" || fail "$host did not finish its $1"
		cp "$GUEST_STATE/$host/console" "$SCRATCH/$host.console"
		grep -qE 'reboot: (Restarting system|Power down)' "$SCRATCH/$host.console"
	done
}

# shut_down_cleanly HOST...: a reboot in which no unit fails, and each store is saved.
shut_down_cleanly()
{
	local host

	shut_down reboot "$@"
	for host; do
		assert_eq "$(sed -n '/Stopping yonderd-linger/,$p' "$SCRATCH/$host.console" |
			matching -iE '(yonder|scratch).*: (Failed|Control process exited)|ordering cycle|I/O error')" ''
		in_order "$SCRATCH/$host.console" 'Stopped yonderd.service' "in $IMAGE" 'Unmounted run-yonderd'
	done
}

boot_again()
{
	local host

	guest_boot "$@"
	guest_each "$*" restore_files
	for host; do
		guest_start_systemd "$host"
	done
	guest_each "$*" await multi-user.target yonder.service yonderd.service
	on_both as_operator 'yonder status --wait 30' >/dev/null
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
	guest_run second await scratch.mount "$SWAP"
	on_both keep_files
}

loaded()
{
	once pooled
	write_words
	guest_run first as_operator 'yonder status --wait 30; yonder index create list --mode 644 --on 192.0.2.2
		yonder load list words' >/dev/null
}

server_ids()
{
	guest_run first 'cat /sys/kernel/yonder/servers/*/id | xargs'
}

has_the_words()
{
	guest_run "$1" as_operator 'yonder scan list' | cmp - "$DEBS/words"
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
	assert_eq "$(guest_run second 'systemctl show -P ActiveState yonder yonder-disk@scratch scratch.mount' | xargs)" \
		'active activating inactive'
	assert_eq "$(matching -i 'ordering cycle' "$GUEST_STATE/second/console")" ''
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
	assert_eq "$(matching -E 'paged out|OOM killer' "$GUEST_STATE/first/console")" ''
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

test_a_restart_a_crash_and_an_upgrade_lose_nothing_and_save_nothing()
{
	local ids saves

	once loaded
	ids=$(server_ids)
	saves=$(matching -c "in $IMAGE" "$GUEST_STATE/second/console")
	guest_run second 'systemctl kill -s KILL yonderd; sleep 1'
	guest_run second await yonderd.service
	guest_run second 'echo upgraded >/scratch/word'
	guest_run second as_operator "$(commands docs/procedures.md Upgrading 1)" >/dev/null
	guest_run second as_operator "$(commands docs/procedures.md Upgrading 2)" >/dev/null
	guest_run second await "$SWAP"

	has_the_words first
	assert_eq "$(guest_run second cat /scratch/word) $(server_ids)" "upgraded $ids"
	assert_eq "$(matching -c "in $IMAGE" "$GUEST_STATE/second/console")" "$saves"
}

# In a guest: hold the save up for longer than its unit allows one that has got nowhere.
save_slowly()
{
	local saver

	mkdir -p /run/systemd/system/yonderd-store.service.d
	printf '[Service]\nTimeoutStopSec=4\n' >/run/systemd/system/yonderd-store.service.d/test.conf
	systemctl daemon-reload
	systemctl stop --no-block yonderd-store
	until saver=$(pgrep -f 'yonderd .* --unload$'); do :; done
	until (($(sed -n 's/^wchar: //p' "/proc/$saver/io") > 2 << 20)); do :; done
	kill -STOP "$saver"
	sleep 6
	kill -CONT "$saver"
	wait_until 60 test ! -e "/proc/$saver"
	rm -r /run/systemd/system/yonderd-store.service.d
}

test_a_save_has_time_and_room()
{
	once loaded
	guest_run second as_operator 'yonder region create ballast 96M --on 192.0.2.2'
	guest_run second 'fallocate -l 1G /var/lib/yonderd/filler 2>/dev/null || true'
	assert_fails 3 "saving .* $IMAGE has room for" \
		guest_run second as_operator 'yonder server resize 192.0.2.2 256M'
	guest_run second save_slowly
	assert_eq "$(guest_run second 'systemctl show -P Result yonderd-store; ls /run/yonderd')" success

	guest_run second as_operator 'systemctl daemon-reload; systemctl start yonderd
		yonder status --wait 30; yonder region drop ballast; rm /var/lib/yonderd/filler' >/dev/null
	has_the_words second
	assert_eq "$(guest_run second 'systemctl show -P JobTimeoutUSec reboot.target poweroff.target | xargs')" \
		'infinity infinity'
}

# In a guest: a disk that systemd does not know to be remote. Makes it if it is missing.
mount_by_hand()
{
	yonder disk setup manual --size 4M --format ext4 --on 192.0.2.1 &>/dev/null
	wait_until 20 test -e /dev/disk/by-id/yonder-manual
	mount /dev/disk/by-id/yonder-manual /mnt
}

# Nothing that these write is synced before the shutdown.
test_one_host_reboots()
{
	local ids

	once loaded
	ids=$(server_ids)
	guest_run second as_operator 'mount_by_hand; echo one | tee /scratch/word >/mnt/word'
	shut_down_cleanly second
	in_order "$SCRATCH/second.console" 'Unmounted scratch.mount' 'Stopped yonder-disk@scratch' \
		'Stopped yonder-disks' 'Stopping yonderd.service' 'Stopped yonder.service'
	in_order "$SCRATCH/second.console" 'Deactivated swap dev-disk-by' 'Stopped yonder-disk@swap-b' \
		'Stopping yonderd.service'

	boot_again second
	guest_run second await scratch.mount "$SWAP"
	has_the_words first
	assert_eq "$(guest_run second as_operator 'mount_by_hand; cat /scratch/word /mnt/word' | xargs)" 'one one'
	assert_eq "$(server_ids)" "$ids"
}

test_both_hosts_reboot_at_once()
{
	local ids

	once loaded
	ids=$(server_ids)
	guest_run second 'echo both >/scratch/word'
	shut_down_cleanly first second
	boot_again first second
	guest_run second await scratch.mount "$SWAP"
	has_the_words second
	assert_eq "$(guest_run second cat /scratch/word) $(server_ids)" "both $ids"
	guest_run first as_operator 'yonder doctor' >/dev/null
}

# The disk is lost with `first`. No boot makes an empty one until that has been accepted.
test_a_power_cut_is_a_loss_that_must_be_accepted()
{
	local before after

	once loaded
	read -ra before < <(server_ids)
	guest_run second systemctl stop yonder-disk@{scratch,swap-b}
	guest_kill first
	shut_down poweroff second
	boot_again first second
	read -ra after < <(server_ids)
	grep -q 'all that it held is LOST' "$GUEST_STATE/first/console"
	[[ ${after[0]} != "${before[0]}" && ${after[1]} == "${before[1]}" ]]
	has_the_words first

	guest_run second await "$SWAP"
	guest_run second wait_until 60 systemctl -q is-failed yonder-disk@scratch
	assert_fails 1 'accept-loss' guest_run second as_operator 'yonder doctor'
	guest_run first as_operator 'yonder doctor --accept-loss' >/dev/null
	guest_run second 'systemctl start /scratch; test ! -e /scratch/word'
}

# In a guest: cut each wait of a shutdown from 90 s. A mount goes by the limit for starting.
be_impatient()
{
	printf '%s\n' DefaultTimeout{Start,Stop}Sec=4 >>/etc/systemd/system.conf
	sed -i 's/^SERVER_SECONDS=.*/SERVER_SECONDS=4/' /lib/systemd/yonder-release-disks
	echo LINGER=0 >>/etc/yonder/yonder.conf
	systemctl daemon-reload
}

test_a_host_powers_off_without_its_lender()
{
	once loaded
	guest_run second 'echo synced >/scratch/word; sync; be_impatient'
	guest_run first systemctl stop yonderd
	guest_run second 'echo unsynced >/scratch/other'
	shut_down poweroff second
	grep -q "saved .* in $IMAGE" "$SCRATCH/second.console"
	guest_run first systemctl start yonderd
	boot_again second
	guest_run second await scratch.mount
	assert_eq "$(guest_run second cat /scratch/word)" synced
	has_the_words first
}

offer_this_build
for host in first second; do
	mke2fs -qt ext4 -b 4096 "$SCRATCH/$host.ext4" 256M >/dev/null
done
guest_boot first second
tap_main "$@"
