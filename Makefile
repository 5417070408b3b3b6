# SPDX-License-Identifier: GPL-2.0-only
# `make help` lists the targets. scripts/build/rules.mk says how to add a program.

ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(shell nproc)
endif
MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.DEFAULT_GOAL := all

YONDER_VERSION := $(file <VERSION)

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include

include scripts/build/rules.mk
include $(wildcard userspace/*/build.mk) selftests/build.mk \
	$(sort $(wildcard selftests/*/build.mk selftests/*/*/build.mk))
$(define-rules)

.PHONY: all module nic bouncing userspace selftests test-tools install install-module install-userspace \
	uninstall dist deb test-pool print-pool-tests check-nic deps bench-deps \
	demo shell test test-debug soak mutate bench lint cross clean help

all: module userspace	## build the module for KVER (default: the running kernel) and userspace

module:			## build build/kernel/RELEASE/yonder.ko
	+@scripts/build/module.sh build "$(KVER)"

nic: build/selftests/support/nic/preload.so	## build the strict NIC, which guests use [KVER=]
	+@scripts/build/module.sh nic $(or $(KVER),6.12)

bouncing: nic		## build a yonder.ko whose DMA mapping bounces, for tests [KVER=]
	+@scripts/build/module.sh build $(or $(KVER),6.12)
	+@scripts/build/module.sh bouncing $(or $(KVER),6.12)

userspace: $(products)	## build the server, the library and the command line

selftests: test-tools $(addprefix build/,$(native-tests) $(guest-tests))	## build the tests

test-tools: $(addprefix build/,$(test-tools))

install: install-module install-userspace	## build and install [KVER= DESTDIR= PREFIX=]

install-module: module
	@DESTDIR="$(DESTDIR)" scripts/build/module.sh install "$(KVER)"

install-userspace: userspace
	$(foreach entry,$(installs),$(call install-entry,$(subst :, ,$(entry)))$(newline))
	@DESTDIR="$(DESTDIR)" scripts/build/configure-host.sh install $(configs)
	$(refresh-libraries)

own-directories = $(addsuffix /yonder,$(PYTHONDIR) $(INCLUDEDIR) $(SYSCONFDIR)) \
	$(addprefix $(PREFIX)/share/doc/,yonder/examples yonder)

uninstall:		## remove what install installed
	@DESTDIR="$(DESTDIR)" scripts/build/module.sh uninstall "$(KVER)"
	$(Q)rm -f $(foreach entry,$(installs),$(call installed-path,$(subst :, ,$(entry))))
	@DESTDIR="$(DESTDIR)" scripts/build/configure-host.sh uninstall $(configs)
	$(Q)rm -rf "$(DESTDIR)$(PYTHONDIR)/yonder/__pycache__"
	$(Q)rmdir $(own-directories:%="$(DESTDIR)%") 2>/dev/null || true
	$(refresh-libraries)

dist:			## write the release tarball, build/yonder-VERSION.tar.gz
	@mkdir -p build && scripts/build/dist.sh >build/yonder-$(YONDER_VERSION).tar.gz

deb:			## build the Debian packages in build/deb/
	@scripts/deps.sh build
	@scripts/build/deb.sh build/deb

deps: check-nic		## install the Debian packages that are missing
	@scripts/deps.sh

bench-deps: deps
	@scripts/deps.sh bench

# Refuses a bad NIC= before anything is installed or built.
check-nic:
	@bash -c '. scripts/common.sh && . scripts/guest/nics.sh' make

demo: deps		## load a word list into an index on two servers, in a guest [KVER= NIC=]
	+@$(MAKE) all nic KVER=$(or $(KVER),6.12)
	@scripts/guest/run.sh -n -k "$(KVER)" -t 900 "scripts/guest/demo.sh 2>&1"

shell: deps		## get a prompt in a guest with two servers and the module loaded [KVER= NIC=]
	+@scripts/guest/run.sh -k "$(KVER)"

# These keep to objects of their own, and leave the servers and the module as they find them.
pool-tests := api/uapi api/uring region/batches \
	$(addprefix index/,operations objects refusals races leases write_back against_lmdb)
chosen-pool-tests = $(addprefix build/,$(filter $(addprefix %/,$(or $(T),$(pool-tests))),$(guest-tests)))

run-tests = NATIVE_TESTS="$(native-tests)" GUEST_TESTS="$(guest-tests)" scripts/test/run.sh

test: deps		## run the tests [T=name[:case] KVER= NIC=]
	+@$(run-tests) -k "$(KVER)" $(T)

test-debug: deps	## run the guest tests under KASAN, UBSAN, lockdep and kmemleak [T= QUICK=1]
	+@$(run-tests) -k debug $(or $(T),$(if $(QUICK),$(shell grep -v '^#' selftests/debug-quick.list)))

test-pool:		## as root, test this host's real pool [T=]
	$(if $(chosen-pool-tests),,$(error no guest test in C is named '$(T)'))
	+@$(MAKE) $(chosen-pool-tests)
	@scripts/test/real_pool.sh $(chosen-pool-tests)

print-pool-tests:
	@echo $(chosen-pool-tests)

soak: bench-deps	## run the long forms of the tests [T= KVER= NIC=]
	+@$(run-tests) -k "$(KVER)" -l $(T)

mutate: deps		## remove each safeguard in turn, and expect a test to fail [T=]
	+@scripts/test/mutate.py $(T)

bench: bench-deps	## run the benchmarks, each beside its baseline [T= KVER= NIC=]
	+@KVER="$(KVER)" scripts/bench/run.py $(T)

lint: deps		## run checkpatch, clang-tidy, sparse, W=1, shellcheck, ruff and mypy [FILES=]
	+@scripts/test/lint.sh $(FILES)

cross: deps		## build for arm64, and for an older glibc [T=arm64|glibc]
	+@scripts/build/cross.sh $(T)

clean:			## remove build/ (the cache of kernels stays)
	rm -rf build

help:			## list these targets
	@sed -n 's/^\([a-z-]*\):.*\t## /\1\t/p' $(MAKEFILE_LIST) | expand -t 14
	@echo
	@echo "KVER is an installed kernel's release, or 6.1, 6.12, newest or debug for a guest kernel."
	@echo "NIC is the card that a guest imitates: connectx (the default), broadcom, intel or plain."
	@echo "V=1 shows the commands."
