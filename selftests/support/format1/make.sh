#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Has the first release write the files in this directory; see README.md.

set -euo pipefail
export NIC=plain KVER=6.12
. scripts/guest/guests.sh
. selftests/support/first_release.sh
. selftests/support/format1/contents.sh

write_images()
{
	local size

	use_first_release
	mkdir /tmp/images
	server_start 9663 16M --store file:/tmp/images/9663
	server_start 9664 16M --store file:/tmp/images/9664
	module_load

	yonder index create tree
	records 2 2 4000 | yonder load tree
	records 1 2 4000 | yonder load tree
	for size in $(large_sizes) 9000; do
		numbered "$size" | yonder put tree "large-$size" --file -
	done
	{ records 1 1 4000 | deleted; echo large-9000; } | yonder del tree --keys -
	yonder chown 1234:5678 tree
	yonder chmod 640 tree
	yonder index create empty --leases off --on "$GUEST_ADDR:9664"
	yonder region create bytes 3M
	numbered $((5 << 19)) | yonder region write bytes
	yonder chown 4321:8765 bytes
	yonder chmod 604 bytes

	yonder index check tree --repair
	yonder index info tree
	yonder region info bytes
	yonder dump tree | zstd -19 >"$SCRATCH/tree.dump.zst"
	pool_stop
	tar -C /tmp/images -c 9663 9664 | zstd -19 >"$SCRATCH/images.tar.zst"
}

start_shm_server()
{
	use_first_release
	fix_boot_id
	server_start 9663 16M --store shm:killed
}

# The leaves are full, so the next put splits one.
fill_leaves()
{
	use_first_release
	module_load "$1" io_timeout=5
	yonder index create torn --leases off
	records 2 2 400 | yonder load torn
	yonder get torn "$(records 200 200 | cut -f1)"
	tc qdisc replace dev eth0 root netem rate 100kbit
}

split_a_leaf()
{
	use_first_release
	! yonder put torn "$(records 201 201 | cut -f1)" 'value 201' # as is
}

tear_and_keep()
{
	python3 selftests/support/format1/tear.py /dev/shm/killed "$(server_pid)"
	tar -C /dev/shm -cS killed | zstd -19 >"$SCRATCH/killed.tar.zst"
}

build_first_release
guest_boot --cpus 2 --mtu 1500 solo client
guest_run solo write_images
cp "$SCRATCH"/{images.tar,tree.dump}.zst "$YONDER_ROOT/selftests/support/format1"
guest_run solo start_shm_server
guest_run client fill_leaves "$(guest_addr solo)"
job=$(guest_spawn solo tear_and_keep)
wait_until 60 grep -q watching "$job/out"
guest_run -t 30 client split_a_leaf
guest_wait -t 30 "$job"
cp "$SCRATCH/killed.tar.zst" "$YONDER_ROOT/selftests/support/format1"
