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

selftests/lmdb-libs += -llmdb
selftests/reaping-libs += -luring
selftests/region_batches-libs += -luring
selftests/uring-libs += -luring
selftests/tools/impostor-libs += -lrdmacm -libverbs -pthread

ifeq ($(shell uname -m),x86_64)
guest-tests += selftests/uapi32
selftests/uapi32-srcs := selftests/uapi.c
selftests/uapi32-cflags := -m32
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
test-tools: $(addprefix build/selftests/,ops costs races)
