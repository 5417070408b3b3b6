# SPDX-License-Identifier: GPL-2.0-only

cache-sources := $(addprefix kernel/index/cache/,cache.c heap.c policy.c) \
	userspace/common/shim/native.c userspace/common/shim/urcu.c

native-tests += selftests/cache/cache
selftests/cache/cache-srcs := selftests/cache/cache.c $(cache-sources)
selftests/cache/cache-cflags := $(SHIM_CFLAGS) $(SANITIZE_CFLAGS) -Wno-missing-prototypes
selftests/cache/cache-libs := -lurcu-bp -lm

test-tools += selftests/cache/bench
selftests/cache/bench-srcs := selftests/cache/bench.c $(cache-sources)
selftests/cache/bench-cflags := $(SHIM_CFLAGS)
selftests/cache/bench-libs := -lurcu-bp -lm
