# SPDX-License-Identifier: GPL-2.0-only

selftests/guest/server/verbs-srcs += $(addprefix selftests/support/server/,link.c client.c)
selftests/guest/server/verbs-cflags += $(SHIM_CFLAGS)
selftests/guest/server/verbs-libs += -lxxhash -lsodium $(TEXT_LIBS) -lrdmacm -libverbs
