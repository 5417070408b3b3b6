# SPDX-License-Identifier: GPL-2.0-only

test-tools += selftests/later/yonderd
selftests/later/yonderd-srcs := selftests/later/later.c
selftests/later/yonderd-cflags := $(SHIM_CFLAGS)
selftests/later/yonderd-libs := $(call objects,bin/yonderd) $(bin/yonderd-libs) \
	-Wl,--wrap=rdma_accept,--wrap=serve_hello
