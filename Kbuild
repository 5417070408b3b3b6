# SPDX-License-Identifier: GPL-2.0-only

yonder-layers := fabric pool index region api
yonder-sources := $(foreach layer,$(yonder-layers),$(sort $(wildcard $(src)/kernel/$(layer)/*.c)))
# The server's half of calls lives beside the node code, but is no part of the module.
server-objects := kernel/index/serve.o kernel/index/serve_lock.o
yonder-sources := $(filter-out $(server-objects:%.o=$(src)/%.c),$(yonder-sources))

obj-m := yonder.o
yonder-y := $(yonder-sources:$(src)/%.c=%.o)

ccflags-y := -I$(src)/uapi -I$(src)/kernel
ccflags-y += -DYONDER_VERSION='"$(shell cat $(src)/VERSION)"'

# MLNX_OFED and DOCA replace the kernel's RDMA core, and keep its headers and symbol versions
# in a directory for each kernel. `default` may be another kernel's, so it counts only where
# their RPM has linked one build of the modules to this kernel too.
OFED_ROOT ?= /usr/src/ofa_kernel
ofed-dirs := $(addsuffix /$(KERNELRELEASE),$(OFED_ROOT)/* $(OFED_ROOT)-dkms/* $(OFED_ROOT))
ofed-dirs += $(if $(wildcard $(MODLIB)/*/mlnx-ofa_kernel),$(OFED_ROOT)/default)
OFED_DIR ?= $(patsubst %/Module.symvers,%,$(firstword $(wildcard $(ofed-dirs:=/Module.symvers))))

ifneq ($(OFED_DIR),)
LINUXINCLUDE := -I$(OFED_DIR)/include -I$(OFED_DIR)/include/uapi $(LINUXINCLUDE)
ccflags-y += $(addprefix -include ,$(wildcard $(OFED_DIR)/include/linux/compat-2.6.h))
KBUILD_EXTRA_SYMBOLS += $(OFED_DIR)/Module.symvers
endif

# What kernel/probes.c finds out goes into probes/found.h, for kernel/compat.h.
probe-names := $(shell sed -n 's/^.ifdef PROBE_\([A-Z0-9_]*\).*/\1/p' $(src)/kernel/probes.c)
probe-results := $(probe-names:%=probes/%.have)

quiet_cmd_probe = PROBE   $*
      cmd_probe = $(CONFIG_SHELL) $(src)/kernel/probe.sh $* $< $(CC) $(c_flags) >$@

$(addprefix $(obj)/,$(probe-results)): $(obj)/probes/%.have: \
		$(src)/kernel/probes.c $(src)/kernel/probe.sh $(obj)/kernel/probes.o FORCE
	$(call if_changed,probe)

filechk_found = cat $(real-prereqs)

$(obj)/probes/found.h: $(addprefix $(obj)/,$(probe-results)) FORCE
	$(call filechk,found)

$(addprefix $(obj)/,$(yonder-y) $(server-objects)): | $(obj)/probes/found.h

ccflags-y += -I$(obj)/probes
targets += kernel/probes.o $(probe-results)
clean-files += probes
