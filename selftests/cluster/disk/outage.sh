#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Disks and dirty pages while a server is away. The borrower has a server of its
# own, which stays, and uses one on the lender, which is cut off.

. scripts/guest/guests.sh
. selftests/support/tap.sh
. selftests/support/disks.sh
. selftests/support/servers.sh
. selftests/support/steps.sh

# What follows runs in the borrower.

is_detached()
{
	local disk

	disk=$(disk_of "$1") || return
	[[ -z $disk ]]
}

# mount_new NAME SERVER
mount_new()
{
	local disk

	yonder region create "$1" 4M --on "$2"
	disk=$(yonder disk attach "$1")
	mkfs.ext4 -q -E nodiscard "$disk"
	mkdir -p "/mnt/$1"
	mount "$disk" "/mnt/$1"
}

# swap_to NAME: leaves a file of tmpfs, /run/NAME, in swap there.
swap_to()
{
	swap_on "$1" 4M
	(join_cgroup "$1"; head -c 256K /dev/urandom >"/run/$1")
	wait_until 30 is_in_swap "/sys/fs/cgroup/$1"
}

is_in_swap()
{
	echo 1M 2>/dev/null >"$1/memory.reclaim" || true
	grep -q '^shmem 0$' "$1/memory.stat"
}

# Striped over both servers, with its home on the one that stays.
create_striped()
{
	yonder region create "$1" "$2"
	assert_eq "$(yonder region info "$1" --json | jq -r .home)" "$GUEST_ADDR:9663"
}

prepare()
{
	mount_new patient "$1"
	mount_new forced "$1"
	swap_to swapped
	yonder region create flooded 6M --on "$1"
	yonder disk attach flooded >/dev/null
	yonder region create nearby-disk 6M --on "$GUEST_ADDR"
	yonder disk attach nearby-disk >/dev/null
	yonder region create nearby 6M --on "$GUEST_ADDR"
	yonder region create exited 64K --on "$1"
	create_striped closed 1M
	create_striped written 24M
	create_striped stored 24M
	sysctl -q vm.dirty_bytes=$((4 << 20)) kernel.hung_task_timeout_secs=4
	echo 2 >/sys/module/yonder/parameters/io_timeout
}

flood_disk()
{
	dd status=none if=/dev/zero "of=$(disk_of "$1")" bs=1M count=6 conv=fsync
}

# The kernel starts to slow every writer at three quarters of its limit.
healthy_writers_go_on()
{
	assert_le "$(awk '/^(Dirty|Writeback):/ { kib += $2 } END { print kib }' /proc/meminfo)" 3072
	assert_eq "$(region_steps nearby writer write:0:6M:1 close)" ""
	flood_disk nearby-disk
}

force_off()
{
	local disk

	assert_fails 3 'is in use' yonder disk detach forced
	yonder disk detach forced --force
	is_detached forced

	disk=$(disk_of swapped)
	yonder disk detach swapped --force
	assert_fails 1 'Input/output error' cat /run/swapped
	rm /run/swapped
	swapoff "$disk"
	wait_until 10 is_detached swapped
}

check_patient()
{
	umount /mnt/patient
	e2fsck -fn "$(disk_of patient)" &>/dev/null
	mount "$(disk_of patient)" /mnt/patient
	cmp Makefile /mnt/patient/file
	umount /mnt/patient
}

# While its old filesystem is mounted, a new disk must not get the old one's name.
attach_again()
{
	local old

	old=$(findmnt -n -o SOURCE /mnt/forced)
	assert_ne "$(yonder disk attach forced)" "$old"
	umount /mnt/forced
}

# Unloading is refused until all that was kept has been written.
unload_and_load()
{
	wait_until 30 module_unload 2>/dev/null
	module_load "$1"
}

# Under a reader of a disk, and pages whose writer has gone.
lose_a_server()
{
	local server=$GUEST_ADDR:9664 disk reader writer

	server_start 9664 16M
	yonder server add "$server"
	yonder region create orphaned 64K --on "$server"
	yonder region create doomed 64K --on "$server"
	disk=$(yonder disk attach doomed)
	region_steps orphaned writer write:0:64K:1 mark:1 await:2 &
	writer=$!
	wait_until 30 test -e "$SCRATCH/orphaned.1"
	server_kill 9664
	: >"$SCRATCH/orphaned.2"
	wait "$writer"
	assert_fails 1 'in use' rmmod yonder
	# Kept pages must stay where they are. This would wait for a disk's write-back, so none is due.
	sysctl -q vm.compact_memory=1

	assert_fails 1 'Input/output error' dd "if=$disk" count=1 iflag=direct &
	reader=$!
	wait_until 30 has_requests "$disk"
	yonder server remove "$server" --force
	wait "$reader"
	wait_until 30 kernel_has_logged "writes to 'orphaned' are lost: a server has lost its data"
	yonder disk detach doomed
}

