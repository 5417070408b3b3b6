#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Stores and a dump that the first release wrote; see format1/README.md.

. scripts/guest/pool.sh
. selftests/support/tap.sh
. selftests/support/json.sh
. selftests/support/format1/contents.sh

KEPT=$YONDER_ROOT/selftests/support/format1
BACKED=backed:/dev/shm/9664:/tmp/9664

# holds_the_tree INDEX
holds_the_tree()
{
	local size

	cmp <(yonder scan "$1" --to large) <(tree_records)
	for size in $(large_sizes); do
		cmp <(yonder get "$1" "large-$size") <(numbered "$size"; echo)
	done
	assert_eq "$(fields 'errors unfinished leaked_bytes records' index check "$1")" \
		"0 0 0 $(($(tree_records | wc -l) + $(large_sizes | wc -w)))"
}

# Enough to split leaves and to merge them.
takes_writes()
{
	records 1000 1199 | yonder load "$1" >/dev/null
	yonder scan "$1" --to 00300 --keys-only | yonder del "$1" --keys -
	numbered 9000 | yonder put "$1" large-5000 --file -
	has_the_writes "$1"
}

has_the_writes()
{
	cmp <(yonder scan "$1" --to large) <({ tree_records; records 1000 1199; } | sort | grep -v '^00[012]')
	cmp <(yonder get "$1" large-5000) <(numbered 9000; echo)
	assert_eq "$(fields errors index check "$1")" 0
}

format_of()
{
	od -An -j 16 -N 4 -t u4 "$1" | xargs
}

# The second is served as the service would, which takes the image of a file: store as its own.
serve_images()
{
	pool_stop
	yonderd --store "$BACKED" --unload 2>/dev/null
	server_spawn 9663 16M --store file:/tmp/9663
	server_start 9664 16M --store "$BACKED"
	server_wait 9663
	module_load
}

test_a_dump_loads()
{
	yonder index create loaded
	zstd -dc "$KEPT/tree.dump.zst" | yonder load loaded --format mdb >/dev/null
	holds_the_tree loaded
	takes_writes loaded
}

test_images_open_whole()
{
	tar -C /tmp -xf "$KEPT/images.tar.zst"
	trap 'rm -f /dev/shm/9664' EXIT
	assert_eq "$(format_of /tmp/9663) $(format_of /tmp/9664)" '1 1'
	serve_images
	holds_the_tree tree
	assert_le 3 "$(fields height index check tree)"
	cmp <(yonder dump tree) <(zstd -dc "$KEPT/tree.dump.zst")
	assert_eq "$(fields 'health uid gid mode lease_policy' index info tree)" 'ok 1234 5678 0640 auto'
	assert_eq "$(fields 'health pinned lease_policy' index info empty)" 'ok true off'
	assert_eq "$(yonder scan empty --count)" 0
	assert_eq "$(fields 'health uid gid mode size_bytes' region info bytes)" \
		"ok 4321 8765 0604 $((3 << 20))"
	cmp <(yonder region read bytes) <(numbered $((5 << 19)); head -c 512K /dev/zero)

	takes_writes tree
	yonder put empty k v
	numbered $((1 << 20)) | yonder region write bytes --offset 2M
	serve_images
	has_the_writes tree
	assert_eq "$(yonder get empty k)" v
	cmp <(yonder region read bytes) <(numbered $((2 << 20)); numbered $((1 << 20)))
	assert_eq "$(format_of /tmp/9663) $(format_of /tmp/9664)" '2 2'
}

test_a_killed_servers_redo_record_is_applied()
{
	pool_stop
	tar -C /dev/shm -xf "$KEPT/killed.tar.zst"
	fix_boot_id
	trap 'umount /proc/sys/kernel/random/boot_id; rm /dev/shm/killed' EXIT
	server_start 9663 16M --store shm:killed
	assert_match "$(<"$(server_log)")" 'killed holds .*; finished 1 writes'
	module_load "$GUEST_ADDR"

	# The put that split the leaf was never acknowledged, so it may be there or not.
	cmp <(yonder scan torn | grep -v 'value 201$') <(records 2 2 400)
	assert_eq "$(fields errors index check torn --repair)" 0
	records 1 2 400 | yonder load torn >/dev/null
	cmp <(yonder scan torn) <(records 1 400)
	assert_eq "$(fields 'errors unfinished leaked_bytes' index check torn)" '0 0 0'
}

tap_main "$@"
