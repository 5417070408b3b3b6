#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# disk.sh [CASES]: a disk, and swap on it, beside NVMe over RDMA and nbd, all in one guest.
# docs/benchmarks.md explains the peers' settings.

set -euo pipefail
# shellcheck source=scripts/bench/common.sh
. "$(dirname "$0")/common.sh"

SIZE_MB=64
YONDER_NBD_CLIENT=$("$YONDER_ROOT/scripts/build/unpack.sh" nbd-client)/sbin/nbd-client

# Each of these runs in the guest, makes a disk of that many MiB, and prints its path.

start_yonder()
{
	server_start
	module_load "$GUEST_ADDR"
	yonder region create bench "$1M"
	yonder disk attach bench
}

start_nvme()
{
	local target=/sys/kernel/config/nvmet subsystem port setting

	modprobe brd rd_nr=1 rd_size=$(($1 * 1024))
	modprobe nvme-rdma register_always=N
	modprobe nvmet-rdma
	mount -t configfs config /sys/kernel/config
	subsystem=$target/subsystems/bench port=$target/ports/1
	mkdir "$subsystem" "$subsystem/namespaces/1" "$port"
	echo 1 >"$subsystem/attr_allow_any_host"
	echo -n /dev/ram0 >"$subsystem/namespaces/1/device_path"
	echo 1 >"$subsystem/namespaces/1/enable"
	for setting in addr_trtype=rdma addr_adrfam=ipv4 "addr_traddr=$GUEST_ADDR" \
		addr_trsvcid=4420 param_inline_data_size=4096; do
		echo "${setting#*=}" >"$port/${setting%=*}"
	done
	ln -s "$subsystem" "$port/subsystems/"
	echo "transport=rdma,traddr=$GUEST_ADDR,trsvcid=4420,nqn=bench" >/dev/nvme-fabrics
	wait_until 30 test -b /dev/nvme0n1
	echo /dev/nvme0n1
}

start_nbd()
{
	modprobe nbd nbds_max=1
	nbdkit --ipaddr "$GUEST_ADDR" memory "$1M" allocator=malloc
	"$YONDER_NBD_CLIENT" "$GUEST_ADDR" /dev/nbd0 -name bench -connections "$(nproc)" \
		-block-size 4096 >/dev/null
	echo /dev/nbd0
}

bench_boot 1G
yonder=$(guest_run guest start_yonder $SIZE_MB)
nvme=$(guest_run guest start_nvme $SIZE_MB)
nbd=$(guest_run guest start_nbd $SIZE_MB)
bench_measure "${1-}" "$yonder" "$nvme" "$nbd"
