# SPDX-License-Identifier: GPL-2.0-only

programs += bin/yonderd
bin/yonderd-srcs := $(wildcard userspace/server/*.c)
bin/yonderd-cflags := $(SHIM_CFLAGS)
bin/yonderd-libs := -lrdmacm -libverbs -lxxhash -lsodium -lnuma

installs += build/bin/yonderd:$(BINDIR):755
