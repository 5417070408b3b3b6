# SPDX-License-Identifier: GPL-2.0-only

native-tests += selftests/pace/pace
selftests/pace/pace-srcs := selftests/pace/pace.c kernel/index/offload/policy.c
selftests/pace/pace-cflags := $(SHIM_CFLAGS) $(SANITIZE_CFLAGS) -Wno-missing-prototypes
