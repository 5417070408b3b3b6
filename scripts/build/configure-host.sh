#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# configure-host.sh install|uninstall FILE:DIRECTORY...
#
# What `make install` does beyond copying. Of those files for the operator to
# edit, it overwrites none and removes only the unedited. Then, unless there is a
# $DESTDIR, it makes the user and the group, and tells systemd and udev.

set -euo pipefail
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../common.sh"

for entry in "${@:2}"; do
	file=${entry%%:*}
	target=${DESTDIR-}${entry#*:}/${file##*/}
	if [[ $1 == uninstall ]]; then
		! cmp -s "$file" "$target" || rm "$target"
	elif [[ ! -e $target ]]; then
		printf '  %-7s %s\n' INSTALL "$target"
		install -D -m 644 "$file" "$target"
	fi
done

[[ -z ${DESTDIR-} && $EUID == 0 ]] || exit 0
if [[ $1 == install ]] && command -v systemd-sysusers >/dev/null; then
	systemd-sysusers "$YONDER_ROOT/userspace/boot/sysusers.d/yonder.conf"
fi
[[ ! -d /run/systemd/system ]] || systemctl daemon-reload
[[ ! -S /run/udev/control ]] || udevadm control --reload
