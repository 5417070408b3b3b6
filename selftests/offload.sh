#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# Runs selftests/server/calls.c on servers that have threads, with every leaf a miss.

set -euo pipefail
# shellcheck source=scripts/guest/pool.sh
. "$(dirname "$0")/../scripts/guest/pool.sh"

pool_stop
server_start 9663 64M --threads 1
server_start 9664 64M --threads 2
module_load "$YONDER_SERVERS" leaf_cache=N
exec build/selftests/server/calls "$@"
