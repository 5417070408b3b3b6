# SPDX-License-Identifier: GPL-2.0-only
#
# The strict NIC's half in userspace. scripts/build/module.sh builds module/.

test-tools += selftests/support/nic/preload.so
selftests/support/nic/preload.so-srcs := selftests/support/nic/preload.c
selftests/support/nic/preload.so-cflags := -fPIC
selftests/support/nic/preload.so-libs := -shared

test-tools += selftests/support/nic/habits
selftests/support/nic/habits-srcs := selftests/support/nic/habits.c
selftests/support/nic/habits-libs := build/selftests/support/libtest.a $(LIBYONDER) -libverbs
