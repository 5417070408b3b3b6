# SPDX-License-Identifier: GPL-2.0-only

# From the bottom up. A layer calls only those before it.
server-layers := util store offload task core session segment dax home migrate control rdma

# All of the server that runs without an RDMA device. It reads sizes as the CLI does.
SERVER_CONTROL_SRCS := $(filter-out %/memlock.c, \
	$(wildcard $(patsubst %,userspace/server/%/*.c,$(filter-out rdma,$(server-layers))))) \
	$(NODE_SRCS) kernel/format/member_list.c userspace/common/text.c \
	userspace/common/shim/native.c
SERVER_CONTROL_LIBS := -lxxhash -lsystemd $(TEXT_LIBS)

programs += bin/yonderd
bin/yonderd-srcs := $(SERVER_CONTROL_SRCS) $(wildcard userspace/server/rdma/*.c) \
	$(addprefix userspace/server/,main.c options.c util/memlock.c)
bin/yonderd-cflags := $(SHIM_CFLAGS)
bin/yonderd-libs := -lrdmacm -libverbs -lnuma $(SERVER_CONTROL_LIBS)

installs += build/bin/yonderd:$(BINDIR):755
installs += uapi/yonder/task.h:$(INCLUDEDIR)/yonder:644
installs += examples/filtered_sum.c:$(PREFIX)/share/doc/yonder/examples:644
