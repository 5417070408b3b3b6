# SPDX-License-Identifier: GPL-2.0-only

native-tests += selftests/unit/cli/readers selftests/unit/cli/sort selftests/unit/cli/ycsb

selftests/unit/cli/readers-srcs := selftests/unit/cli/readers.c $(wildcard userspace/cli/input/*.c) \
	userspace/common/text.c
selftests/unit/cli/readers-cflags := -Iuserspace/cli $(SANITIZE_CFLAGS)
selftests/unit/cli/readers-libs := $(TEXT_LIBS)

selftests/unit/cli/sort-srcs := selftests/unit/cli/sort.c userspace/cli/sort.c
selftests/unit/cli/sort-cflags := -Iuserspace/cli $(LIBYONDER_CFLAGS) $(SANITIZE_CFLAGS)

selftests/unit/cli/ycsb-srcs := selftests/unit/cli/ycsb.c \
	$(addprefix userspace/cli/,ycsb/driver.c ycsb/histogram.c ycsb/stream.c ycsb/zipf.c) \
	userspace/cli/output.c userspace/common/text.c
selftests/unit/cli/ycsb-cflags := -Iuserspace/cli $(LIBYONDER_CFLAGS) $(SANITIZE_CFLAGS)
selftests/unit/cli/ycsb-libs := $(TEXT_LIBS) -ljson-c -lm

native-tests += selftests/unit/cli/mode
selftests/unit/cli/mode-srcs := selftests/unit/cli/mode.c userspace/cli/mode.c
selftests/unit/cli/mode-cflags := -Iuserspace/cli $(SANITIZE_CFLAGS)
selftests/unit/cli/mode-libs := -lbsd
