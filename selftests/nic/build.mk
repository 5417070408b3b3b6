# SPDX-License-Identifier: GPL-2.0-only
#
# The strict NIC's half in userspace. scripts/module.sh builds module/.

test-tools += selftests/nic/preload.so
selftests/nic/preload.so-srcs := selftests/nic/preload.c
selftests/nic/preload.so-cflags := -fPIC
selftests/nic/preload.so-libs := -shared

test-tools += selftests/nic/habits
selftests/nic/habits-srcs := selftests/nic/habits.c
selftests/nic/habits-libs := build/selftests/libtest.a $(LIBYONDER) -libverbs
