# SPDX-License-Identifier: GPL-2.0-only

native-tests += selftests/cli/readers selftests/cli/sort selftests/cli/ycsb

selftests/cli/readers-srcs := selftests/cli/readers.c $(wildcard userspace/cli/input/*.c) \
	userspace/common/text.c
selftests/cli/readers-cflags := -Iuserspace/cli $(SANITIZE_CFLAGS)

selftests/cli/sort-srcs := selftests/cli/sort.c userspace/cli/sort.c
selftests/cli/sort-cflags := -Iuserspace/cli $(LIBYONDER_CFLAGS) $(SANITIZE_CFLAGS)

selftests/cli/ycsb-srcs := selftests/cli/ycsb.c \
	$(addprefix userspace/cli/,ycsb/driver.c ycsb/histogram.c ycsb/stream.c ycsb/zipf.c) \
	$(addprefix userspace/cli/,output.c) userspace/common/text.c
selftests/cli/ycsb-cflags := -Iuserspace/cli $(LIBYONDER_CFLAGS) $(SANITIZE_CFLAGS)
selftests/cli/ycsb-libs := -ljson-c -lm

native-tests += selftests/cli/mode
selftests/cli/mode-srcs := selftests/cli/mode.c userspace/cli/mode.c
selftests/cli/mode-cflags := -Iuserspace/cli $(SANITIZE_CFLAGS)
