# SPDX-License-Identifier: GPL-2.0-only

native-tests += selftests/census/census
selftests/census/census-srcs := selftests/census/census.c selftests/census/model.c \
	$(addprefix kernel/cluster/,view.c view_step.c) kernel/format/member_list.c
selftests/census/census-cflags := $(SHIM_CFLAGS) $(SANITIZE_CFLAGS) -Wno-missing-prototypes
