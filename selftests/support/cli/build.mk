# SPDX-License-Identifier: GPL-2.0-only

test-tools += selftests/support/cli/pretend
selftests/support/cli/pretend-srcs := selftests/support/cli/pretend.c \
	$(filter-out %/machine.c %/gsi.c,$(wildcard userspace/cli/watch/*.c userspace/cli/doctor/*.c)) \
	$(addprefix userspace/cli/,args.c command.c describe.c output.c selftest.c) userspace/common/text.c
selftests/support/cli/pretend-cflags := -Iuserspace/cli $(LIBYONDER_CFLAGS) $(SANITIZE_CFLAGS)
selftests/support/cli/pretend-libs := $(TEXT_LIBS) -ljson-c -lm
