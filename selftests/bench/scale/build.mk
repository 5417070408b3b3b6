# SPDX-License-Identifier: GPL-2.0-only

native-tests += selftests/bench/scale/scale
selftests/bench/scale/scale-srcs := $(wildcard selftests/bench/scale/*.c) \
	$(addprefix userspace/cli/ycsb/,histogram.c stream.c zipf.c)
selftests/bench/scale/scale-cflags = $(SIM_CFLAGS) -Iuserspace/cli
selftests/bench/scale/scale-libs = $(SIM_LIBS) -lm \
	-Wl,--wrap=yonder_chain_post,--wrap=yonder_lane_unflushed,--wrap=yonder_waiter_kick,--wrap=yonder_wait \
	-Wl,--wrap=yonder_apply_surveyed

# The same for large runs: optimized, and without sanitizers, as are its copies of the archives.
scale-fast-cflags = $(filter-out $(SANITIZE_CFLAGS) -O1,$1)

bench-tools += selftests/bench/scale/scale-fast
selftests/bench/scale/scale-fast-srcs := $(selftests/bench/scale/scale-srcs)
selftests/bench/scale/scale-fast-cflags = $(call scale-fast-cflags,$(selftests/bench/scale/scale-cflags))
selftests/bench/scale/scale-fast-libs = \
	$(subst build/selftests/sim/,build/selftests/bench/scale/,$(selftests/bench/scale/scale-libs))

define scale-archive
archives += selftests/bench/scale/$1
selftests/bench/scale/$1-srcs = $$(selftests/sim/$1-srcs)
selftests/bench/scale/$1-cflags = $$(call scale-fast-cflags,$$(selftests/sim/$1-cflags))
endef

$(foreach name,libsim.a libmodule.a libserver.a,$(eval $(call scale-archive,$(name))))
