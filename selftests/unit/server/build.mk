# SPDX-License-Identifier: GPL-2.0-only

define server-native-test
native-tests += selftests/unit/server/$1
selftests/unit/server/$1-srcs := selftests/unit/server/$1.c
selftests/unit/server/$1-cflags := $(server-test-cflags) $(SANITIZE_CFLAGS) -O0
selftests/unit/server/$1-libs := build/selftests/support/server/libmock.a $(server-test-libs)
endef

$(foreach name,member_list extent sessions catalog segments leases moves,$(eval $(call server-native-test,$(name))))
$(foreach name,restarts backed crashes tasks dax mr offload,$(eval $(call server-native-test,$(name))))
selftests/unit/server/crashes-libs += -Wl,--wrap=store_barrier
selftests/unit/server/backed-libs += -Wl,--wrap=store_barrier,--wrap=service_progress
selftests/unit/server/dax-libs += -Wl,--wrap=malloc

native-tests += selftests/unit/server/served_locks
selftests/unit/server/served_locks-srcs := selftests/unit/server/served_locks.c userspace/server/offload/serve_lock.c
selftests/unit/server/served_locks-cflags := $(SHIM_CFLAGS) $(SANITIZE_CFLAGS) -Wno-missing-prototypes
