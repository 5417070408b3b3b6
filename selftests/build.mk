# SPDX-License-Identifier: GPL-2.0-only
#
# Every C file in these directories is a program:
#
#   guest/*/         a guest test
#   support/tools/   a tool for tests
#
# Each links with libyonder and with support/*.c. To give one more, add a line such as
# `selftests/guest/index/NAME-libs += -llmdb` at the end.

archives += selftests/support/libtest.a
selftests/support/libtest.a-srcs := $(wildcard selftests/support/*.c)
selftests/support/libtest.a-cflags := $(LIBYONDER_CFLAGS)

guest-tests += $(basename $(wildcard selftests/guest/*/*.c))
test-tools += $(basename $(wildcard selftests/support/tools/*.c))

define one-file-program
$1-srcs += $1.c
$1-cflags += $(LIBYONDER_CFLAGS)
$1-libs += build/selftests/support/libtest.a $(LIBYONDER)
endef

$(foreach source,$(wildcard selftests/guest/*/*.c selftests/support/tools/*.c), \
	$(eval $(call one-file-program,$(basename $(source)))))

selftests/guest/index/against_lmdb-libs += -llmdb
selftests/guest/api/killed_processes-libs += -luring
selftests/guest/region/batches-libs += -luring
selftests/guest/api/uring-libs += -luring
selftests/guest/api/uring_close-libs += -luring
selftests/guest/api/uring_index-libs += -luring
selftests/support/tools/impostor-libs += -lrdmacm -libverbs -pthread

ifeq ($(shell uname -m),x86_64)
guest-tests += selftests/guest/api/uapi32
selftests/guest/api/uapi32-srcs := selftests/guest/api/uapi.c
selftests/guest/api/uapi32-cflags := -m32
endif

# The examples are built as their readers would build them, on the shared library.
SHARED_LIBYONDER := build/lib/libyonder.so -Wl,-rpath,'$$ORIGIN/../lib'

test-tools += examples/secondary_index examples/born
examples/secondary_index-srcs := examples/secondary_index.c
examples/secondary_index-cflags := $(LIBYONDER_CFLAGS)
examples/secondary_index-libs := $(SHARED_LIBYONDER)
examples/born-srcs := build/docs/born.c
examples/born-cflags := $(LIBYONDER_CFLAGS)
examples/born-libs := $(SHARED_LIBYONDER)

build/docs/born.c: docs/programming.md
	@mkdir -p $(@D)
	$(Q)sed -n '/^```c$$/,/^```$$/{/^```/!p}' $< >$@

# Scripts run some of their cases.
test-tools: $(addprefix build/selftests/guest/index/,operations costs races)
