#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# pool: its own
# Runs selftests/support/tools/near.c on two servers, of which the second lends shared memory.

set -euo pipefail
. scripts/guest/pool.sh

export NEAR_SERVER=$GUEST_ADDR:9664 FAR_SERVER=$GUEST_ADDR:9663 NEAR_STORE=/dev/shm/near

# Servers of one size get every other stripe.
server_start 9663 16M --store heap
server_start 9664 16M --store shm:near
module_load
trap 'rm $NEAR_STORE' EXIT
near "${@/#/-t}"