# What follows runs on the host.

# One cut serves all, since noticing it takes most of the time.
test_an_outage_is_waited_out()
{
	local patient flooded forced swapped exited closed written stored name

	guest_run borrower prepare "$(guest_addr lender)"
	exited=$(guest_spawn borrower region_steps exited writer store:0:64K:1 mark:1 await:2)
	written=$(guest_spawn borrower region_steps written writer mark:1 await:2 write:0:512K:1 \
		mark:3 await:4 fill:0:24M:1)
	stored=$(guest_spawn borrower region_steps stored writer overwrite mark:1 await:2 \
		dot:0:512K:1 mark:3 await:4 dot:0:24M:1)
	closed=$(guest_spawn borrower region_steps closed writer mark:1 await:2 write:0:1M:1 mark:3 shut)
	for name in exited written stored closed; do
		marked "$name.1"
	done

	link_cut lender
	touch "$SCRATCH"/{exited,written,stored,closed}.2
	patient=$(guest_spawn borrower dd status=none if=Makefile of=/mnt/patient/file conv=fsync)
	flooded=$(guest_spawn borrower flood_disk flooded)
	forced=$(guest_spawn borrower \
		assert_fails 1 'Input/output error|Read-only' dd if=Makefile of=/mnt/forced/file conv=fsync)
	swapped=$(guest_spawn borrower assert_fails 1 'Input/output error' cat /run/swapped)
	for name in written stored closed; do
		marked "$name.3"
	done

	# Each has twice the dirty limit for the lender.
	touch "$SCRATCH"/{written,stored}.4
	ends_with "$exited"
	ends_with "$closed" 'shut: EIO'
	ends_with "$written" 'fill: EIO'
	ends_with "$stored" 'dot: SIGBUS'
	guest_run borrower healthy_writers_go_on

	guest_run borrower wait_until 30 kernel_has_logged 'requests are waiting for a server'
	guest_run borrower force_off
	guest_wait "$forced"
	guest_wait "$swapped"
	[[ ! -s $patient/status ]] || fail "the write did not wait: $(<"$patient/err")"
	guest_run borrower 'sysctl -q vm.drop_caches=3'
	guest_run borrower "assert_fails 3 'in use|open|down' yonder region drop closed"

	guest_run borrower 'sysctl -q vm.dirty_ratio=20 kernel.hung_task_timeout_secs=120
		echo 30 >/sys/module/yonder/parameters/io_timeout'
	link_restore lender
	guest_wait "$patient"
	guest_wait "$flooded"
	guest_run borrower check_patient
	guest_run borrower attach_again
	guest_run borrower unload_and_load "$servers"
	steps borrower exited reader read:0:64K:1
	steps borrower closed reader read:0:1M:1
	steps borrower written reader read:0:512K:1
	steps borrower stored reader dotted:0:512K:1
}

test_a_loss_ends_the_wait()
{
	guest_run -t 60 borrower lose_a_server
	guest_run borrower unload_and_load "$servers"
}

# poweroff syncs before it tells the kernel anything.
test_power_off_with_a_dead_server()
{
	guest_run borrower mount_new last "$(guest_addr lender)"
	guest_run borrower swap_to last-swap
	guest_run borrower "yonder region create last-pages 64K --on $(guest_addr lender)
		echo 2 >/sys/module/yonder/parameters/io_timeout"
	guest_spawn borrower region_steps last-pages writer write:0:64K:1 mark:1 await:2 >/dev/null
	marked last-pages.1
	guest_run borrower cp Makefile /mnt/last
	guest_kill lender
	guest_poweroff borrower
}

guest_boot lender borrower
servers=$(guest_addr borrower),$(guest_addr lender)
guest_run lender server_start 9663 128M
guest_run borrower "server_start 9663 256M; module_load $servers; mount -t tmpfs none /mnt"
tap_main "$@"
