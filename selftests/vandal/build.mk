# SPDX-License-Identifier: GPL-2.0-only

test-tools += selftests/vandal/vandal
selftests/vandal/vandal-srcs := $(wildcard selftests/vandal/*.c) selftests/fuzz/lib/scribble.c
selftests/vandal/vandal-cflags := $(SHIM_CFLAGS) $(LIBYONDER_CFLAGS)
selftests/vandal/vandal-libs := build/selftests/libtest.a $(LIBYONDER) \
	$(patsubst %,build/obj/bin/yonderd/kernel/format/%.o,node bucket inner) -lxxhash
