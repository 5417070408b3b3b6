# SPDX-License-Identifier: GPL-2.0-only

test-tools += selftests/support/vandal/vandal
selftests/support/vandal/vandal-srcs := $(wildcard selftests/support/vandal/*.c) selftests/fuzz/lib/scribble.c
selftests/support/vandal/vandal-cflags := $(SHIM_CFLAGS) $(LIBYONDER_CFLAGS)
selftests/support/vandal/vandal-libs := build/selftests/support/libtest.a $(LIBYONDER) \
	$(patsubst %,build/obj/bin/yonderd/kernel/format/%.o,node bucket inner) -lxxhash
