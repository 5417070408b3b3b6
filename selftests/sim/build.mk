# SPDX-License-Identifier: GPL-2.0-only

history-srcs := $(wildcard selftests/sim/history/*.c)

# The simulation is a library in three archives. The variables of libmodule.a are what each
# simulated host has a copy of. A program that uses it has $(SIM_CFLAGS) and $(SIM_LIBS).
sim-module-srcs := $(wildcard $(foreach layer,base format fabric cluster object alloc index admin, \
	kernel/$(layer)/*.c kernel/$(layer)/*/*.c)) kernel/api/pool.c
sim-module-srcs := $(filter-out %/probes.c %/trace.c %/clock.c %/arena.c %/area.c,$(sim-module-srcs))

# linux/all.h has what these headers would: those that it overrides, and those that the shim lacks.
sim-empty-headers := base/compat.h base/trace.h $(addprefix linux/,lockdep.h mutex.h sched.h spinlock.h) \
	$(filter-out linux/errno.h linux/yonder.h $(patsubst userspace/common/shim/%,%,$(wildcard userspace/common/shim/*/*.h)), \
	$(sort $(shell sed -nE 's,^.include <((linux|net|rdma|crypto|keys)/.*)>,\1,p' \
		$(sim-module-srcs) $(wildcard kernel/*/*.h kernel/index/*/*.h))))
$(shell mkdir -p $(addprefix build/sim-include/,$(sort $(dir $(sim-empty-headers)))) && \
	cd build/sim-include && touch -a $(sim-empty-headers))

sim-cflags := $(SHIM_CFLAGS) $(SANITIZE_CFLAGS) -O1 -fno-pie
SIM_CFLAGS := -Ibuild/sim-include -include selftests/sim/linux/all.h $(sim-cflags) -Wno-format-truncation
SIM_LIBS := -no-pie -Wl,--start-group $(addprefix build/selftests/sim/,libsim.a libmodule.a libserver.a) \
	-Wl,--end-group -Wl,-T,selftests/sim/core/globals.ld -Wl,--undefined=module_load \
	-Wl,--wrap=store_barrier,--wrap=store_data_alloc,--wrap=extent_alloc \
	-Wl,--wrap=randombytes_buf,--wrap=randombytes_uniform \
	$(SERVER_CONTROL_LIBS)

archives += $(addprefix selftests/sim/,libsim.a libmodule.a libserver.a)
selftests/sim/libsim.a-srcs := $(wildcard selftests/sim/core/*.c selftests/sim/net/*.c) \
	selftests/sim/pool/testbed.c $(history-srcs)
selftests/sim/libsim.a-cflags := $(SIM_CFLAGS)
selftests/sim/libmodule.a-srcs := $(sim-module-srcs) $(wildcard selftests/sim/linux/*.c) \
	$(addprefix selftests/sim/pool/,module.c stand_ins.c)
selftests/sim/libmodule.a-cflags := $(SIM_CFLAGS) -fdata-sections
selftests/sim/libserver.a-srcs := $(filter-out kernel/% %/log.c %/native.c,$(SERVER_CONTROL_SRCS)) \
	$(addprefix selftests/sim/pool/,store.c transport.c)
selftests/sim/libserver.a-cflags := $(sim-cflags) -include selftests/sim/pool/server_libc.h

native-tests += selftests/sim/sim
selftests/sim/sim-srcs := $(wildcard selftests/sim/*.c)
selftests/sim/sim-cflags := $(SIM_CFLAGS)
selftests/sim/sim-libs := $(SIM_LIBS) -Wl,--wrap=yonder_rebuild_commit,--wrap=yonder_rebuild_fail \
	-Wl,--wrap=yonder_rewrite_swapped,--wrap=yonder_cut_prefix

define directed-test
native-tests += $1
$1-srcs := $1.c selftests/sim/directed/script.c
$1-cflags := $(SIM_CFLAGS) -Iselftests/sim
$1-libs := $(SIM_LIBS)
endef
$(foreach name,members moves objects records,$(eval $(call directed-test,selftests/sim/directed/$(name))))

test-tools += selftests/sim/check-history
selftests/sim/check-history-srcs := selftests/sim/tools/check-history.c $(history-srcs)
selftests/sim/check-history-cflags := $(SHIM_CFLAGS) -Iselftests/sim
selftests/sim/check-history-libs := -lxxhash

native-tests += selftests/sim/history-test
selftests/sim/history-test-srcs := selftests/sim/tools/history-test.c $(history-srcs)
selftests/sim/history-test-cflags := $(SHIM_CFLAGS) -Iselftests/sim
selftests/sim/history-test-libs := -lxxhash

test-tools += selftests/sim/record-history
selftests/sim/record-history-srcs := selftests/sim/tools/record-history.c \
	selftests/sim/workload.c $(history-srcs)
selftests/sim/record-history-cflags := $(SHIM_CFLAGS) $(LIBYONDER_CFLAGS) -Iselftests/sim
selftests/sim/record-history-libs := $(LIBYONDER) -lxxhash
