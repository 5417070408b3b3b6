# SPDX-License-Identifier: GPL-2.0-only

native-tests += selftests/scale/scale
selftests/scale/scale-srcs := $(wildcard selftests/scale/*.c) selftests/sim/context.c \
	$(filter-out %/check.c %/writeback.c,$(INDEX_SRCS)) \
	userspace/server/core/lease.c $(addprefix userspace/cli/ycsb/,histogram.c stream.c zipf.c)
selftests/scale/scale-cflags := $(SHIM_CFLAGS) -Iuserspace/cli
selftests/scale/scale-libs := -lxxhash -lm
