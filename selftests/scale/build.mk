# SPDX-License-Identifier: GPL-2.0-only

native-tests += selftests/scale/scale
selftests/scale/scale-srcs := $(wildcard selftests/scale/*.c) selftests/sim/context.c \
	$(filter-out %/check.c %/serve.c %/serve_lock.c %/stage.c,$(wildcard kernel/index/*.c)) \
	userspace/server/core/lease.c $(addprefix userspace/cli/ycsb/,histogram.c stream.c zipf.c)
selftests/scale/scale-cflags := $(SHIM_CFLAGS) -Iuserspace/server -Iuserspace/cli
selftests/scale/scale-libs := -lxxhash -lm
