# SPDX-License-Identifier: GPL-2.0-only

native-tests += selftests/check/check
selftests/check/check-srcs := $(wildcard selftests/check/*.c) userspace/shim/native.c \
	$(addprefix kernel/index/,check.c node.c inner.c bucket.c)
selftests/check/check-cflags := $(SHIM_CFLAGS) $(SANITIZE_CFLAGS) -Wno-missing-prototypes
selftests/check/check-libs := -lxxhash
