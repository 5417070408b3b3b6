#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# nic.sh KVER: builds the strict NIC's modules for a guest kernel.

set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

kernel=$("$YONDER_ROOT/scripts/kernel.sh" "$1")
dir=$YONDER_ROOT/build/kernel/$(<"$kernel/release")
mkdir -p "$dir"
cp -rsf "$YONDER_ROOT/selftests/nic" "$dir"
make --no-print-directory -C "$kernel/build" M="$dir/nic/module" \
	CONFIG_DEBUG_INFO_BTF_MODULES= CONFIG_PAHOLE_VERSION=0 PAHOLE_VERSION=0 modules
