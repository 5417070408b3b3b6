# SPDX-License-Identifier: GPL-2.0-only

native-tests += selftests/members/census
selftests/members/census-srcs := selftests/members/census.c selftests/members/model.c \
	$(addprefix kernel/pool/,census.c census_step.c member_list.c)
selftests/members/census-cflags := $(SHIM_CFLAGS) $(SANITIZE_CFLAGS) -Wno-missing-prototypes
