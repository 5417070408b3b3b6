# SPDX-License-Identifier: GPL-2.0-only

history-srcs := $(wildcard selftests/sim/history/*.c)

native-tests += selftests/sim/sim
selftests/sim/sim-srcs := $(wildcard selftests/sim/*.c) $(history-srcs) \
	$(INDEX_SRCS) $(OFFLOAD_SRCS) $(addprefix userspace/server/,util/extent.c home/lease.c)
selftests/sim/sim-cflags := $(SHIM_CFLAGS) $(SANITIZE_CFLAGS)
selftests/sim/sim-libs := -lxxhash

test-tools += selftests/sim/check-history
selftests/sim/check-history-srcs := selftests/sim/tools/check-history.c $(history-srcs)
selftests/sim/check-history-cflags := $(SHIM_CFLAGS) -Iselftests/sim
selftests/sim/check-history-libs := -lxxhash

native-tests += selftests/sim/history-test
selftests/sim/history-test-srcs := selftests/sim/tools/history-test.c $(history-srcs)
selftests/sim/history-test-cflags := $(SHIM_CFLAGS) -Iselftests/sim
selftests/sim/history-test-libs := -lxxhash

test-tools += selftests/sim/record-history
selftests/sim/record-history-srcs := selftests/sim/tools/record-history.c \
	selftests/sim/workload.c $(history-srcs)
selftests/sim/record-history-cflags := $(SHIM_CFLAGS) $(LIBYONDER_CFLAGS) -Iselftests/sim
selftests/sim/record-history-libs := $(LIBYONDER) -lxxhash
