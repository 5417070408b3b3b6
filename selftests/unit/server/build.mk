# SPDX-License-Identifier: GPL-2.0-only

# The folders are those of userspace/server/.
unit-server := selftests/unit/server

define server-native-test
native-tests += $1
$1-srcs := $1.c $(if $(findstring /migrate/,$1),$(unit-server)/migrate/mover.c)
$1-cflags := $(server-test-cflags) $(SANITIZE_CFLAGS) -O0
$1-libs := build/selftests/support/server/libmock.a $(server-test-libs)
endef

$(foreach source,$(filter-out %/mover.c %/served_locks.c,$(wildcard $(unit-server)/*/*.c)), \
	$(eval $(call server-native-test,$(source:.c=))))
$(unit-server)/store/crashes-libs += -Wl,--wrap=store_barrier
$(unit-server)/store/backed-libs += -Wl,--wrap=store_barrier,--wrap=service_progress
$(unit-server)/dax/clients-libs += -Wl,--wrap=malloc

native-tests += $(unit-server)/offload/served_locks
$(unit-server)/offload/served_locks-srcs := $(unit-server)/offload/served_locks.c \
	userspace/server/offload/serve_lock.c
$(unit-server)/offload/served_locks-cflags := $(SHIM_CFLAGS) $(SANITIZE_CFLAGS) -Wno-missing-prototypes
