# SPDX-License-Identifier: GPL-2.0-only

yonder-layers := fabric pool index region api
yonder-sources := $(foreach layer,$(yonder-layers),$(sort $(wildcard $(src)/kernel/$(layer)/*.c)))

obj-m := yonder.o
yonder-y := $(yonder-sources:$(src)/%.c=%.o)

ccflags-y := -I$(src)/uapi -I$(src)/kernel
ccflags-y += -DYONDER_VERSION='"$(shell cat $(src)/VERSION)"'
