# SPDX-License-Identifier: GPL-2.0-only
#
# The strict NIC's half in userspace. scripts/module.sh builds module/.

test-tools += selftests/nic/preload.so
selftests/nic/preload.so-srcs := selftests/nic/preload.c
selftests/nic/preload.so-cflags := -fPIC
selftests/nic/preload.so-libs := -shared
