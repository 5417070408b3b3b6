# SPDX-License-Identifier: GPL-2.0-only
#
# Rules for userspace. A component's build.mk adds NAMEs, which are paths under
# build/, to one of these lists:
#
#   programs       part of the product
#   archives       a static library (NAME ends in .a)
#   plugins        a shared object that some program loads (NAME-libs has -shared)
#   native-tests   prints TAP; run on the build machine
#   guest-tests    prints TAP; run in a guest with two servers and the module
#   test-tools     used by tests; on a guest's PATH if in selftests/support/tools/
#   bench-tools    built and run by `make bench` alone
#   fuzzers        built and run by `make fuzz` alone
#
# and describes each with
#
#   NAME-srcs      sources, from the top of the tree
#   NAME-cflags    flags for compiling and linking
#   NAME-libs      -l flags, and archives under build/ (which get built first)
#   NAME-cc        the compiler, if not $(CC)
#
# Every NAME has objects of its own, so two can share a source and differ in
# flags. `installs += FILE:DIRECTORY:MODE` has a file installed.

CFLAGS ?= -O2 -g
BASE_CFLAGS := -std=gnu11 -pthread -fno-strict-aliasing -D_GNU_SOURCE -Iuapi -Iuserspace \
	-DYONDER_VERSION=\"$(YONDER_VERSION)\" \
	-Wall -Wextra -Wno-unused-parameter -Wno-sign-compare -Wno-missing-field-initializers \
	-Wmissing-prototypes -Wstrict-prototypes

# For NAME-cflags and NAME-libs.
SHIM_CFLAGS := -Iuserspace/common/shim -Ikernel -Iuserspace/server
SANITIZE_CFLAGS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
LIBYONDER_CFLAGS := -Iuserspace/lib
LIBYONDER := build/lib/libyonder.a
# What userspace/common/text.c calls.
TEXT_LIBS := -lsodium -lunistring

# For NAME-srcs: the parts of the module that also compile in userspace, on the shim.
NODE_SRCS := $(addprefix kernel/format/,bucket.c edit.c inner.c leaf.c node.c sorted.c)

# Whatever is built under selftests/ can include <kselftest_harness.h>.
KSELFTEST := build/linux-tools
SELFTEST_CFLAGS := -Iselftests -isystem $(KSELFTEST)

Q := $(if $(filter 1,$(V)),,@)
show = @printf '  %-7s %s\n' $1 $2

define newline


endef

is-selftest = $(filter selftests/%,$1)
objects = $(patsubst %.c,build/obj/$1/%.o,$($1-srcs))
cc = $(or $($1-cc),$(CC))
cflags = $(strip $(BASE_CFLAGS) $(if $(is-selftest),$(SELFTEST_CFLAGS)) $(CPPFLAGS) $(CFLAGS) \
	$($1-cflags))

executables = $(programs) $(plugins) $(native-tests) $(guest-tests) $(test-tools) $(bench-tools) \
	$(fuzzers)
products += $(foreach name,$(programs),$(if $($(name)-srcs),build/$(name)))

.PHONY: FORCE

# stamp FILE,TEXT: FILE changes only when TEXT does, to rebuild what depends on it.
define stamp
ifneq ($$(strip $$(file <$1)),$$(strip $2))
$1: FORCE
	@$$(shell mkdir -p $$(@D))$$(file >$$@,$$(strip $2))
endif
endef

define object-rules
$(call stamp,build/obj/$1/compile-flags,$$(call cc,$1) $$(call cflags,$1))
$(call stamp,build/obj/$1/link-flags,link $$(LDFLAGS) $$($1-srcs) $$($1-libs))

build/obj/$1/%.o: %.c build/obj/$1/compile-flags | $(if $(is-selftest),$(KSELFTEST)/kselftest.h)
	$$(call show,CC,$$<)
	@mkdir -p $$(@D)
	$$(Q)$$(call cc,$1) $$(call cflags,$1) -MMD -MP -c -o $$@ $$<

-include $(patsubst %.o,%.d,$(objects))
endef

define executable-rule
build/$1: $(objects) $(filter build/%,$($1-libs)) build/obj/$1/link-flags
	$$(call show,LD,$$@)
	@mkdir -p $$(@D)
	$$(Q)$$(call cc,$1) $$(call cflags,$1) $$(LDFLAGS) -o $$@ $(objects) $$($1-libs)
endef

define archive-rule
build/$1: $(objects) build/obj/$1/link-flags
	$$(call show,AR,$$@)
	@mkdir -p $$(@D) && rm -f $$@
	$$(Q)$$(AR) rcs $$@ $(objects)
endef

define-rules = \
	$(foreach name,$(executables) $(archives),$(eval $(call object-rules,$(name)))) \
	$(foreach name,$(executables),$(eval $(call executable-rule,$(name)))) \
	$(foreach name,$(archives),$(eval $(call archive-rule,$(name))))

$(KSELFTEST)/kselftest.h:
	@mkdir -p build && tools=$$(scripts/guest/kernel.sh tools) && ln -sfn "$$tools" $(KSELFTEST)

# For scripts/test/lint.sh: a line for each source, with the flags that compile it.
.PHONY: print-flags
print-flags: $(KSELFTEST)/kselftest.h
	@$(foreach name,$(executables) $(archives),$(foreach source,$($(name)-srcs), \
		$(info $(source) $(call cflags,$(name))))):

# These take the three fields of an entry of `installs`. The mode `link` copies a symbolic link.
installed-path = "$(DESTDIR)$(word 2,$1)/$(notdir $(word 1,$1))"
install-entry = $(call show,INSTALL,$(installed-path)) && \
	install -d "$(DESTDIR)$(word 2,$1)" && \
	$(if $(filter link,$(word 3,$1)),cp -Pf,install -m $(word 3,$1)) $(word 1,$1) $(installed-path)
refresh-libraries = $(if $(DESTDIR),,@[ "$$(id -u)" != 0 ] || PATH=$$PATH:/usr/sbin:/sbin ldconfig)
