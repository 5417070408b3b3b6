# SPDX-License-Identifier: GPL-2.0-only

test-tools += selftests/watch/pretend
selftests/watch/pretend-srcs := selftests/watch/pretend.c \
	$(filter-out %/machine.c %/gsi.c,$(wildcard userspace/cli/watch/*.c userspace/cli/doctor/*.c)) \
	$(addprefix userspace/cli/,args.c command.c describe.c output.c selftest.c) userspace/common/text.c
selftests/watch/pretend-cflags := -Iuserspace/cli $(LIBYONDER_CFLAGS) $(SANITIZE_CFLAGS)
selftests/watch/pretend-libs := -ljson-c -lm
