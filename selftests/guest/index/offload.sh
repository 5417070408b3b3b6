#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
# pool: its own
# Runs selftests/support/tools/offload_cases.c on servers that have threads, with every leaf a miss.

set -euo pipefail
. scripts/guest/pool.sh

server_start 9663 64M --threads 1
server_start 9664 64M --threads 2
module_load "$YONDER_SERVERS" leaf_cache=N
exec build/selftests/support/tools/offload_cases "${@/#/-t}"
