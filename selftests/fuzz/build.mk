# SPDX-License-Identifier: GPL-2.0-only
#
# Each target, NAME.c, is built twice: by clang as the fuzzer build/fuzz/NAME,
# and as the test fuzz-NAME, which replays corpus/NAME/. A target belongs to a
# group, which has
#
#   fuzz-GROUP-srcs      sources that no other native test compiles
#   fuzz-GROUP-borrowed  sources whose objects the replay takes from the
#   fuzz-GROUP-lender    native test of this name
#   fuzz-GROUP-cflags, fuzz-GROUP-libs
#   fuzz-GROUP-clang-libs  what the fuzzer has in place of fuzz-GROUP-libs, if that differs

FUZZ_CC ?= clang
# The kernel allows a null pointer plus zero, and so does gcc's sanitizer.
FUZZ_CFLAGS := $(SANITIZE_CFLAGS) -fno-sanitize=pointer-overflow -O1 -fsanitize=fuzzer \
	-Wno-gnu-variable-sized-type-not-at-end -Wno-c2x-extensions -Wno-unknown-warning-option

fuzz-client-srcs := $(addprefix selftests/fuzz/lib/,index.c scribble.c)
fuzz-client-cflags = $(SIM_CFLAGS)
fuzz-client-libs = $(SIM_LIBS)
fuzz-client-clang-libs = $(subst build/selftests/sim/,build/selftests/fuzz/clang/,$(SIM_LIBS))

# fuzz-sim-archive NAME,FLAGS: one of the simulator's archives, as clang builds it.
define fuzz-sim-archive
archives += selftests/fuzz/clang/$1
selftests/fuzz/clang/$1-cc = $(FUZZ_CC)
selftests/fuzz/clang/$1-srcs = $$(selftests/sim/$1-srcs)
selftests/fuzz/clang/$1-cflags = $$(selftests/sim/$1-cflags) $2
endef

$(eval $(call fuzz-sim-archive,libsim.a,$(filter-out -fsanitize=fuzzer,$(FUZZ_CFLAGS))))
$(foreach name,libmodule.a libserver.a,$(eval $(call fuzz-sim-archive,$(name),$(FUZZ_CFLAGS))))

fuzz-server-borrowed = $(selftests/support/server/libmock.a-srcs)
fuzz-server-lender := selftests/support/server/libmock.a
fuzz-server-cflags = $(server-test-cflags)
fuzz-server-libs = $(server-test-libs)

fuzz-input-borrowed := $(wildcard userspace/cli/input/*.c) userspace/common/text.c
fuzz-input-lender := selftests/unit/cli/readers
fuzz-input-cflags := -Iuserspace/cli
fuzz-input-libs := $(TEXT_LIBS)

# The server's variables are set later, so these are expanded only when used.
define fuzz-group
archives += selftests/fuzz/lib$1.a selftests/fuzz/lib$1-clang.a
selftests/fuzz/lib$1.a-srcs = $$(fuzz-$1-srcs) selftests/fuzz/lib/replay.c
selftests/fuzz/lib$1.a-cflags = $$(fuzz-$1-cflags) $(SANITIZE_CFLAGS) -O0
selftests/fuzz/lib$1-clang.a-cc = $(FUZZ_CC)
selftests/fuzz/lib$1-clang.a-srcs = $$(fuzz-$1-srcs) $$(fuzz-$1-borrowed) selftests/fuzz/lib/entry.c
selftests/fuzz/lib$1-clang.a-cflags = $$(fuzz-$1-cflags) $(FUZZ_CFLAGS)
endef

# fuzz-test NAME,GROUP,PREFIX
define fuzz-test
native-tests += selftests/fuzz/$3$1
selftests/fuzz/$3$1-srcs = selftests/fuzz/$1.c
selftests/fuzz/$3$1-cflags = $$(selftests/fuzz/lib$2.a-cflags)
selftests/fuzz/$3$1-libs = $$(fuzz-$2-borrowed:%.c=build/obj/$(fuzz-$2-lender)/%.o) \
	build/selftests/fuzz/lib$2.a $$(fuzz-$2-libs)
endef

# fuzz-target NAME,GROUP
define fuzz-target
$(call fuzz-test,$1,$2,fuzz-)
fuzzers += fuzz/$1
fuzz/$1-cc = $(FUZZ_CC)
fuzz/$1-srcs = selftests/fuzz/$1.c
fuzz/$1-cflags = -Iselftests $$(selftests/fuzz/lib$2-clang.a-cflags)
fuzz/$1-libs = build/selftests/fuzz/lib$2-clang.a $$(or $$(fuzz-$2-clang-libs),$$(fuzz-$2-libs))
endef

$(foreach group,client server input,$(eval $(call fuzz-group,$(group))))
$(foreach name,node tree batch calls replies,$(eval $(call fuzz-target,$(name),client)))
$(foreach name,requests labels,$(eval $(call fuzz-target,$(name),server)))
$(foreach name,loaders,$(eval $(call fuzz-target,$(name),input)))
$(foreach name,corruption cuts extremes,$(eval $(call fuzz-test,$(name),client)))

chosen-fuzzers = $(addprefix build/,$(if $(T),$(addprefix fuzz/,$(T)),$(fuzzers)))

.PHONY: fuzz
fuzz: deps		## run each fuzzer for ten minutes [T= FUZZ_SECONDS=]
	+@$(MAKE) -s $(chosen-fuzzers)
	@scripts/test/fuzz.sh $(or $(FUZZ_SECONDS),600) $(chosen-fuzzers)
