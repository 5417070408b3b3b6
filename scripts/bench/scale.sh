#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# The index on a simulated cluster, built natively. Needs no guest.

set -euo pipefail
cd "$(dirname "$0")/../.."

make -s build/selftests/bench/scale/scale
records=${RECORDS:-${QUICK:+1000000}}
exec nice -n 19 python3 -B scripts/bench/scale.py --program build/selftests/bench/scale/scale \
	--output build/bench/scale ${records:+--records "$records"} ${QUICK:+--ops 20000}
