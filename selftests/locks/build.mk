# SPDX-License-Identifier: GPL-2.0-only

native-tests += selftests/locks/tickets
selftests/locks/tickets-srcs := selftests/locks/tickets.c userspace/server/offload/serve_lock.c
selftests/locks/tickets-cflags := $(SHIM_CFLAGS) $(SANITIZE_CFLAGS) -Wno-missing-prototypes
