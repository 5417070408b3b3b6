# SPDX-License-Identifier: GPL-2.0-only

server-test-cflags := $(SHIM_CFLAGS)
server-test-libs := build/selftests/libtest.a $(LIBYONDER) -lxxhash -lsodium

archives += selftests/server/libmock.a
selftests/server/libmock.a-srcs := $(filter-out %/log.c,$(SERVER_CONTROL_SRCS)) \
	selftests/server/client.c selftests/server/mock.c selftests/server/lasting.c
selftests/server/libmock.a-cflags := $(server-test-cflags) $(SANITIZE_CFLAGS) -O1

define server-native-test
native-tests += selftests/server/$1
selftests/server/$1-srcs := selftests/server/$1.c
selftests/server/$1-cflags := $(server-test-cflags) $(SANITIZE_CFLAGS) -O0
selftests/server/$1-libs := build/selftests/server/libmock.a $(server-test-libs)
endef

$(foreach name,member_list extent sessions catalog segments grants moves,$(eval $(call server-native-test,$(name))))
$(foreach name,restarts backed crashes tasks mappers windows served,$(eval $(call server-native-test,$(name))))
selftests/server/crashes-libs += -Wl,--wrap=store_barrier
selftests/server/backed-libs += -Wl,--wrap=store_barrier,--wrap=service_progress
selftests/server/mappers-libs += -Wl,--wrap=malloc

guest-tests += selftests/server/verbs
selftests/server/verbs-srcs := $(addprefix selftests/server/,verbs.c link.c client.c)
selftests/server/verbs-cflags := $(server-test-cflags)
selftests/server/verbs-libs := $(server-test-libs) -lrdmacm -libverbs

test-tools += selftests/server/fake_dm.so
selftests/server/fake_dm.so-srcs := selftests/server/fake_dm.c
selftests/server/fake_dm.so-cflags := -fPIC
selftests/server/fake_dm.so-libs := -shared -libverbs

test-tools += selftests/server/mishap.so
selftests/server/mishap.so-srcs := selftests/server/mishap.c
selftests/server/mishap.so-cflags := -fPIC
selftests/server/mishap.so-libs := -shared -libverbs

test-tools += selftests/server/calls
selftests/server/calls-srcs := selftests/server/calls.c
selftests/server/calls-cflags := $(LIBYONDER_CFLAGS)
selftests/server/calls-libs := build/selftests/libtest.a $(LIBYONDER)
