# SPDX-License-Identifier: GPL-2.0-only

native-tests += selftests/unit/pool/member_rules
selftests/unit/pool/member_rules-srcs := selftests/unit/pool/member_rules.c selftests/unit/pool/member_model.c \
	$(addprefix kernel/cluster/,view.c view_step.c) kernel/format/member_list.c
selftests/unit/pool/member_rules-cflags := $(SHIM_CFLAGS) $(SANITIZE_CFLAGS) -Wno-missing-prototypes
