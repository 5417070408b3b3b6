#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Block devices, on regions that are striped over two servers in this guest.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/disks.sh

DISK=/dev/yonder0
SYSFS=/sys/block/yonder0
DATA=/dev/shm/data
MIB=$((1 << 20))

discard_disk()
{
	[[ ! -e $DISK ]] || yonder disk detach "$DISK"
	yonder region drop r
}

# new_disk SIZE [ATTACH_OPTION...]: "$DISK", on the region r, until the case ends.
new_disk()
{
	yonder region create r "$1"
	trap discard_disk EXIT
	assert_eq "$(yonder disk attach r "${@:2}")" "$DISK"
}

put()
{
	dd status=none bs=1M oflag=direct "of=$1" "${@:2}"
}

get()
{
	dd status=none bs=1M iflag=direct "if=$1" "${@:2}"
}

# The sum of a counter over the servers.
traffic()
{
	local file sum=0

	for file in /sys/kernel/yonder/servers/*/"$1"; do
		sum=$((sum + $(<"$file")))
	done
	echo "$sum"
}

# costs COUNTER COMMAND...
costs()
{
	local before

	before=$(traffic "$1")
	"${@:2}" >/dev/null
	echo $(($(traffic "$1") - before))
}

test_what_a_new_disk_is()
{
	local queues

	new_disk $((MIB + 700)) --timeout 77
	assert_eq "$(blockdev --getsize64 --getss --getro "$DISK" | xargs)" "$((MIB + 512)) 512 0"
	queues=("$SYSFS"/mq/*)
	assert_eq ${#queues[@]} "$(nproc)"
	assert_eq "$(cat "$SYSFS"/queue/{rotational,fua} "$SYSFS"/yonder/{region,timeout} | xargs)" \
		'0 1 r 77'
	cmp "$DISK" <(head -c $((MIB + 512)) /dev/zero)

	echo 0 >"$SYSFS"/yonder/timeout
	echo 5 >"$SYSFS"/yonder/timeout
	assert_fails 1 'Invalid argument' tee "$SYSFS"/yonder/timeout <<<86401
	assert_eq "$(yonder disk list --json | jq -c '.[] | del(.id) | [.[]]')" \
		"[\"$DISK\",\"r\",$((MIB + 512)),false,5,false]"
	assert_match "$(yonder disk list)" "DEVICE.*$DISK +r "
}

test_fio_verifies_mixed_sizes()
{
	local size=4 loops=1

	[[ -z ${YONDER_SOAK-} ]] || size=96 loops=10
	new_disk $((3 * size))M
	fio --output=/dev/shm/fio.log --thread --filename="$DISK" --direct=1 --loops="$loops" \
		--verify=crc32c --verify_fatal=1 --verify_state_save=0 --size="${size}M" \
		--ioengine=libaio --iodepth=16 --iodepth_batch=8 \
		--name=small --rw=randwrite --bsrange=512-32k --fsync=16 \
		--name=large --rw=randwrite --bssplit=1536/40:65k/30:700k/30 --offset="${size}M" \
		--name=synced --rw=write --bs=97k --sync=1 --offset=$((2 * size))M ||
		fail "$(</dev/shm/fio.log)"
	assert_eq "$(grep -c 'err= 0' /dev/shm/fio.log)" 3
}

test_the_region_has_the_same_bytes()
{
	new_disk 3M
	put "$DISK" <"$DATA"
	yonder disk detach r
	yonder region read r | cmp - "$DATA"

	tac "$DATA" | yonder region write r
	assert_eq "$(yonder disk attach r)" "$DISK"
	cmp "$DISK" <(tac "$DATA")
}

test_costs()
{
	new_disk 3M
	assert_eq "$(costs verbs put "$DISK" bs=4k count=8 <"$DATA")" 8
	assert_eq "$(costs verbs sync "$DISK")" 1
	assert_eq "$(costs verbs sync "$DISK")" 0
	assert_eq "$(costs verbs get "$DISK" bs=4k count=8)" 8
	assert_eq "$(costs bytes_read get "$DISK" bs=512 count=1)" 512

	# Sixteen requests that cannot merge, in one stripe, submitted together.
	assert_eq "$(costs round_trips fio --name=plugged --thread --filename="$DISK" --direct=1 \
		--ioengine=libaio --iodepth=16 --iodepth_batch=16 --rw=read:4k --bs=4k \
		--number_ios=16)" 1
}

# Each range starts and ends within a stripe, and crosses others.
test_discard_and_write_zeroes()
{
	local expected=/dev/shm/expected

	new_disk 3M
	put "$DISK" <"$DATA"
	cp "$DATA" "$expected"
	blkdiscard --offset 1536 --length 2200K "$DISK"
	fallocate --punch-hole --offset 1536 --length 2200K "$expected"
	# Unlike blkdiscard --zeroout, this never falls back on ordinary writes.
	fallocate --punch-hole --offset 2300K --length 601K "$DISK"
	fallocate --punch-hole --offset 2300K --length 601K "$expected"
	get "$DISK" | cmp - "$expected"
}

test_partitions()
{
	new_disk 6M
	sfdisk --quiet "$DISK" <<<$'start=2048,size=1\nstart=2051,size=6144'
	put "${DISK}p2" <"$DATA"
	cmp -n $((3 * MIB)) -i $((2051 * 512)):0 "$DISK" "$DATA"
	assert_fails 3 'is in use' yonder disk detach r 3<"${DISK}p1"

	yonder disk detach r
	[[ ! -e ${DISK}p2 ]]
	yonder disk attach r >/dev/null
	cmp "${DISK}p2" "$DATA"
}

test_growth_in_use()
{
	new_disk 3M
	exec 4<"$DISK"
	put "$DISK" <"$DATA"
	yonder region resize r 70M
	wait_until 10 has_size "$DISK" 70
	put "$DISK" seek=67 <"$DATA"
	get "$DISK" count=4 | cmp - <(cat "$DATA"; head -c 1M /dev/zero)
	get "$DISK" skip=67 | cmp - "$DATA"
	exec 4<&-
}

test_read_only()
{
	new_disk 3M
	put "$DISK" <"$DATA"
	yonder disk detach r
	yonder disk attach r --read-only >/dev/null
	blockdev --setrw "$DISK"
	assert_eq "$(blockdev --getro "$DISK")" 1
	assert_fails 1 'not permitted|Read-only' put "$DISK" count=1 </dev/zero
	assert_fails 1 'not permitted|Read-only' blkdiscard "$DISK"
	cmp "$DISK" "$DATA"
}

test_refusals_change_nothing()
{
	local unprivileged=(setpriv --bounding-set -sys_admin yonder disk)

	new_disk 3M
	put "$DISK" <"$DATA"
	assert_fails 3 "attached already, as $DISK" yonder disk attach r
	assert_fails 3 'is in use' yonder disk detach r 3<"$DISK"
	assert_fails 3 'open|in use' yonder region drop r
	assert_fails 3 'open|in use' yonder region resize r 1M --shrink
	assert_fails 3 'disk' yonder region write r <<<text
	assert_fails 1 'No space left' put "$DISK" seek=3 count=1 </dev/zero
	assert_fails 3 CAP_SYS_ADMIN "${unprivileged[@]}" detach r
	assert_fails 3 CAP_SYS_ADMIN "${unprivileged[@]}" attach r
	assert_fails 3 "'absent'" yonder disk attach absent
	assert_fails 3 "'absent' is not attached" yonder disk detach absent
	assert_fails 3 'not an attached disk' yonder disk detach /dev/yonder7
	assert_fails 2 'from 1 to 86400' yonder disk attach r --timeout 0

	yonder index create words
	assert_fails 3 'is no region' yonder disk attach words
	yonder region create tiny 511
	assert_fails 3 'smaller than a sector' yonder disk attach tiny
	assert_eq "$(yonder disk list --json | jq length)" 1
	get "$DISK" | cmp - "$DATA"
}

# beside OPENER ATTACH_OPTION...: prints what attaching says while OPENER has the region.
beside()
{
	rm -f "$SCRATCH"/r.[12]
	region_steps r "$1" mark:1 await:2 &
	wait_until 10 test -e "$SCRATCH/r.1"
	yonder disk attach r "${@:2}" 2>&1 || true
	: >"$SCRATCH/r.2"
	wait $!
}

test_a_disk_keeps_out_what_another_host_would()
{
	local refusal="'r' is attached as a disk on this host"

	new_disk 1M
	assert_eq "$(region_steps r reader writer)" "$(printf "%s: $refusal\n" reader writer)"
	yonder disk detach r
	assert_match "$(beside reader)" "'r' is open for reading on this host"
	assert_match "$(beside writer --read-only)" "'r' is open for writing on this host"
	assert_eq "$(beside reader --read-only)" "$DISK"
	assert_eq "$(region_steps r reader writer)" "writer: $refusal"
}

test_force_writes_out_a_healthy_disk()
{
	new_disk 4M
	assert_eq "$(<"$SYSFS"/yonder/timeout)" 0
	mkfs.ext4 -q -E nodiscard "$DISK"
	mount "$DISK" /mnt
	cp Makefile /mnt
	yonder disk detach r --force
	[[ ! -e $DISK ]]
	umount /mnt
	assert_fails 3 'not attached' yonder disk detach r --force

	assert_eq "$(yonder disk attach r)" "$DISK"
	mount "$DISK" /mnt
	cmp Makefile /mnt/Makefile
	umount /mnt
}

test_unloading_detaches_idle_disks()
{
	new_disk 3M
	assert_fails 1 'in use' rmmod yonder 3<"$DISK"
	cat "$DATA" >"$DISK"
	module_unload
	[[ ! -e $DISK ]]
	module_load
	yonder region read r | cmp - "$DATA"
}

head -c 3M /dev/urandom >"$DATA"
tap_main "$@"
