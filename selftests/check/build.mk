# SPDX-License-Identifier: GPL-2.0-only

native-tests += selftests/check/check
selftests/check/check-srcs := $(wildcard selftests/check/*.c) userspace/common/shim/native.c \
	kernel/index/ops/check.c $(addprefix kernel/format/,node.c inner.c bucket.c)
selftests/check/check-cflags := $(SHIM_CFLAGS) $(SANITIZE_CFLAGS) -Wno-missing-prototypes
selftests/check/check-libs := -lxxhash
