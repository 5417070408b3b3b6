#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# ruff.sh ARG...: runs ruff. Debian 12 has no package of it, so the first run puts
# one in the cache: conda-forge's where there is micromamba, else its makers' own.

set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../common.sh"

home=$YONDER_CACHE/ruff

if [[ ! -x $home/bin/ruff ]]; then
	say "Installing ruff in $home"
	rm -rf "$home"
	if command -v micromamba >/dev/null; then
		micromamba create -q -y -p "$home" -c conda-forge ruff >&2
	else
		/usr/bin/python3 -m venv "$home"
		"$home/bin/pip" install -q ruff >&2
	fi
fi
exec "$home/bin/ruff" "$@"
