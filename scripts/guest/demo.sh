#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# `make demo` runs this in a guest: a word list in an index that spans two servers.

set -euo pipefail
# shellcheck source=scripts/guest/pool.sh
. "$(dirname "$0")/pool.sh"

WORDS=/usr/share/dict/american-english

heading()
{
	printf '\n== %s ==\n' "$*"
}

# Shows a line of shell, then runs it.
step()
{
	printf '\n$ %s\n' "$*"
	eval "$*"
}

heading "Linux $(uname -r) in QEMU, with Soft-RoCE for an RDMA card"
step rdma link
case $(nic_name) in
connectx) echo "It imitates a ConnectX (mlx5): no atomics from the kernel, and reused keys." ;;
broadcom) echo "It imitates a Broadcom card (bnxt_re): no atomics, and inline bytes are lost." ;;
intel) echo "It imitates an Intel card (irdma): no atomics." ;;
plain) echo "It imitates no card: this is plain Soft-RoCE." ;;
esac

heading "Two servers lend their memory, and the module joins them"
for port in 9663 9664; do
	printf '\n$ yonderd --listen %s --size 256M --no-auth &\n' "$GUEST_ADDR:$port"
	server_start $port 256M
done
cd "${YONDER_MODULE%/*}"
step insmod yonder.ko "servers=$YONDER_SERVERS"
cd /tmp
step yonder status --wait 30

heading "Load a dictionary: each word's value is its line number"
step "awk '{ print \$0 \"\\t\" NR }' $WORDS >words.tsv"
step yonder index create words
step yonder load words words.tsv
step yonder index info words
step yonder server list

heading "Look words up, and scan in order"
step yonder get words yonder
step yonder get words éclair
step "yonder get words hither-and-yon || echo \"exit status \$?\""
step yonder scan words --prefix memor --limit 8
step yonder scan words --to zebra --reverse --limit 3

heading "Everything that went in comes out, sorted"
step "yonder scan words | cmp - <(sort words.tsv)"
echo "All $(wc -l <words.tsv) records are identical."

heading "YCSB workload A, half reads and half updates, from four writers in shared mode"
step yonder bench ycsb --workload a --mode shared --threads 4 --records 10000 --ops 20000
echo "Every answer was checked. An emulator's speed is no NIC's."

heading "What the module counted"
step "tail -n +1 /proc/yonder/*"

heading "Clean up"
step rmmod yonder
pool_stop
printf '\nDone. "make shell" gives you a prompt in such a guest.\n'
