# SPDX-License-Identifier: GPL-2.0-only
# The YCSB driver of `yonder bench`, on other stores. For benchmarks, and never installed.

test-tools += selftests/tools/ycsb-peer
selftests/tools/ycsb-peer-srcs := $(wildcard selftests/peers/*.c userspace/cli/ycsb/*.c) \
	$(addprefix userspace/cli/,args.c command.c output.c) userspace/common/text.c
selftests/tools/ycsb-peer-cflags := -Iuserspace/cli $(LIBYONDER_CFLAGS)
selftests/tools/ycsb-peer-libs := -lhiredis -llmdb -ljson-c -lm
