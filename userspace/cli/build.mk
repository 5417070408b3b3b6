# SPDX-License-Identifier: GPL-2.0-only

programs += bin/yonder
bin/yonder-srcs := $(wildcard userspace/cli/*.c userspace/cli/*/*.c)
bin/yonder-cflags := $(LIBYONDER_CFLAGS)
bin/yonder-libs := $(LIBYONDER) -ljson-c -lcsv -lm

installs += build/bin/yonder:$(BINDIR):755
