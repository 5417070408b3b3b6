# SPDX-License-Identifier: GPL-2.0-only

server-test-cflags := $(SHIM_CFLAGS)
server-test-libs := build/selftests/support/libtest.a $(LIBYONDER) $(SERVER_CONTROL_LIBS)

archives += selftests/support/server/libmock.a
selftests/support/server/libmock.a-srcs := $(filter-out %/log.c,$(SERVER_CONTROL_SRCS)) \
	selftests/support/server/client.c selftests/support/server/mock.c selftests/support/server/lasting.c
selftests/support/server/libmock.a-cflags := $(server-test-cflags) $(SANITIZE_CFLAGS) -O1

test-tools += selftests/support/server/fake_dm.so
selftests/support/server/fake_dm.so-srcs := selftests/support/server/fake_dm.c
selftests/support/server/fake_dm.so-cflags := -fPIC
selftests/support/server/fake_dm.so-libs := -shared -libverbs

test-tools += selftests/support/server/mishap.so
selftests/support/server/mishap.so-srcs := selftests/support/server/mishap.c
selftests/support/server/mishap.so-cflags := -fPIC
selftests/support/server/mishap.so-libs := -shared -libverbs

test-tools += selftests/support/server/later/yonderd
selftests/support/server/later/yonderd-srcs := selftests/support/server/later_release.c
selftests/support/server/later/yonderd-cflags := $(SHIM_CFLAGS)
selftests/support/server/later/yonderd-libs := $(call objects,bin/yonderd) $(bin/yonderd-libs) \
	-Wl,--wrap=rdma_accept,--wrap=serve_hello
