# SPDX-License-Identifier: GPL-2.0-only

programs += bin/yonder
bin/yonder-srcs := $(wildcard userspace/cli/*.c userspace/cli/*/*.c) userspace/common/text.c
bin/yonder-cflags := $(LIBYONDER_CFLAGS) -isystem $(shell $(CC) -print-sysroot)/usr/include/libnl3
bin/yonder-libs := $(LIBYONDER) $(TEXT_LIBS) -lbsd -ljson-c -lnl-3 -lm

installs += build/bin/yonder:$(BINDIR):755
