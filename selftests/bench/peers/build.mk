# SPDX-License-Identifier: GPL-2.0-only
# The YCSB driver of `yonder bench`, on other stores and interfaces. It is never installed.

test-tools += selftests/support/tools/ycsb-peer
selftests/support/tools/ycsb-peer-srcs := $(wildcard selftests/bench/peers/*.c userspace/cli/ycsb/*.c) \
	$(addprefix userspace/cli/,args.c command.c output.c) userspace/common/text.c
selftests/support/tools/ycsb-peer-cflags := -Iuserspace/cli $(LIBYONDER_CFLAGS)
selftests/support/tools/ycsb-peer-libs := $(LIBYONDER) -lhiredis -llmdb -luring $(TEXT_LIBS) -ljson-c -lm
