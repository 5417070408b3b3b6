#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# The client cache alone, built natively: two threads against one. Needs no guest.

exec "$(dirname "$0")/../../build/selftests/bench/cache"
