#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# kernels: 6.12
#
# ext4, md and swap on disks. One guest lends memory through two servers, and the
# other, which has little of its own, borrows it.

set -euo pipefail
. scripts/guest/guests.sh
. selftests/support/tap.sh

# How many times larger than the least that proves the point.
SCALE=${YONDER_SOAK:+4}
SCALE=${SCALE:-1}
PASSES=${YONDER_SOAK:+20}
PASSES=${PASSES:-2}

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
	(cd /mnt && find . -type f -exec md5sum {} +) >"$SCRATCH/sums"
	assert_fails 3 'is in use' yonder disk detach files
	umount /mnt
}

check_ext4()
{
	local disk

	disk=$(yonder disk attach files --read-only)
	e2fsck -fn "$disk" 2>&1
	mount -r "$disk" /mnt
	(cd /mnt && md5sum --quiet -c "$SCRATCH/sums")
	umount /mnt
}

# has_size DISK MIB
has_size()
{
	[[ $(blockdev --getsize64 "$1") == $(($2 << 20)) ]]
}

has_requests()
{
	[[ $(<"/sys/block/${1#/dev/}/inflight") == *[1-9]* ]]
}

# make_mirror MIB SERVER: the side on that server gives up soon.
make_mirror()
{
	yonder region create doomed $(($1 + 2))M --on "$2"
	yonder region create lasting $(($1 + 2))M --apart-from doomed
	modprobe raid1
	mdadm --quiet --create /dev/md0 --run --level 1 --raid-devices 2 --assume-clean \
		"$(yonder disk attach doomed --timeout 2)" "$(yonder disk attach lasting)"
	head -c "$1M" /dev/urandom >/run/data
	dd status=none if=/run/data of=/dev/md0 bs=1M count=1 oflag=direct
}

disk_of()
{
	yonder disk list --json | jq -r ".[] | select(.region == \"$1\").device"
}

# check_mirror MISSING
check_mirror()
{
	assert_eq "$(</sys/block/md0/md/degraded)" "$1"
	dd status=none if=/dev/md0 bs=1M iflag=direct | cmp -n "$(stat -c %s /run/data)" - /run/data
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

start_swap()
{
	local disk

	[[ $(</proc/swaps) != *yonder* ]] || return 0
	# KASAN makes each of Soft-RoCE's packets several times as large.
	sysctl -q vm.min_free_kbytes=$((16384 + 3072 * YONDER_CHECKERS_MIB))
	echo +memory >/sys/fs/cgroup/cgroup.subtree_control
	mkdir /sys/fs/cgroup/tight
	# At memory.max, the kernel would kill if it found every page on its way out.
	echo 6M >/sys/fs/cgroup/tight/memory.high

	yonder region create swap 128M --swap
	disk=$(yonder disk attach swap --timeout 100)
	mkswap -q "$disk"
	swapon "$disk"
}

swapped_in()
{
	sed -n 's/^pswpin //p' /proc/vmstat
}

# swaps_in MIB COMMAND...: it succeeds, and at least that much comes back from swap.
swaps_in()
{
	local before

	before=$(swapped_in)
	"${@:2}"
	assert_le $(($1 * 256)) $(($(swapped_in) - before))
}

swell_in_cgroup()
(
	echo "$BASHPID" >/sys/fs/cgroup/tight/cgroup.procs
	exec swell 0 "$@"
)

# swell_past_ram MIB ARG...: the ballast leaves room for about a quarter.
swell_past_ram()
{
	local available

	echo 3 >/proc/sys/vm/drop_caches
	available=$(sed -n 's/^MemAvailable: *\([0-9]*\).*/\1/p' /proc/meminfo)
	swell $((available / 1024 - $1 / 4 - YONDER_CHECKERS_MIB)) $(($1 + 2 * YONDER_CHECKERS_MIB)) "${@:2}"
}

# What follows runs on the host.

losses()
{
	grep -c 'yonder: lost ' "$GUEST_STATE/borrower/console" || true
}

has_lost_more_than()
{
	(($(losses) > $1))
}

# Cuts the link until both connections have been given up.
cut_and_restore()
{
	local before

	before=$(losses)
	link_cut lender
	wait_until 60 has_lost_more_than $((before + 1))
	link_restore lender
}

test_ext4_moves_to_another_host()
{
	local disk

	guest_run borrower fill_ext4 $((6 * SCALE))M
	assert_fails 3 borrower guest_run lender yonder disk attach files --read-only
	guest_run borrower yonder disk detach files
	guest_run lender check_ext4 | sed 's/^/# /'

	disk=$(guest_run borrower yonder disk attach files --read-only)
	guest_run borrower yonder disk detach "$disk"
	guest_run lender 'yonder disk detach files && yonder region drop files'
}

test_growth_by_another_host()
{
	local disk

	disk=$(guest_run borrower 'yonder region create growing 1M && yonder disk attach growing')
	guest_run lender yonder region resize growing 9M
	guest_run borrower wait_until 30 has_size "$disk" 9
	guest_run borrower "dd status=none if=Makefile of=$disk bs=1M seek=8 conv=fsync"
	guest_run borrower yonder disk detach growing
	guest_run lender 'yonder region read growing --offset 8M --length 512 | cmp -n 512 - Makefile'
}

test_each_disk_has_its_own_time_out()
{
	local patient hasty job

	guest_run borrower 'yonder region create patient 1M && yonder region create hasty 1M'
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
	guest_run borrower 'yonder disk detach patient && yonder disk detach hasty'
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

test_swap_under_a_tight_cgroup()
{
	guest_run borrower start_swap
	guest_run borrower swaps_in 6 swell_in_cgroup $((12 * SCALE)) "$PASSES" >/dev/null
	assert_fails 3 'is in use' guest_run borrower yonder disk detach swap
	assert_fails 1 'in use' guest_run borrower rmmod yonder
}

is_swapping()
{
	grep -qs '^pass 0' "$SCRATCH/$1"
}

# The reconnect has to do without memory, since all that could be freed needs the link.
test_swap_under_global_pressure_across_a_cut()
{
	local job

	guest_run borrower start_swap
	job=$(guest_spawn borrower \
		"swaps_in 6 swell_past_ram 24 $((PASSES - 1)) $SCRATCH/restored >$SCRATCH/pressure")
	wait_until 100 is_swapping pressure
	cut_and_restore
	: >"$SCRATCH/restored"
	guest_wait "$job"
}

# was_told PORT: that server has not had to wait for the borrower's heartbeats to stop.
was_told()
{
	[[ $(grep ' from borrower ' "$SCRATCH/lender-yonderd-$1.log" | tail -n 1) == *'it disconnected' ]]
}

test_power_off_while_swapping()
{
	guest_run borrower start_swap
	guest_spawn borrower "swell_in_cgroup 8 1 $SCRATCH/never >$SCRATCH/last" >/dev/null
	wait_until 100 is_swapping last
	guest_poweroff borrower
	wait_until 30 was_told 9663
	wait_until 30 was_told 9664
	guest_run lender yonder region drop swap
}

guest_boot --limit 600 lender
guest_boot --limit 600 --memory $((256 + 16 * YONDER_CHECKERS_MIB))M borrower
servers=$(guest_addr lender):9663,$(guest_addr lender):9664
guest_run lender pool_start
guest_run borrower module_load "$servers"
tap_main "$@"
