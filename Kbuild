# SPDX-License-Identifier: GPL-2.0-only

# From the bottom up. A layer calls only those before it.
yonder-layers := base format fabric cluster object alloc index region disk admin api
yonder-dirs := $(addprefix $(src)/kernel/,$(yonder-layers))
yonder-sources := $(foreach dir,$(yonder-dirs),$(sort $(wildcard $(dir)/*.c $(dir)/*/*.c)))
yonder-sources := $(filter-out %/probes.c,$(yonder-sources))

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

# What kernel/base/probes.c finds out goes into probes/found.h, for kernel/base/compat.h.
probe-names := $(shell sed -n 's/^.ifdef PROBE_\([A-Z0-9_]*\).*/\1/p' $(src)/kernel/base/probes.c)
probe-results := $(probe-names:%=probes/%.have)

quiet_cmd_probe = PROBE   $*
      cmd_probe = $(CONFIG_SHELL) $(src)/kernel/base/probe.sh $* $< $(CC) $(c_flags) >$@

$(addprefix $(obj)/,$(probe-results)): $(obj)/probes/%.have: \
		$(src)/kernel/base/probes.c $(src)/kernel/base/probe.sh $(obj)/kernel/base/probes.o FORCE
	$(call if_changed,probe)

filechk_found = cat $(real-prereqs)

$(obj)/probes/found.h: $(addprefix $(obj)/,$(probe-results)) FORCE
	$(call filechk,found)

$(addprefix $(obj)/,$(yonder-y)): | $(obj)/probes/found.h

ccflags-y += -I$(obj)/probes
targets += kernel/base/probes.o $(probe-results)
clean-files += probes
