#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# ext4 and md on disks. One guest lends memory through two servers, and the other borrows it.

. scripts/guest/guests.sh
. selftests/support/tap.sh
. selftests/support/disks.sh

# How many times larger than the least that proves the point.
SCALE=1
[[ -z ${YONDER_SOAK-} ]] || SCALE=4

YONDER_MDADM=$("$YONDER_ROOT/scripts/build/unpack.sh" mdadm)/sbin/mdadm

# What follows runs in the guests.

mdadm()
{
	"$YONDER_MDADM" "$@"
}

fill_ext4()
{
	local disk

	yonder region create files "$1"
	disk=$(yonder disk attach files)
	mkfs.ext4 -q "$disk"
	mount "$disk" /mnt
	cp -r kernel/fabric /mnt
	assert_fails 1 'No space left' dd if=/dev/urandom of=/mnt/rest bs=64k
	(cd /mnt; find . -type f -exec md5sum {} +) >"$SCRATCH/sums"
	assert_fails 3 'is in use' yonder disk detach files
	umount /mnt
}

check_ext4()
{
	local disk

	disk=$(yonder disk attach files --read-only)
	e2fsck -fn "$disk" 2>&1
	mount -r "$disk" /mnt
	(cd /mnt; md5sum --quiet -c "$SCRATCH/sums")
	umount /mnt
}

# write_until_it_works FILE DISK
write_until_it_works()
{
	until dd status=none "if=$1" "of=$2" bs=1M oflag=direct 2>>/run/failures; do :; done
}

# has_failed TIMES
has_failed()
{
	(($(wc -l </run/failures) >= $1))
}

# make_mirror MIB SERVER: the side on that server gives up soon.
make_mirror()
{
	yonder region create doomed $(($1 + 2))M --on "$2"
	yonder region create lasting $(($1 + 2))M --apart-from doomed
	modprobe raid1
	mdadm --quiet --create /dev/md0 --run --level 1 --raid-devices 2 --assume-clean \
		"$(yonder disk attach doomed --timeout 2)" "$(yonder disk attach lasting)"
	# As in an array that is busy, what fails first is then data, and not the superblock.
	echo 0 >/sys/block/md0/md/safe_mode_delay
	head -c "$1M" /dev/urandom >/run/data
	dd status=none if=/run/data of=/dev/md0 bs=1M count=1 oflag=direct
}

# check_mirror MISSING
check_mirror()
{
	assert_eq "$(</sys/block/md0/md/degraded)" "$1"
	cmp -n "$(stat -c %s /run/data)" <(dd status=none if=/dev/md0 bs=1M iflag=direct) /run/data
}

mirror_is_whole()
{
	[[ $(</sys/block/md0/md/degraded) == 0 ]]
}

rebuild_mirror()
{
	yonder status --wait 30 >/dev/null
	mdadm --quiet /dev/md0 --remove failed
	yonder disk detach doomed
	yonder region create spare $(($1 + 2))M --apart-from lasting
	mdadm --quiet /dev/md0 --add "$(yonder disk attach spare)"
	wait_until 100 mirror_is_whole

	mdadm --quiet /dev/md0 --fail "$(disk_of lasting)"
	check_mirror 1
	mdadm --quiet --stop /dev/md0
	yonder disk detach lasting
	yonder disk detach spare
	rm /run/data
}

# What follows runs on the host.

test_ext4_moves_to_another_host()
{
	local disk

	guest_run borrower fill_ext4 $((6 * SCALE))M
	assert_fails 3 borrower guest_run lender yonder disk attach files --read-only
	guest_run borrower yonder disk detach files
	guest_run lender check_ext4 | sed 's/^/# /'

	disk=$(guest_run borrower yonder disk attach files --read-only)
	guest_run borrower yonder disk detach "$disk"
	guest_run lender 'yonder disk detach files; yonder region drop files'
}

test_growth_by_another_host()
{
	local disk

	disk=$(guest_run borrower 'yonder region create growing 1M; yonder disk attach growing')
	guest_run lender yonder region resize growing 9M
	guest_run borrower wait_until 30 has_size "$disk" 9
	guest_run borrower "dd status=none if=Makefile of=$disk bs=1M seek=8 conv=fsync"
	guest_run borrower yonder disk detach growing
	guest_run lender 'yonder region read growing --offset 8M --length 512 | cmp -n 512 - Makefile'
}

test_each_disk_has_its_own_time_out()
{
	local patient hasty job

	guest_run borrower 'yonder region create patient 1M; yonder region create hasty 1M'
	patient=$(guest_run borrower yonder disk attach patient --timeout 100)
	hasty=$(guest_run borrower yonder disk attach hasty --timeout 1)

	link_cut lender
	job=$(guest_spawn borrower dd status=none if=Makefile "of=$patient" count=1 conv=fsync)
	assert_fails 1 'Input/output error' guest_run borrower dd "if=$hasty" count=1 iflag=direct
	guest_run borrower has_requests "$patient"
	link_restore lender
	guest_wait "$job"

	guest_run borrower "echo 30 >/sys/block/${hasty#/dev/}/yonder/timeout"
	guest_run borrower "cmp -n 512 $hasty /dev/zero; cmp -n 512 $patient Makefile"
	guest_run borrower 'yonder disk detach patient; yonder disk detach hasty'
}

# The writer repeats a write at once, so each comes just after one that has timed out.
# The region is on both servers, and only one of them is its home.
test_retries_do_not_wait_and_find_the_server_again()
{
	local disk port job

	disk=$(guest_run borrower 'yonder region create retried 1M
		yonder disk attach retried --timeout 3')
	for port in 9663 9664; do
		guest_run borrower ': >/run/failures; head -c 1M /dev/urandom >/run/retried'
		guest_run lender server_stop "$port"
		job=$(guest_spawn borrower write_until_it_works /run/retried "$disk")
		# Far more than could each wait out the time-out.
		guest_run borrower wait_until 30 has_failed 20
		guest_run lender server_start "$port"
		guest_wait "$job"
		guest_run borrower "cmp $disk /run/retried; yonder status --wait 30 >/dev/null"
	done
	guest_run borrower 'yonder disk detach retried; rm /run/retried'
}

# The cut makes sure that writes are in flight when the server dies.
test_a_mirror_outlives_a_server_and_is_rebuilt()
{
	local size=$((3 * SCALE)) doomed job

	guest_run borrower make_mirror "$size" "$(guest_addr lender):9664"
	doomed=$(guest_run borrower disk_of doomed)
	link_cut lender
	job=$(guest_spawn borrower dd status=none if=/run/data of=/dev/md0 bs=1M skip=1 seek=1 \
		oflag=direct conv=fsync)
	guest_run borrower wait_until 30 has_requests "$doomed"
	guest_run lender server_kill 9664
	link_restore lender
	guest_wait "$job"
	guest_run borrower check_mirror 1

	guest_run lender server_start_empty 9664
	guest_run borrower rebuild_mirror "$size"
}

guest_boot --limit 600 lender borrower
servers=$(guest_addr lender):9663,$(guest_addr lender):9664
guest_run lender pool_start
guest_run borrower module_load "$servers"
tap_main "$@"
