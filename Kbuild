# SPDX-License-Identifier: GPL-2.0-only

yonder-layers := fabric pool index region api
yonder-sources := $(foreach layer,$(yonder-layers),$(sort $(wildcard $(src)/kernel/$(layer)/*.c)))
# The server's half of offload lives beside the node code, but is no part of the module.
yonder-sources := $(filter-out %/index/serve.c,$(yonder-sources))

obj-m := yonder.o
yonder-y := $(yonder-sources:$(src)/%.c=%.o)

ccflags-y := -I$(src)/uapi -I$(src)/kernel
ccflags-y += -DYONDER_VERSION='"$(shell cat $(src)/VERSION)"'
