# SPDX-License-Identifier: GPL-2.0-only
#
# Every C file in these directories is a program:
#
#   selftests/          a guest test
#   selftests/native/   a native test
#   selftests/tools/    a tool for tests
#
# Each links with libyonder and with selftests/lib/*.c. To give one more, add a
# line such as `selftests/NAME-libs += -llmdb` at the end.

archives += selftests/libtest.a
selftests/libtest.a-srcs := $(wildcard selftests/lib/*.c)
selftests/libtest.a-cflags := $(LIBYONDER_CFLAGS)

guest-tests += $(basename $(wildcard selftests/*.c))
native-tests += $(basename $(wildcard selftests/native/*.c))
test-tools += $(basename $(wildcard selftests/tools/*.c))

define one-file-program
$1-srcs += $1.c
$1-cflags += $(LIBYONDER_CFLAGS)
$1-libs += build/selftests/libtest.a $(LIBYONDER)
endef

$(foreach source,$(wildcard selftests/*.c selftests/native/*.c selftests/tools/*.c), \
	$(eval $(call one-file-program,$(basename $(source)))))
