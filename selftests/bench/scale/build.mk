# SPDX-License-Identifier: GPL-2.0-only

native-tests += selftests/bench/scale/scale
selftests/bench/scale/scale-srcs := $(wildcard selftests/bench/scale/*.c) selftests/sim/core/context.c \
	$(filter-out %/check.c %/writeback.c,$(INDEX_SRCS)) \
	userspace/server/home/lease.c $(addprefix userspace/cli/ycsb/,histogram.c stream.c zipf.c)
selftests/bench/scale/scale-cflags := $(SHIM_CFLAGS) -Iuserspace/cli
selftests/bench/scale/scale-libs := -lxxhash -lm
