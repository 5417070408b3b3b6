# SPDX-License-Identifier: GPL-2.0-only

cache-sources := $(addprefix kernel/index/cache/,cache.c heap.c policy.c) \
	userspace/common/shim/native.c userspace/common/shim/urcu.c

native-tests += selftests/unit/index/cache
selftests/unit/index/cache-srcs := selftests/unit/index/cache.c $(cache-sources)
selftests/unit/index/cache-cflags := $(SHIM_CFLAGS) $(SANITIZE_CFLAGS) -Wno-missing-prototypes
selftests/unit/index/cache-libs := -lurcu-bp -lm

test-tools += selftests/bench/cache
selftests/bench/cache-srcs := selftests/bench/cache.c $(cache-sources)
selftests/bench/cache-cflags := $(SHIM_CFLAGS)
selftests/bench/cache-libs := -lurcu-bp -lm

native-tests += selftests/unit/index/apply
selftests/unit/index/apply-srcs := selftests/unit/index/apply.c
selftests/unit/index/apply-cflags = $(SIM_CFLAGS) -Wno-missing-prototypes
selftests/unit/index/apply-libs = $(SIM_LIBS)

native-tests += selftests/unit/index/check
selftests/unit/index/check-srcs := selftests/unit/index/check.c
selftests/unit/index/check-cflags = $(SIM_CFLAGS) -Wno-missing-prototypes
selftests/unit/index/check-libs = $(SIM_LIBS)

native-tests += selftests/unit/index/loaded_leaves
selftests/unit/index/loaded_leaves-srcs := selftests/unit/index/loaded_leaves.c
selftests/unit/index/loaded_leaves-cflags = $(SIM_CFLAGS) -Wno-missing-prototypes
selftests/unit/index/loaded_leaves-libs = $(SIM_LIBS)

native-tests += selftests/unit/index/offload_policy
selftests/unit/index/offload_policy-srcs := selftests/unit/index/offload_policy.c kernel/index/offload/policy.c
selftests/unit/index/offload_policy-cflags := $(SHIM_CFLAGS) $(SANITIZE_CFLAGS) -Wno-missing-prototypes

native-tests += selftests/unit/index/root_split
selftests/unit/index/root_split-srcs := selftests/unit/index/root_split.c
selftests/unit/index/root_split-cflags = $(SIM_CFLAGS) -Wno-missing-prototypes
selftests/unit/index/root_split-libs = $(SIM_LIBS)

native-tests += selftests/unit/index/scans
selftests/unit/index/scans-srcs := selftests/unit/index/scans.c
selftests/unit/index/scans-cflags = $(SIM_CFLAGS) -Wno-missing-prototypes
selftests/unit/index/scans-libs = $(SIM_LIBS)

native-tests += selftests/unit/index/safeguards
selftests/unit/index/safeguards-srcs := selftests/unit/index/safeguards.c
selftests/unit/index/safeguards-cflags = $(SIM_CFLAGS) -Wno-missing-prototypes
selftests/unit/index/safeguards-libs = $(SIM_LIBS)

native-tests += selftests/unit/index/write_costs
selftests/unit/index/write_costs-srcs := selftests/unit/index/write_costs.c
selftests/unit/index/write_costs-cflags = $(SIM_CFLAGS) -Wno-missing-prototypes
selftests/unit/index/write_costs-libs = $(SIM_LIBS)
