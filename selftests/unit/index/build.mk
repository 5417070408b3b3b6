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

native-tests += selftests/unit/index/offload_policy
selftests/unit/index/offload_policy-srcs := selftests/unit/index/offload_policy.c kernel/index/offload/policy.c
selftests/unit/index/offload_policy-cflags := $(SHIM_CFLAGS) $(SANITIZE_CFLAGS) -Wno-missing-prototypes

native-tests += selftests/unit/index/record_table
selftests/unit/index/record_table-srcs := selftests/unit/index/record_table.c \
	kernel/index/records/table.c userspace/cli/ycsb/zipf.c
selftests/unit/index/record_table-cflags := $(SHIM_CFLAGS) $(SANITIZE_CFLAGS) -Wno-missing-prototypes
selftests/unit/index/record_table-libs := -lm

# Every other program here runs on the simulator's testbed.
define testbed-test
native-tests += $1
$1-srcs := $1.c
$1-cflags = $$(SIM_CFLAGS) -Wno-missing-prototypes
$1-libs = $$(SIM_LIBS)
endef
$(foreach name,$(filter-out $(native-tests),$(basename $(wildcard selftests/unit/index/*.c))), \
	$(eval $(call testbed-test,$(name))))
